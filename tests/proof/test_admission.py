"""Text that a simulator may read in another way than synthesis does is refused, with its line."""

import re

import pytest

from rfverify.generators.languages import LANGUAGES
from rfverify.generators.languages.spec import read_spec
from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.hardware.admission.design import admit
from tests.proof.cores import FORESTS, HARDWARE, emitted

SV = """module forest (input logic [7:0] u, output logic [7:0] y);
  logic [7:0] t;
  logic k;
  function [7:0] f(input [7:0] a, input [7:0] b); f = a + b; endfunction
  assign y = t;
  {}
endmodule
"""
VHDL = """library ieee; use ieee.std_logic_1164.all; use ieee.numeric_std.all;
entity forest is port (u : in unsigned(7 downto 0); y : out unsigned(7 downto 0)); end;
architecture rtl of forest is
  subtype byte is unsigned(7 downto 0);
  signal t, k : byte;
  {} begin {}
  y <= t;
end;
"""
RIGHT = {"sv": "assign t = u;", "vhdl": "t <= u;"}


def file_with(target, text):
    """The text goes on line 6. In VHDL, declarations stand before a |."""
    return VHDL.format(*text.rpartition("|")[::2]) if target == "vhdl" else SV.format(text)


def refusal(target, text):
    with pytest.raises(NotProved) as caught:
        admit(text, LANGUAGES[target])
    return str(caught.value)


WRONG_SV = {
    "always @* unique case (1'b1) u[0]: t = 1; u[1]: t = 2; default: t = 0; endcase": "'case'",
    "always @* casez (u) 8'b1???????: t = 1; default: t = 0; endcase": "not admitted",
    "always @* priority if (u[0]) t = 1;": "'if'",
    "always @(u[0]) t = u;": "'u' is not admitted",
    "always @(posedge u[0]) t = u;": r"'\['",
    "always_latch if (u[0]) t = u;": "'if'",
    "always @* t <= u;": "any other with =",
    "always @* if (u[0]) t = u;": "latch",
    "always @* begin t = k + u; k = u[0]; end": "k is read before",
    "always @* begin if (u[0]) k = 1; t = k; k = 0; end": "k is read before",
    "always @* begin t = u; t[0] = 0; end": "part of a vector",
    "always @* k = 1; assign t = k ? u : 0;": "may never run",
    "always @* if (1) k = 1; else k = u[0]; assign t = k ? u : 0;": "may never run",
    "always @* k = 1 || u[0]; assign t = k ? u : 0;": "may never run",
    "wire one = 1; always @* k = one; assign t = k ? u : 0;": "may never run",
    "initial t = 0;": "initial is neither",
    "logic [7:0] once = u; assign t = once;": "initial value",
    "assign #5 t = u;": "'#5'",
    "assign (weak0, weak1) t = u;": "'\\('",
    "assign t = u == 8'bx ? 0 : u;": "not admitted",
    "assign t = u[0] == 1'b1?1:0;": "not admitted",
    "assign t = u === 0;": "not admitted",
    "assign t = --u;": "not admitted",
    "assign t = u / 0;": "'/'",
    "assign t = u[8];": "not within",
    "assign t = u[5 +: 4];": "not within",
    "assign t = u[0:7];": "not within",
    "assign t = u[u];": "'u' is not admitted",
    "assign t = u + 2'd4;": "does not fit",
    "assign t = u < 4294967296;": "under 2",
    "assign t = {u[0], 1 + u[1]};": "needs a size",
    "assign t = u + 32'hffffffff > $unsigned(200);": "needs a size",
    "assign t = $signed(u[0] ? u : -1) + 32'sh7fffffff < 0;": "needs a size",
    "assign t = 2147483647 + 1 > 0;": "a test that has",
    "assign t = (1 ? 65536 : u) * -(65536) < 0;": "a test that has",
    "assign t = 2147483647 + 4'sd1 < 0;": "a test that has",
    "assign t = $signed(u) + ~2147483646 > 0;": "a test that has",
    "assign t = u + 32'd15 >= -2147483647;": "a test that has",
    "always @* if (u * 2147483647) t = 1; else t = 0;": "a test that has",
    "assign t = !(u + 2147483647 + 1);": "a test that has",
    "assign t = {2{1}};": "needs a size",
    "assign t = {u, {0{u[0]}}};": "at least one copy",
    "assign t = f(u, {3{u[1:0]}});": "6 bits",
    "assign t = $random;": "'.random'",
    "assign t = bench.step;": "bench is neither",
    "assign t = u; assign t = 0;": "second driver",
    "assign t = u; always @* t = u;": "second driver",
    "assign t[7:3] = u[7:3]; assign t[3:0] = 0;": "second driver",
    "assign t = k ? u : u;": "nothing drives bit 0 of k",
    "assign t = u; assign u = 0;": "the input u cannot",
    "assign k = k & 0; assign t = u + k;": "depends on itself",
    "assign ghost = 1; assign t = u;": "ghost is neither",
    "(* full_case *) assign t = u;": "'\\('",
    "`ifdef SYNTHESIS": "'`ifdef'",
    "`timescale 1ns/1ps assign t = 0;": "'`timescale'",
    "other one (u, t);": "'\\('",
    "bit [7:0] b;": "not admitted",
    "wand [7:0] w;": "not admitted",
    "wand w;": "wand is neither",
    "logic [8:1] b;": "last bit",
    "typedef struct packed { logic signed [3:0] a; } pair;": "signed member",
    "localparam logic C = 1;": "without bounds",
    "typedef logic flag; localparam flag C = 1'sb1;": "without bounds",
    "localparam [7:0] C = u;": "cannot depend on u",
    "localparam [7:0] C = 4'hf + 4'h1;": "4 bits",
    "function g(input [7:0] a); g = a == u; endfunction": "reads u",
    "function g(input [7:0] a); reg old; begin g = old; old = a[0]; end endfunction": "old may be read",
    "function g(input [7:0] a); if (a[0]) g = 1; endfunction": "every path",
    "function g(input [7:0] a); g = !g; endfunction": "g may be read",
    "function g(input [7:0] a); begin k = 1; g = 1; end endfunction": "the signal k cannot",
    "function g(input [7:0] a); g = g(a); endfunction": "the variable g cannot",
    "function g(input [7:0] u); g = 1; endfunction": "already in use",
    "assign t = f(u, f(8'd1, u));": "a call inside",
    "assign t = u + f(1, 2);": "constants alone",
    "assign t = f(u, u[0] + u[1]);": "where 8 are wanted",
}
WRONG_VHDL = {
    "k <= u; process (u) begin t <= k; end process;": "not sensitive",
    "process (u, k) begin k <= u; t <= k; end process;": "k is read before",
    "process (u(0)) begin t <= u; end process;": "'\\('",
    "process begin t <= u; wait; end process;": "'begin'",
    "process (u) variable v : byte; begin t <= v; v := u; end process;": "'variable'",
    "process (all) begin if u(0) = '1' then t <= u; end if; end process;": "latch",
    "t <= u when u(0) = '1';": "';'",
    "t <= u after 1 ms;": "'after'",
    "t <= u when u'event else k;": "event",
    "t <= u when rising_edge(u(0)) else u;": "'rising_edge' is not admitted here",
    "t <= u when u(0) /= 'H' else k;": "not admitted",
    't <= u when u /= "0000000-" else k;': "not admitted",
    "t <= u when u < 256 else k;": "the number 256",
    "t <= u when signed(u) < 128 else k;": "the number 128",
    't <= u when std_logic_vector(u) < "1" else k;': "this operation",
    't <= u when std_logic_vector(u) = "1" else k;': "this operation",
    "t <= unsigned(4 - signed(u));": "the number 4",
    't <= unsigned(signed(u(3 downto 0)) * x"d");': "this operation on signed",
    "t <= u when resize(signed(u), 33) < -3 else k;": "write to_signed",
    "t <= u + to_unsigned(256, 8);": "keeps every bit",
    "t <= unsigned(resize(signed(u & u), 8));": "keeps every bit",
    "t <= u(6 downto 0);": "7 bits",
    "t <= u(8 downto 1);": "not within",
    "t <= u(to_integer(u) downto 0);": "'downto'",
    "t <= u; t <= u;": "second driver",
    "t <= u or k;": "nothing drives",
    "t <= u or k; k <= k xor k;": "depends on itself",
    "one : entity work.tree port map (u, t);": "'entity'",
    "assert false;": "not admitted",
    'signal s : byte := x"00"; | t <= s;': "initial value",
    "signal n12_o : byte; |": "GHDL may give",
    'signal \\"01"\\ : byte; |': "not admitted",
    "signal s : unsigned(0 to 7); |": "'to'",
    "signal s : integer; |": "integer is neither",
    "alias s is u; |": "not admitted",
    "alias s : byte is t(7 downto 0); |": "slice of an input port",
    "alias s : byte is u; |": "slice of an input port",
    "alias s : byte is u(6 downto 0); |": "7 bits",
    "alias s : byte is u(7 downto 0); | t <= u; s <= u;": "alias s cannot be used",
    "alias s : unsigned(5 downto 0) is u(7 downto 2); | t <= s(5 downto 2) & u(3 downto 0);": "wrong bits",
    "alias s : unsigned(5 downto 0) is u(7 downto 2); | t <= s(2) & u(6 downto 0);": "wrong bits",
    "alias s : byte is u(7 downto 0); alias r : byte is s(7 downto 0); |": "slice of an input port",
    "alias s : byte is u(7 downto 0); | process (k) begin t <= s; end process;": "not sensitive",
    "attribute keep : boolean; |": "'attribute'",
    'function "<" (a, b : byte) return boolean is begin return true; end; |': "not admitted",
    "function resize(a, b : byte) return byte is begin return a; end; |": "already in use",
    "impure function g(a : byte) return byte is begin return k; end; |": "'impure'",
    "function g(a : byte) return byte is begin return k; end; |": "reads k",
    "function g(a : unsigned) return byte is begin return a; end; |": "built-in unsigned",
    "function g(a : byte) return byte is variable v : byte; begin return v; end; |": "v may be read",
    "function g(a : byte) return byte is variable v : byte; variable w : byte := v; begin return w; end; |": "v may",
}


@pytest.mark.parametrize(("target", "wrong"), [("sv", WRONG_SV), ("vhdl", WRONG_VHDL)])
def test_a_refusal_names_the_line_and_the_construct(target, wrong):
    said = {text: refusal(target, file_with(target, text)) for text in wrong}
    assert {
        text: why for text, why in said.items() if not re.match(f"line 6, .*: .*{wrong[text]}", why)
    } == {}


@pytest.mark.parametrize(
    "comment",
    [
        "pragma translate\toff",
        "\tPRAGMA  Translate_Off",
        "synopsys\ttranslate_on",
        "synthesis parallel_case",
        "rtl_synthesis off",
        "!synthesis keep",
        "$s dc_script_begin",
        "psl assert never true;",
        "verilator public",
        "verilator lint_off WIDTH translate_off",
        "newvendor skip_off",
        "a note, then synthesis_off",
        "ends here\ry = 0;",
        "ends here\fy = 0;",
        "ends here\x85y = 0;",
        "goes on \\",
        "`define A",
        "nests /* here",
        "\rverilator lint_off WIDTH",
        "newvendor black_box",
    ],
)
def test_a_comment_that_a_tool_may_act_on_is_refused(comment):
    for target, opening in (("sv", "//"), ("vhdl", "--")):
        for text in (opening + comment, f"/*{comment}*/"):
            assert re.match("line 6, .*comment", refusal(target, file_with(target, RIGHT[target] + text)))


@pytest.mark.parametrize(
    ("comment", "reason"),
    [
        ("/* newvendor translate\n off */", "translate  off' in a comment"),
        ("/* newvendor\n skip\n off */", "may be a pragma"),
        ("/* a slash /*/", r"'/\*' in a comment"),
        ("// a\u00a0space", r"'.xa0' in a comment"),
        ("// Xilinx boards only", "opens with 'Xilinx'"),
    ],
)
def test_a_refused_comment_names_what_to_change(comment, reason):
    assert re.match(f"line 6, .*: .*{reason}", refusal("sv", file_with("sv", RIGHT["sv"] + comment)))


@pytest.mark.parametrize(
    "comment",
    ["Synthetic data", "Alterations: none", "A pragmatic choice", "rounding is off", 'class "off"', "*****"],
)
def test_ordinary_comments_are_admitted(comment):
    for target, opening in (("sv", "// "), ("vhdl", "-- ")):
        for text in (opening + comment, f"/* {comment} */"):
            assert admit(file_with(target, RIGHT[target] + text), LANGUAGES[target]) is None


def test_a_banner_is_not_taken_for_the_header():
    spec, _ = read_spec("// Part Numbers: 100-200\n// Numbers: q8.8; target: sv\n", LANGUAGES["sv"])
    assert spec.numbers.name == "q8.8"


@pytest.mark.parametrize(
    ("target", "text", "reason"),
    [
        (
            "sv",
            file_with("sv", "assign t = u;") + "module other (input logic a); endmodule",
            "line 8.*'module'",
        ),
        ("sv", file_with("sv", "assign t[6:0] = u[6:0];"), "nothing drives bit 7 of t"),
        ("sv", file_with("sv", "assign t = " + "!(" * 5000 + "u" + ")" * 5000 + ";"), "nested too deeply"),
        ("sv", "", "ends early"),
        ("sv", "\ufeff" + file_with("sv", "assign t = u;"), "byte order mark"),
        ("vhdl", file_with("vhdl", "t <= u;") + "architecture b of forest is begin end;", "one architecture"),
        ("vhdl", file_with("vhdl", "t <= u;") + "configuration c of forest is", "one architecture"),
        ("vhdl", "library ieee;\nuse ieee.std_logic_signed.all;", "line 2.*numeric_std"),
        ("vhdl", VHDL.format("", '\nwith u select t <= u when x"00", k when others;'), "loses the `others`"),
    ],
    ids=range(9),
)
def test_other_files_are_refused(target, text, reason):
    assert re.search(reason, refusal(target, text))


@pytest.mark.parametrize(
    ("target", "text"),
    [
        ("sv", "always_comb begin k = u[0]; if (k) t = u; else if (u > 3) t = 0; else t = f(u, 1); end"),
        ("sv", "assign t = f(u, {{4{u[3]}}, u[3:0]});"),
        ("sv", "localparam [7:0] C = '0; localparam logic B = 1'b1; assign t = B ? u : C;"),
        ("sv", "assign t = (u[0] ? 1 : 0) + (u[1] ? 1 : 0) + ($signed(u) < -5);"),
        ("sv", "assign t[7:4] = u[3:0]; assign t[0 +: 4] = '0; // Geprüft: Müller, 2 °C; don't wait"),
        (
            "vhdl",
            'T <= U when SIGNED(U) <= TO_SIGNED(-128, 8) else u + 1 when u > 255 else x"0F"; -- after all',
        ),
        ("vhdl", "k <= not u; process (all) begin t <= u; if u < k then t <= k; end if; end process;"),
    ],
)
def test_other_spellings_are_admitted(target, text):
    assert admit(file_with(target, text).replace("\n", "\r\n"), LANGUAGES[target]) is None


@pytest.mark.parametrize("target", HARDWARE)
def test_a_core_with_a_sampling_time_is_admitted(target):
    text = emitted(FORESTS["vote"].replace(sampling_time=0.01), target)
    assert "SAMPLING_TIME_NS" in text
    admit(text, LANGUAGES[target])
