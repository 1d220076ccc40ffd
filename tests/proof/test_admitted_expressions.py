"""An expression that is admitted must have one value, in the simulator and in the netlist."""

import random
import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine.backends import choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.trials import Trial
from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.hardware.admission.design import admit
from rfverify.harness.proof.hardware.synthesis import synthesis_build
from rfverify.harness.settings import Settings
from rfverify.model.numbers import Q16_16
from rfverify.runners.ghdl import GHDL
from rfverify.runners.yosys import YOSYS, synthesize
from tests.support import grown, need, need_tools

# Each $word is replaced by one of its spellings, and in the end by one of the first three.
VERILOG = {
    "e": (
        *("a", "b", "c", "d", "$k", "$k", "K", "L", "a[2:1]", "b[3]", "b[1 +: 3]", "r.high", "r", "L[3:1]"),
        *("($e $op $e)", "($e $op $e)", "$e $op $e", "($e ? $e : $e)", "(-($e))", "(~($e))", "(!($e))"),
        *("{$e, $e}", "$$signed($e)", "$$unsigned($e)", "f($e, $e)", "g($e)", "f(b, $k)", "g(a $op b)"),
    ),
    "k": ("0", "5", "2147483647", "4'd9", "4'sd7", "4'shf", "(-4'sd3)", "1'b1", "1'sb1", "40'hff00000001"),
    "op": ("+", "-", "*", "&", "|", "^", "&&", "||", "==", "!=", "<", "<=", ">", ">="),
}
SV_CORE = """module forest (input logic [95:0] u, output logic [31:0] y, output logic [{top}:0] scores);
  typedef logic signed [3:0] nibble_t;
  typedef struct packed {{ logic [1:0] high; logic [1:0] low; }} pair_t;
  localparam logic [3:0] K = 12;
  localparam nibble_t L = -4'sd2;
  wire [3:0] a = u[3:0];
  nibble_t b;
  assign b = u[7:4];
  wire signed [5:0] c = u[37:32];
  wire d = u[64];
  pair_t r;
  assign r = u[68:65];
  function automatic nibble_t f(input nibble_t p, input [3:0] q);
    f = p < 0 ? p + q : p - 1;
  endfunction
  function [5:0] g(input signed [3:0] p);
    reg signed [4:0] t;
    begin t = p; if (t < -2) g = t; else g = ~p; end
  endfunction
  assign y = '0;
{lines}
endmodule
"""

VHDL_CORE = """library ieee; use ieee.std_logic_1164.all; use ieee.numeric_std.all;
entity forest is port (u : in std_logic_vector(95 downto 0); y : out std_logic_vector(31 downto 0);
  scores : out std_logic_vector({top} downto 0)); end;
architecture rtl of forest is
  subtype word is {kind}({high} downto 0);
  subtype flag is unsigned(0 downto 0);
  constant k : word := "{bits}";
  signal a, b : word;
  function pick(p : boolean) return flag is
    variable t : flag := (others => '1');
  begin
    if p then t := "0"; end if;
    return t;
  end;
begin
  a <= {kind}(u({high} downto 0));
  b <= {kind}(u({b_high} downto 48));
  y <= (others => '0');
{lines}
end;
"""


@pytest.fixture(autouse=True)
def _tools():
    need_tools(YOSYS)
    need("icarus", "ghdl")


def is_admitted(text, target):
    try:
        admit(text, LANGUAGES[target])
    except NotProved:
        return False
    return True


def differing_scores(text, target, count, words):
    language, runner = LANGUAGES[target], "ghdl" if target == "vhdl" else "icarus"
    sources = {language.file_names("forest")[0]: text}
    trial = Trial(grown("vote", classes=count), Q16_16, words / 65536, sources=sources)
    (simulator,) = choose_backends(Settings(targets=[target], runners=[runner]))
    (icarus,) = choose_backends(Settings(targets=["verilog"], runners=["icarus"]))
    with BuildPool(Settings()) as builds:
        with synthesis_build(builds, trial, language, {t.name: t.find() for t in (YOSYS, GHDL)}) as build:
            _, netlist = synthesize(build)
        (simulated,) = builds.attempt(simulator, [trial])
        (synthesized,) = builds.attempt(icarus, [replace(trial, sources={"forest.v": netlist})])
    for outcome in (simulated, synthesized):
        assert outcome.error is None, outcome.error.log
    return np.flatnonzero((simulated.got != synthesized.got).any(axis=0)) - 1


def expanded(text, rng, depth=0):
    def spell(match):
        if match[1] == "$":
            return "$"
        return expanded(rng.choice(VERILOG[match[1]][: 3 if depth > 3 else None]), rng, depth + 1)

    return re.sub(r"\$(\$|[a-z]+)", spell, text)


def test_random_verilog(seed=0, count=100):
    def core(values):
        lines = [f"assign scores[{32 * i} +: 32] = {value};" for i, value in enumerate(values)]
        return SV_CORE.format(top=32 * len(values) - 1, lines="\n".join(lines))

    rng = random.Random(seed)
    values = dict.fromkeys(expanded("$e", rng) for _ in range(2 * count))
    values = [value for value in values if is_admitted(core([value]), "sv")]
    assert len(values) > count // 2
    words = np.random.default_rng(seed).integers(256, size=(200, 3))
    assert [values[i] for i in differing_scores(core(values), "sv", len(values), words)] == []


@pytest.mark.parametrize(
    ("kind", "width"), [("signed", 4), ("unsigned", 4), ("signed", 40), ("unsigned", 40)]
)
def test_every_vhdl_operator_on_every_kind_of_operand(kind, width):
    """GHDL synthesizes each overload of an operator with code of its own."""
    bits = "1" * (width - 2) + "01"

    def core(values):
        lines = [
            f"scores({96 * i + 95} downto {96 * i}) <= std_logic_vector(resize(unsigned({value}), 96));"
            for i, value in enumerate(values)
        ]
        return VHDL_CORE.format(
            b_high=width + 47,
            top=96 * len(values) - 1,
            kind=kind,
            high=width - 1,
            bits=bits,
            lines="\n".join(lines),
        )

    others = (
        "b",
        "k",
        f'"{bits}"',
        "5",
        "(-3)",
        "17",
        f"to_{kind}(5, {width})",
        f"to_{kind}(-3, {width})",
        "b(2 downto 0)",
    )
    pairs = [pair for other in others for pair in (("a", other), (other, "a"))]
    values = [f"pick({x} {op} {y})" for op, (x, y) in product(("=", "/=", "<", "<=", ">", ">="), pairs)]
    values += [f"{x} {op} {y}" for op, (x, y) in product(("+", "-", "*", "&", "and", "or", "xor"), pairs)]
    values += [f"resize({x}, {size})" for x, size in product("ak", (width - 1, width, width + 1, 70))]
    values += ["not a", "not k", "k + k", "k - k", "k(2 downto 1)", "a & '1'", "b(0) & a"]
    values = [value for value in values if is_admitted(core([value]), "vhdl")]
    assert len(values) > 80
    numbers = [0, 1, 5, 6, 17, -3, -4, -1, 7, 8, 2**31, 2**32 - 3, 2**32 + 5, 2**39, 0x5A3C96E1D7]
    ports = [a % 2**48 + (b % 2**48 << 48) for a, b in product(numbers, numbers[::3])]
    words = np.array(
        [[port >> shift & 0xFFFFFFFF for shift in (0, 32, 64)] for port in ports], dtype=np.uint32
    )
    scores = differing_scores(core(values), "vhdl", 3 * len(values), words.view(np.int32))
    wrong = sorted({values[score // 3] for score in scores})
    assert not wrong, wrong


ALIAS_CORE = """library ieee; use ieee.std_logic_1164.all; use ieee.numeric_std.all;
entity forest is port (u : in std_logic_vector(95 downto 0); y : out std_logic_vector(31 downto 0);
  scores : out std_logic_vector({top} downto 0)); end;
architecture rtl of forest is
  subtype word is std_logic_vector(31 downto 0);
  type pair is record a, b : word; end record;
  alias a : word is u(36 downto 5);
  alias b : word is u(51 downto 20);
  alias one : std_logic_vector(0 downto 0) is u(95 downto 95);
  signal r : pair;
  signal copy, {signals} : word;
  function turned(p : word) return word is begin return p(6 downto 0) & p(31 downto 7); end;
begin
  y <= (others => '0');
  r <= (a => b, b => a);
  copy <= a;
{lines}
end;
"""


def test_every_way_to_read_a_vhdl_alias():
    """An alias has bounds of its own. One input bit changes at a time, so a driver that misses it shows."""
    values = {
        "a": "a",
        "a xor b": "a, b",
        "a xor u(31 downto 0)": "a, u",
        "one & u(30 downto 0)": "one, u",
        "turned(a)": "a",
        "turned(not b)": "b",
        "turned(std_logic_vector(resize(signed(a), a'length)))": "a",
        "copy(9 downto 0) & copy(31 downto 10)": "copy",
        "r.a xor a": "r, a",
        "std_logic_vector(signed(a) + signed(b))": "a, b",
    }
    drivers = [
        driver
        for value, read in values.items()
        for driver in (
            f"$ <= {value};",
            *(f"process ({heard}) begin $ <= {value}; end process;" for heard in (read, "all")),
        )
    ]
    signals = [f"s{i}" for i in range(len(drivers))]
    lines = [driver.replace("$", signal) for driver, signal in zip(drivers, signals, strict=True)]
    lines += [f"scores({32 * i + 31} downto {32 * i}) <= {signal};" for i, signal in enumerate(signals)]
    text = ALIAS_CORE.format(top=32 * len(signals) - 1, signals=", ".join(signals), lines="\n".join(lines))
    admit(text, LANGUAGES["vhdl"])
    ports = [port for bit in range(96) for port in (0, 1 << bit)]
    words = np.array([[port >> shift & 0xFFFFFFFF for shift in (0, 32, 64)] for port in ports], np.uint32)
    assert [drivers[i] for i in differing_scores(text, "vhdl", len(drivers), words.view(np.int32))] == []
