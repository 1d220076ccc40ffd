"""Loading ELF files, lifting their instructions and admitting them."""

import subprocess
from pathlib import Path

import pytest

from rfverify.common.errors import InputError
from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.software.machine import admission, lifting
from rfverify.harness.proof.software.machine.elf import load
from rfverify.harness.proof.software.machine.image import BASE
from rfverify.harness.proof.software.machine.lifting import Lifter
from rfverify.harness.proof.software.machine.pcode import REGISTER, compute
from rfverify.runners.tools import Tool
from tests.support import need_tools

COMPILERS = {
    "x86": "x86_64-linux-gnu-gcc",
    "a64": "aarch64-linux-gnu-gcc",
    "m0": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m0",
    "m7": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m7 -mfloat-abi=hard -mfpu=fpv5-d16",
    "m3": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m3",
    "rv": "riscv64-unknown-elf-gcc -march=rv32imc -mabi=ilp32",
}
THUMB = ".syntax unified;.thumb;.thumb_func;"
PRELUDES = {"x86": ".intel_syntax noprefix;", "m0": THUMB, "m7": THUMB}


def built(processor, source, flags="-c", suffix="c"):
    command = COMPILERS[processor].split()
    need_tools(Tool(command[0], "a cross compiler"))
    Path(f"f.{suffix}").write_text(source + "\n")
    subprocess.run([*command, f"f.{suffix}", *flags.split(), "-o", "f.elf"], check=True)
    return load(Path("f.elf"))


def lifted(processor, lines):
    source = f".balign 4;.type f,%function;{PRELUDES.get(processor, '')}f:{lines};.size f,.-f"
    image = built(processor, source, suffix="s")
    lifter, (function,), instructions = Lifter(image), image.labels, {}
    address = function.address
    while address < function.address + function.size:
        instructions[address] = lifter.lift(address)
        address = instructions[address].next
    return lifter, instructions


@pytest.mark.parametrize(
    ("code", "size", "sizes", "values", "expected"),
    [
        ("FLOAT_INT2FLOAT", 4, [8], [2**62 + 2**38 + 1], 0x5E800001),  # By way of a double it ends in 0.
        ("FLOAT_FMA", 4, [4] * 3, [0x3F800800, 0x3F800800, 1], 0x3F801001),
        ("FLOAT_ADD", 4, [4, 4], [0x7F7FFFFF] * 2, 0x7F800000),
        ("FLOAT_DIV", 4, [4, 4], [0x3F800000, 0x80000000], 0xFF800000),
        ("FLOAT_DIV", 4, [4, 4], [0, 0], None),
        ("FLOAT_TRUNC", 4, [4], [0x4F000000], None),
        ("INT_SREM", 1, [1, 1], [0xF9, 2], 0xFF),
        ("INT_DIV", 1, [1, 1], [1, 0], None),
    ],
)
def test_values_are_exact_or_none(code, size, sizes, values, expected):
    assert compute(code, size, sizes, values) == expected


@pytest.mark.parametrize(
    ("processor", "lines"),
    [
        (
            "x86",
            "comisd xmm0,[rip+64];shr rdx,1;sar eax,cl;idiv ecx;rep stosq;maxsd xmm0,xmm1;sub rax,fs:0x28;ret",
        ),
        ("x86", "rep stosw;.byte 0xf3,0x66,0xab;.nops 11;notrack jmp rax;bnd jmp rax;rep ret"),
        ("x86", "pshufd xmm0,xmm0,27;packssdw xmm0,[rax];cmpnlepd xmm1,xmm2;movmskpd eax,xmm1;psrldq xmm0,4"),
        (
            "a64",
            "ldrsh w0,[x0,x1,lsl 1];fminnm d0,d1,d2;fmax s0,s1,s2;fmsub d0,d1,d2,d0;fccmp d0,d1,4,gt;ret",
        ),
        ("a64", "fmov v0.2d,-1.0;fmov v0.4s,-0.5;fmov v1.2s,-2.0;movi v2.2d,-1"),
        ("a64", "uzp1 v0.4s,v0.4s,v1.4s;saddw2 v0.2d,v0.2d,v1.4s;addv s0,v1.4s;bif v0.16b,v1.16b,v2.16b"),
        (
            "m7",
            "vcmp.f64 d0,d1;vmrs APSR_nzcv,fpscr;itte gt;ldrgt r0,[r1];addgt r0,r1;strle r0,[r2];vfma.f32 s0,s1,s2",
        ),
        ("m7", "it ne;popne {r4,pc};vselgt.f32 s0,s1,s2;vminnm.f64 d0,d1,d2;vcvt.f32.u32 s0,s0;tbb [pc,r0]"),
        ("m7", "1:nop;itt gt;movgt r0,#1;bgt 1b;it lt;blt 2f;nop;2:nop"),
        ("m0", "lsls r0,r1;adcs r0,r1;sbcs r0,r0;ldmia r0!,{r1,r2};mov pc,r3;bx lr"),
        ("rv", "jalr ra,6(ra);mulhsu a0,a1,a2;div a0,a1,a2;lh a0,2(a1);sra a0,a0,a1;ret"),
    ],
)
def test_awkward_instructions_are_admitted(processor, lines):
    assert len(lifted(processor, lines)[1]) >= 4


@pytest.mark.parametrize(
    ("processor", "line", "reason"),
    [
        ("x86", "ldmxcsr [rax]", "ldmxcsr is not among"),
        ("x86", "vaddsd xmm0,xmm1,xmm2", "AVX"),
        ("x86", "mov rax,fs:0x30", "special state"),
        ("x86", ".byte 0xf3;pxor xmm0,xmm0", "contradict"),  # The processor traps.
        ("x86", ".byte 0x66;minss xmm0,xmm1", "contradict"),
        ("x86", ".byte 0x64,0x3e;mov eax,[rsp]", "contradict"),  # The processor uses fs.
        ("x86", ".byte 0x66;test si,di", "prefixes repeat"),  # The specification tests 32 bits.
        ("x86", ".byte 0x48;test si,di", "does not have it"),
        ("x86", ".byte 0x65;movsb", "segment register"),
        ("x86", ".byte 0xf3,0x0f,0x1e,0xc8", "rdsspd"),  # With a shadow stack, it writes eax.
        ("x86", ".byte 0x66;ret", "prefix for 16 bits"),
        ("x86", ".byte 0x0f,0x50,0", "no form that reads memory"),  # movmskps
        ("a64", "msr fpcr,x0", "msr is not among"),
        ("m7", "vmsr fpscr,r0", "vmsr is not among"),
        ("m0", ".inst.w 0xfb91f0f2", "emulator stops"),  # sdiv, which the M0 lacks
        ("m7", ".inst.w 0xec8a7af7", "list of registers"),
        ("m7", ".inst.w 0xeccbaa1f", "list of registers"),
        ("m7", ".inst.w 0xf6af4faf", "jumps to nowhere"),
        ("m7", ".inst.n 0xbf04,0xe7ff,0xbf00", "unpredictable"),  # itt eq; beq to the next; nopeq
        ("m7", ".inst.n 0xbf08;.inst.w 0xfe000a81", "vsel in an IT block"),
        ("m7", ".inst.n 0xbf08;.inst.w 0xfe800a81", "vmaxnm in an IT block"),
        ("m7", ".inst.n 0xbf08;.inst.w 0xfe800ac1", "vminnm in an IT block"),
        ("m7", ".inst.n 0xbf08,0x0008", "movs in an IT block"),
        ("rv", "ecall", "ecall is not among"),
        ("rv", ".half 0x4002", "writes to a constant"),  # c.lwsp zero, which is reserved
    ],
)
def test_the_rest_is_refused_with_its_address(processor, line, reason):
    with pytest.raises(NotProved, match=f"at 0x\\w+ in f is not admitted: .*{reason}"):
        lifted(processor, line)


@pytest.mark.parametrize(
    ("processor", "line", "right", "wrong"),
    [
        ("x86", "comisd xmm0,xmm1", "FLOAT_LESS", "FLOAT_LESSEQUAL"),
        ("x86", "ucomiss xmm0,[rax]", "FLOAT_EQUAL", "INT_EQUAL"),
        ("x86", "mov [rax],ecx", "STORE", None),
        ("x86", "mov ecx,eax", "INT_ZEXT", None),
        ("a64", "adds w0,w1,w2", "INT_CARRY", "INT_SCARRY"),
        ("m7", "vcmp.f32 s0,s1", "BOOL_OR", "BOOL_XOR"),
        ("rv", "blt a0,a1,.+64", "INT_SLESS", "INT_LESS"),
        ("rv", "lb a0,1(a1)", "INT_SEXT", "INT_ZEXT"),
    ],
)
def test_a_planted_error_is_caught(processor, line, right, wrong, monkeypatch):
    tidy = lifting.tidy

    def planted(writer):
        ops = (op._replace(code=wrong) if op.code == right else op for op in tidy(writer))
        return tuple(op for op in ops if op.code)

    monkeypatch.setattr(admission, "admitted", set())
    monkeypatch.setattr(lifting, "tidy", planted)
    with pytest.raises(NotProved, match="emulator"):
        lifted(processor, line)


@pytest.mark.parametrize(
    ("processor", "line"),
    [
        ("x86", "addsd xmm0,[rip+{0}];jne .+{0}+200;mov eax,{0};call .+99"),
        ("a64", "movk x1,{0},lsl 16;ldr d0,[x0,{0}];cmp w0,{0};b.gt .-{0};bl .+{0}+4"),
        ("m7", "movw r0,{0};ldr r0,[pc,8];nop;bl .+{0}+4"),
        ("rv", "auipc a0,{0};addi a0,a1,-{0};lw a0,{0}(a1);jal .+{0}+4"),
    ],
)
def test_filled_in_ops_are_those_of_a_fresh_lifting(processor, line):
    lifter, instructions = lifted(
        processor, ";".join(line.format(8 * n) for n in (40, 0, 33, 7, 90, 255, 1, 64))
    )
    assert instructions == {address: Lifter(lifter.image).lift(address) for address in instructions}


def test_an_address_that_is_cut_short_wraps_around():
    lifter, instructions = lifted("x86", f".rept 3000;lea eax,[rip-{BASE + 16000}];.endr")
    assert instructions[max(instructions)] == Lifter(lifter.image).lift(max(instructions))


@pytest.mark.parametrize("line", ["xor eax,eax", "pxor xmm0,xmm0", "pcmpeqd xmm0,xmm0", "or eax,-1"])
def test_an_idiom_for_a_constant_reads_no_junk(line):
    (instruction,) = lifted("x86", line)[1].values()
    written = set()
    for op in instruction.ops:
        assert {offset for space, offset, _ in op.inputs if space == REGISTER} <= written
        written.add(op.output[1])


@pytest.mark.parametrize("processor", ["m0", "m3", "rv"])
def test_libgcc_agrees_with_the_summaries(processor):
    source = "double f(double a, float b) { return a <= b ? a + b : a / b; }"
    lifter = Lifter(built(processor, source, "-nostdlib -ef -lgcc" + " -march=rv32im" * (processor == "rv")))
    names = {
        "m0": ["__aeabi_dadd", "__aeabi_dcmple"],
        "m3": ["__aeabi_ddiv", "__aeabi_dcmple", "__aeabi_f2d"],
        "rv": ["__adddf3", "__ledf2"],
    }[processor]
    for name in names:
        assert lifter.lift(lifter.image.symbols[name]).ops[-1].code == "RETURN"
    assert sum("tested, not proved" in text for text in lifter.assumptions) == len(names)


def test_an_addition_that_rounds_wrongly_at_one_distance_is_refused():
    source = """
        __attribute__((pcs("aapcs"))) double __aeabi_dadd(double a, double b) {
            return a == 1 && -0x1p-32 < b && b < -0x1p-33 ? a + b - 0x1p-53 : a + b;
        }"""
    image = built("m7", source, "-c -O1")
    with pytest.raises(NotProved, match="wrong for the arguments 0x3ff0000000000000, 0xbded12ec0b9475b1"):
        Lifter(image).lift(image.symbols["__aeabi_dadd"])


@pytest.mark.parametrize("body", ["while (n--) p[n] = c;", "do p[n] = c; while (n--);"])
def test_a_linked_routine_must_do_its_job(body):
    image = built("x86", f"char *memset(char *p, int c, long n) {{ {body} return p; }}", "-c -fno-builtin")
    if body.startswith("do"):
        with pytest.raises(NotProved, match="does not do what its standard says"):
            Lifter(image).lift(image.symbols["memset"])
    else:
        assert "FILL" in [op.code for op in Lifter(image).lift(image.symbols["memset"]).ops]


@pytest.mark.parametrize(
    ("processor", "flags"),
    [("x86", "-shared -fPIC"), ("a64", "-shared -fPIC"), ("a64", "-c"), ("m0", "-c"), ("rv", "-c")],
)
def test_only_what_is_never_written_is_constant(processor, flags):
    source = "const int k = 7; int v = 8; const int *const p = &k; int g(void); int f(void) { return g() + *p + v; }"
    image = built(processor, source, flags)
    at = {label.name: label.address for label in image.labels}
    assert (image.constant(at["k"], 4), image.constant(at["v"], 4)) == (7, None)
    assert image.constant(at["p"], image.processor.word) == at["k"]
    with pytest.raises(NotProved, match="not read-only code"):
        image.code(at["v"])
    with pytest.raises(NotProved, match="calls g, which is not in the file"):
        Lifter(image).lift(image.imported("g"))


def test_a_function_that_the_loader_chooses_has_no_address():
    source = 'static void *pick(void) { return 0; } int f(void) __attribute__((ifunc("pick")));'
    image = built("x86", source, "-shared -fPIC")
    assert "f" not in image.symbols
    assert "chosen as the file is loaded" in image.doubtful["f"]


def test_files_that_cannot_be_used():
    with pytest.raises(NotProved, match="which the proof needs"):
        built("m0", "void f(void) {}", "-nostdlib -ef -Ttext=0x70000000")
    Path("cut.elf").write_bytes(Path("f.elf").read_bytes()[:200])
    for name, reason in (("cut.elf", "damaged"), ("f.c", "not an ELF file")):
        with pytest.raises(InputError, match=reason):
            load(Path(name))
