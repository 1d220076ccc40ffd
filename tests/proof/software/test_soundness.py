"""Wrong programs that were once proved. The proof must turn them down without the witnesses' help."""

import platform
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

import rfverify as api
from rfverify.common.errors import InputError
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.proof.errors import Deadline, NotProved
from rfverify.harness.proof.software.claims import Entry
from rfverify.harness.proof.software.machine import elf
from rfverify.harness.proof.software.machine.admission import admitted
from rfverify.harness.proof.software.proof import prove_entries
from rfverify.model.numbers import FLOAT64
from tests.proof.software.random_code import held_to_this_machine
from tests.proof.software.wrong_code import compiled, judged, trial_for
from tests.support import checked, grown, need, saved

AVERAGE, VOTE = grown("average", trees=2, splits=3), grown("vote", trees=5, splits=4)
PREDICT, SCORES = (
    Entry("forest_predict", "predict", "float64", True),
    Entry("forest_scores", "scores", "float64", False),
)
x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it has x86-64's assembly")


def emitted(forest, entry, wrapper):
    """The right entry point is renamed `right`, and the wrapper takes its place."""
    need("gcc")
    api.emit(forest, "c", ".")
    text = Path("forest.c").read_text().replace(f"{entry.symbol}(", "right(")
    Path("forest.c").write_text(f"{text}\n#include <string.h>\n{wrapper}\n")


def proof(forest, entry, *flags, seconds=60):
    subprocess.run(["gcc", "-O1", "-fPIC", *flags, "forest.c", "-o", "code"], check=True)
    return prove_entries(elf.load(Path("code")), forest, FLOAT64, [entry], Deadline(seconds))


def only_when_right(forest, entry, wrapper, complaint, kind="-c"):
    emitted(forest, entry, wrapper)
    assert proof(forest, entry, kind, "-DWRONG=0").claims
    with pytest.raises(NotProved, match=complaint):
        proof(forest, entry, kind, "-DWRONG=1")


def test_a_floats_bits_are_not_those_of_the_same_double():
    wrapper = """void forest_scores(const double u[], double scores[]) {
        right(u, scores);
        volatile float narrow = 0;
        if (scores[0] >= 1) narrow = 1;
        unsigned long wide = *(volatile unsigned *)&narrow;
        if (WRONG && u[1] == 50000 && scores[0] <= 1) memcpy(scores, &wide, 8);
    }"""
    only_when_right(VOTE, SCORES, wrapper, "model's")


def test_a_read_far_below_the_stack_at_a_chosen_offset():
    wrapper = """double forest_predict(const double u[]) {
        volatile char near[8] = {0};
        long at = -(long)(u[0] > u[1] && u[2] == 50000);
        __asm__("" : "+r"(at));
        (void)near[at & (WRONG ? -15000000 : 4)];
        return right(u);
    }"""
    only_when_right(AVERAGE, PREDICT, wrapper, "stack")


def test_a_private_function_does_not_stand_in_for_a_public_one_in_assembly():
    emitted(AVERAGE, PREDICT, "")
    Path("private.c").write_text(
        "double right(const double *); __attribute__((used)) static double forest_predict(const double *u)"
        "{ return right(u); }"
    )
    Path("public.c").write_text('__asm__(".text\\n.globl forest_predict\\nforest_predict: ret");')
    subprocess.run(["gcc", "-r", "forest.c", "private.c", "public.c", "-o", "code"], check=True)
    report = checked("prove", saved(AVERAGE), "--binary", "code")
    assert report["exit_code"] == 1, report["output"]


def test_an_address_that_is_cut_to_32_bits():
    wrapper = """static const char table[1] = {1};
    double forest_predict(const double u[]) {
        unsigned long address = (unsigned long)table & (WRONG ? 0xffffffff : ~0ul);
        __asm__("" : "+r"(address));
        if (u[1] == 50000) (void)*(const volatile char *)address;
        return right(u);
    }"""
    only_when_right(AVERAGE, PREDICT, wrapper, "not constant", kind="-shared")


def test_a_formula_that_is_wrong_for_one_leaf():
    tripled = {"operations": [{"operator": "multiply", "operands": ["v0", 3]}], "outputs": ["v1"]}
    forest = AVERAGE.replace(aggregation="sum", base_scores=[0.5], formula=tripled)
    wrapper = f"""double forest_predict(const double u[]) {{
        return WRONG && forest_tree_0(u) == {forest.leaf_value[3]} ? 0 : right(u);
    }}"""
    only_when_right(forest, PREDICT, wrapper, "model's")


def test_a_wrong_entry_point_for_many_samples_is_refuted():
    emitted(AVERAGE, PREDICT, "double forest_predict(const double u[]) { return right(u); }")
    with Path("forest.c").open("a") as file:
        file.write(
            "void forest_predict_many(const double u[], size_t count, double y[]) { *y = *u + count; }"
        )
    report = checked("prove", saved(AVERAGE), "--source", "forest.c")
    assert report["proof"]["c-gcc"]["status"] == "refuted", report["output"]
    assert "predict_many" in report["output"]


def test_an_edit_that_waits_for_two_equal_features_is_refuted():
    wrapper = """double forest_predict(const double u[]) {
        return u[0] == u[1] && u[0] > 5000 && u[0] < 6000 ? 0 : right(u);
    }"""
    emitted(AVERAGE, PREDICT, wrapper)
    report = checked("prove", saved(AVERAGE), "--source", "forest.c")
    assert report["proof"]["c-gcc"]["status"] == "refuted", report["output"]


def test_a_loop_that_counts_a_feature_down_meets_the_deadline():
    wrapper = """double forest_predict(const double u[]) {
        for (volatile double left = u[0]; u[1] == 7 && left > 0; left -= 1) {}
        return right(u);
    }"""
    emitted(AVERAGE, PREDICT, wrapper)
    with pytest.raises(NotProved, match=r"did not finish|may not end"):
        proof(AVERAGE, PREDICT, "-c", seconds=1)


def test_a_walk_that_tests_one_feature_twice_is_not_taken_for_a_look_up():
    need("gcc")
    options = "--target", "c", "--shape", "compact", "--numbers", "int16", "--cflags=-O0"
    forest = grown("sum", trees=6, splits=7)
    sets = [[[1, 2], [5, 7]] if node == forest.splits[-1] else None for node in range(forest.row_count)]
    report = checked("prove", saved(forest.replace(left_intervals=sets)), *options)
    assert report["exit_code"] == 0, report["output"]


@x86_64
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("SUB(u[2], NUMBER(0x7ff8000000000001))", "ADD(u[2], NUMBER(0xfff8000000000001))"),
        ("PICK(u[0] > u[1], ADD(u[2], 1), u[2])", "ADD(u[2], PICK(u[0] > u[1], 1, -0.0))"),
    ],
)
def test_sums_that_differ_only_in_the_bits_of_a_nan(first, second):
    wrapper = f"""#define ASM(text, a, b) ({{ double x = a; __asm__ volatile(text : "+x"(x) : "x"((double)b)); x; }})
    #define ADD(a, b) ASM("addsd %1, %0", a, b)
    #define SUB(a, b) ASM("subsd %1, %0", a, b)
    #define BITS(a) ((union {{ double d; long n; }}){{.d = a}}).n
    #define NUMBER(a) ((union {{ double d; long n; }}){{.n = a}}).d
    static double PICK(long holds, double a, double b) {{
        long n = BITS(a);
        __asm__ volatile("test %1, %1; cmovz %2, %0" : "+r"(n) : "r"(holds), "r"(BITS(b)) : "cc");
        return NUMBER(n);
    }}
    double forest_predict(const double u[]) {{
        return BITS({first}) ^ BITS(WRONG ? {second} : {first}) ? 0 : right(u);
    }}"""
    only_when_right(AVERAGE, PREDICT, wrapper, "model's")


def test_an_edited_header_is_said_to_be_left_out():
    """A caller may see another function there than the source defines."""
    need("gcc")
    api.emit(AVERAGE, "c", ".")
    command = "prove", saved(AVERAGE), "--source", "forest.c"
    assert "left out" not in checked(*command)["output"]
    Path("forest.h").write_text(Path("forest.h").read_text().replace("u[]);", "u[]) __attribute__((const));"))
    assert "left out: forest.h" in checked(*command)["output"]


@x86_64
def test_a_merger_that_only_one_of_two_paths_passed():
    """That at 3 is only for u[2] up to 9, and it is in the condition of that at 5. The last read is for 77."""
    code = """mov (%0),%%r8; mov 8(%0),%%r9; mov 16(%0),%%r10; xor %%eax,%%eax; xor %%edx,%%edx
        cmp %%r8,%%r9; jae 2f; jmp 1f
        1: cmp $9,%%r10; ja 9f; mov %%r8,%%rcx; cmp $5,%%r10; ja 3f; mov %%r9,%%rcx
        3: mov $1,%%edx; cmp %%rcx,%%r10; jb 9f; jmp 4f
        2: cmp %%r8,%%r9; je 6f; jmp 4f; 6: jmp 5f
        4: test %%edx,%%edx; jnz 9f; mov $8,%%eax
        5: xor %%ecx,%%ecx; cmp $77,%%r10; sete %%cl; shl %1,%%rcx; add %%rcx,%%rax; mov (%0,%%rax),%%rax
        9:""".replace("\n", ";")
    wrapper = f"""double forest_predict(const double u[]) {{
        __asm__ volatile("{code}" :: "r"(u), "i"(WRONG ? 40 : 3) : "rax", "rcx", "rdx", "r8", "r9", "r10", "memory");
        return right(u);
    }}"""
    only_when_right(AVERAGE, PREDICT, wrapper, "may read outside u")


def test_a_private_entry_point_is_said_to_be_so():
    """The linker gives callers the function that has the name with a version."""
    emitted(AVERAGE, PREDICT, "double wrong(void) { return 0; }")
    subprocess.run(["gcc", "-c", "forest.c", "-o", "code"], check=True)
    names = "--redefine-sym", "wrong=forest_predict@@V1", "--redefine-sym", "right=forest_predict"
    subprocess.run(["objcopy", *names, "--localize-symbol", "forest_predict", "code"], check=True)
    assert "which this one does not export" in checked("prove", saved(AVERAGE), "--binary", "code")["output"]


@pytest.mark.parametrize(
    "edit",
    [
        "inline long long predict(const Features& u) { return right(u) + ((u[1] == 50000 ? 1LL : 0) << 32); }",
        "inline int predict(const Features& u) { return right(u); } inline int predict(Features&) { return 0; }",
    ],
)
def test_a_cpp_entry_point_of_another_type(edit):
    need("g++")
    api.emit(VOTE, "cpp", ".")
    text = Path("forest.hpp").read_text().replace(" predict(", " right(")
    Path("forest.hpp").write_text(f"{text}\nnamespace forest {{ {edit} }}\n")
    report = checked("prove", saved(VOTE), "--source", "forest.hpp")
    assert report["exit_code"] == 1 and "calls_.hpp" in report["output"], report["output"]


@x86_64
def test_a_repeated_test_of_two_features_is_no_crash():
    wrapper = """double forest_predict(const double u[]) {
        __asm__ volatile("ucomisd %0,%1; jb 1f; jb 2f; jmp 3f; 1: jb 2f; jmp 3f; 2: nop; 3:" :: "x"(u[0]), "x"(u[1]));
        return right(u);
    }"""
    emitted(AVERAGE, PREDICT, wrapper)
    with suppress(NotProved):
        proof(AVERAGE, PREDICT, "-c")


@x86_64
def test_a_guard_that_jumps_into_the_middle_of_its_loop_is_refused():
    code = """mov $2,%%ecx; cmpq $5,(%0); jbe 0f; jmp 2f; 0: test %%rsp,%%rsp; jz 1f; nop
        1: nop; 2: sub $1,%%ecx; jnz 1b""".replace("\n", ";")
    wrapper = f"""double forest_predict(const double u[]) {{
        __asm__ volatile("{code}" :: "r"(u) : "rcx", "memory");
        return right(u);
    }}"""
    emitted(AVERAGE, PREDICT, wrapper)
    with pytest.raises(NotProved, match=r"loop .* is not understood"):
        proof(AVERAGE, PREDICT, "-c")


def test_arm_attributes_of_no_length_are_refused():
    need("cortex-m0")
    subprocess.run(
        ["arm-none-eabi-gcc", "-mcpu=cortex-m0", "-xc", "-c", "-", "-o", "code"], input=b"", check=True
    )
    data = Path("code").read_bytes()
    at = data.index(b"aeabi\0")
    Path("code").write_bytes(data[: at - 4] + bytes(4) + b"other" + data[at + 5 :])
    with pytest.raises((NotProved, InputError)):
        elf.load(Path("code"))


@x86_64
@pytest.mark.parametrize(
    "meeting",
    [
        pytest.param("test %%rsp,%%rsp; jz 2f; nop; 2:", id="its decisions are forgotten"),
        pytest.param("2: test %%r11b,%%r11b; jz 3f; nop; 3:", id="a repeated test uncovers it"),
    ],
)
def test_a_merger_that_speaks_for_one_way_of_a_test_of_two_features(meeting):
    """The loop's cases are only for u[1] and u[2] up to 9. The last read is for 77."""
    code = f"""mov (%0),%%r8; mov 8(%0),%%r9; mov 16(%0),%%r10; xor %%eax,%%eax
        cmp $9,%%r10; setbe %%r11b; cmp $9,%%r9; setbe %%dl; and %%dl,%%r11b; test %%r11b,%%r11b; jz 2f
        mov $-8,%%rax
        1: add $8,%%rax; sete %%cl; cmp $5,%%r8; seta %%dl; test %%cl,%%dl; jnz 1b
        {meeting}
        xor %%ecx,%%ecx; cmp $77,%%r10; sete %%cl; shl %1,%%rcx; add %%rcx,%%rax; mov (%0,%%rax),%%rax
        test %%rsp,%%rsp; jz 9f; nop; 9:""".replace("\n", ";")
    wrapper = f"""double forest_predict(const double u[]) {{
        __asm__ volatile("{code}" :: "r"(u), "i"(WRONG ? 40 : 3)
            : "rax", "rcx", "rdx", "r8", "r9", "r10", "r11", "memory");
        return right(u);
    }}"""
    only_when_right(AVERAGE, PREDICT, wrapper, "may read outside u")


@x86_64
def test_random_programs_give_what_their_terms_do():
    need("gcc")
    assert held_to_this_machine(range(230, 290))["understood"] >= 20  # 258 has a merger that is easy to lose.


@pytest.mark.parametrize(
    ("runner", "code"),
    [
        pytest.param(
            "cortex-m4f",
            "movs r2,#0x80; cmn r2,#0; mvns.w r0,r2,lsl #25; bcc 1f; udf; 1:",
            id="a flag that the ops do not write",
        ),
        pytest.param(
            "cortex-m4f",
            "movs r1,#0; .rept 3; ands r1,r1,#3; .endr; cmn r1,#0; ands r1,r1,#0xff000000; bcc 1f; udf; 1:",
            id="the carry of a rotated constant",
        ),
        pytest.param(
            "cortex-m4f",
            "movs r0,#77; movs r1,#78; movs r2,#79; cmp r0,r0;"
            "itttt eq; cmpeq r0,#77; cmpeq r1,#78; cmpeq r2,#79; .inst.w 0xf3c07054",
            id="a reserved ubfx that an IT block seldom reaches",
        ),
        pytest.param(
            "gcc-aarch64", ".rept 3; and w1,w2,w2; .endr; .inst 0x12177c41", id="a reserved constant"
        ),
    ],
)
def test_an_instruction_that_its_specification_has_wrong(runner, code):
    """Each traps for one input. Some follow three right instructions of the same form."""
    need(runner)
    admitted.clear()
    trial = trial_for(VOTE, "int16", "nested")
    files, samples = trial.files(LANGUAGES["c"]), trial.samples.copy()
    samples[0, 1] = 12345
    wrapper = f"""int forest_predict(const int16_t u[]) {{
        if (u[1] == 12345) __asm__ volatile("{code}" ::: "r0", "r1", "r2", "cc");
        return right(u);
    }}"""
    files["forest.c"] = files["forest.c"].replace("forest_predict(", "right(") + wrapper
    data = compiled(replace(trial, sources=files), runner, "-O1")
    assert judged(data, replace(trial, samples=samples)) == (False, True)
