"""`prove` for compiled code, as users call it. Where a test needs a prover that errs, it puts one in."""

import json
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

import rfverify as api
from rfverify.front.reports import progress
from rfverify.harness.proof import campaign
from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.software.claims import Differs, Proved
from rfverify.harness.report import Report
from rfverify.harness.settings import Settings
from rfverify.model.encodings import Ranks
from rfverify.model.numbers import FLOAT64
from rfverify.model.quantizing import encoded
from tests.support import checked, grown, need, rfverify, saved

AVERAGE, VOTE = grown("average", trees=2, splits=3), grown("vote", trees=3, splits=3)
OPENING = "forest_predict(const {} u[])\n{{"


def prover(monkeypatch, outcome):
    def prove_entries(image, forest, numbers, entries, deadline, **options):
        if outcome:
            raise outcome
        return Proved(tuple(entry.symbol for entry in entries), (), (), 1, 0)

    monkeypatch.setattr("rfverify.harness.proof.software.examining.prove_entries", prove_entries)


def edited(old, new, *, forest=AVERAGE, file="forest.c", **options):
    need("gcc")
    api.emit(forest, "c", "ship", **options)
    text = (path := Path("ship", file)).read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
    return saved(forest), "--source", "ship/forest.c"


def with_first_line(line, kind="double", **options):
    return edited(OPENING.format(kind), f"{OPENING.format(kind)} {line}", **options)


def compiled(*command, forest=VOTE, **options):
    api.emit(forest, "c", "ship", **options)
    subprocess.run([*command, "ship/forest.c", "-O2", "-o", "code"], check=True)
    return saved(forest), "--binary", "code"


def only_failure(report):
    assert (report["exit_code"], len(report["failures"])) == (1, 1), report["output"]
    return report["failures"][0]


@pytest.mark.parametrize(
    ("runner", "options"),
    [
        ("gcc", ["--cflags=-O2 -flto"]),
        ("g++", ["--cxxflags=-O2", "--numbers", "float32"]),
        ("rustc", ["--rustflags=-O"]),
        ("clang-cortex-m0", ["--numbers", "int16"]),
    ],
)
def test_emitted_code_is_proved(runner, options):
    need(runner)
    report = checked("prove", saved(VOTE), "--runner", runner, *options)
    ((_, proof),) = report["proof"].items()
    assert (report["exit_code"], proof["status"]) == (0, "proved"), report["output"]
    assert proof["constants"] == ["FEATURE_COUNT", "CLASS_COUNT"]
    assert "PASS: forest_predict, forest_scores proved for all 2^" in report["output"]


def test_an_edit_that_waits_for_one_value_is_refuted_and_replayed():
    report = checked("prove", *with_first_line("if (u[1] == 50000.0) return 1.0;"))
    failure = only_failure(report)
    assert (report["proof"]["c-gcc"]["status"], failure["sample"][1]) == ("refuted", "50000.0")
    assert only_failure(checked("replay", failure["case"]))["differences"] == failure["differences"]


@pytest.mark.parametrize(
    ("numbers", "kind", "test", "bits", "shown"),
    [
        (
            "float32",
            "float",
            "((const union { float f; int i; }){u[1]}).i == 0x7f812345",
            0x7F812345,
            "nan (0x7f812345)",
        ),
        ("int16", "int16_t", "u[1] == -12345", 2**16 - 12345, "-12345.0"),
    ],
)
def test_a_counterexample_keeps_its_bits(numbers, kind, test, bits, shown, monkeypatch):
    prover(monkeypatch, Differs("another leaf", [[0, 0, 0], [0, bits, 0]], tree=1, node=8))
    failure = only_failure(
        checked("prove", *with_first_line(f"if ({test}) return 1;", kind, numbers=numbers))
    )
    assert (failure["cause"], failure["sample"][1]) == ("refuted: tree 1, node 8: another leaf", shown)
    assert f"if feature {AVERAGE.feature_index[8]} <= " in failure["log"]
    assert only_failure(checked("replay", failure["case"]))["sample"] == failure["sample"]


def test_a_suspect_on_which_the_code_is_right_refutes_nothing(monkeypatch):
    need("gcc")
    prover(monkeypatch, Differs("another leaf", [[0, 0, 0]]))
    report = checked("prove", saved(AVERAGE), "--target", "c")
    assert only_failure(report)["cause"].startswith("not proved: another leaf")
    assert not Path("rfverify-out").exists()


@pytest.mark.parametrize("outcome", [None, NotProved("too hard")], ids=["proved", "not proved"])
def test_the_witnesses_refute_whatever_the_prover_says(outcome, monkeypatch):
    prover(monkeypatch, outcome)
    failure = only_failure(
        checked("prove", *with_first_line("static int calls; if (++calls == 3) return 1.0;"))
    )
    assert (failure["cause"].partition(":")[0], failure["samples"]) == ("refuted", 3)
    assert checked("replay", failure["case"])["exit_code"] == 1


def test_a_wrong_constant_is_refuted(monkeypatch):
    prover(monkeypatch, None)
    report = checked("prove", *edited("FEATURE_COUNT 3", "FEATURE_COUNT 4", file="forest.h"))
    assert only_failure(report)["cause"] == "refuted: the exported FEATURE_COUNT is 4, and the model's is 3"


def test_a_link_and_an_encoder_are_said_to_be_left_out():
    need("gcc")
    report = api.prove(grown("sum", trees=3, splits=1), "c")
    assert "forest_scores and part of forest_probabilities proved" in report.conclusion, report
    coded = encoded(AVERAGE, [Ranks((0.5,))] * 3)
    assert "the encoder" in api.prove(coded, "c").sections["proof"]["c-gcc"]["left_out"][-1]
    opening = "forest_encode(const float x[], uint8_t u[])\n{"
    arguments = edited(opening, f"{opening} if (x[0] == 0.5f) return;", forest=coded, numbers="uint8")
    assert "the encoder gives" in only_failure(checked("prove", *arguments))["cause"]


def test_an_entry_point_that_is_missing_or_stripped_is_not_proved():
    arguments = edited("double forest_predict", "double other")
    assert "lacks the entry point forest_predict" in only_failure(checked("prove", *arguments))["cause"]
    stripped = checked("prove", "model.json", "--target", "c", "--cflags=-s")
    assert "strips symbols" in only_failure(stripped)["cause"]


def test_a_header_of_another_format_is_refused():
    result = rfverify("prove", *edited("Numbers: float64", "Numbers: float32", file="forest.h"))
    assert (result.exit_code, "forest.h states float32, and not float64" in result.output) == (2, True)


def test_every_report_says_what_a_binary_leaves_out():
    need("gcc")
    Path("exports").write_text("{ global: forest_predict; local: *; };")
    arguments = compiled("gcc", "-shared", "-fPIC", "-s", "-Wl,--version-script=exports")
    report = checked("prove", *arguments, "--no-missing", "--html", "page.html", "--junit", "junit.xml")
    assert "PASS: forest_predict proved for all inputs without NaN" in report["output"], report["output"]
    junit = ElementTree.parse("junit.xml").findtext("testsuite/system-out")
    for text in report["output"], json.dumps(report["proof"]), Path("page.html").read_text(), junit:
        assert "forest_scores, which is not in the file" in text
        assert "No input is NaN" in text


@pytest.mark.parametrize(
    ("runner", "command", "numbers"),
    [
        ("gcc", "gcc -c", "float64"),
        ("gcc", "gcc -nostdlib -static -fstack-protector-all -Wl,-e0,--defsym=__stack_chk_fail=0", "float32"),
        ("gcc-aarch64", "aarch64-linux-gnu-gcc -shared -fPIC", "float64"),
        ("cortex-m0", "arm-none-eabi-gcc -mcpu=cortex-m0 -c", "float64"),
        ("cortex-m4f", "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard -nostartfiles -Wl,-e0", "float32"),
        ("rv32imc", "riscv64-unknown-elf-gcc -march=rv32imc -mabi=ilp32 -ffreestanding -c", "float32"),
    ],
)
def test_a_binary_is_run_on_its_own_processor(runner, command, numbers, monkeypatch):
    need(runner)
    prover(monkeypatch, None)
    model, *arguments = *compiled(*command.split(), forest=AVERAGE, numbers=numbers), "--numbers", numbers
    report = checked("prove", model, *arguments)
    assert report["exit_code"] == 0, report["output"]
    threshold = AVERAGE.threshold.copy()
    threshold[7] += 1
    failure = only_failure(checked("prove", saved(AVERAGE.replace(threshold=threshold)), *arguments))
    assert failure["cause"].startswith("refuted: tree 1, node 7")
    Path("code").unlink()
    assert only_failure(checked("replay", failure["case"]))["differences"] == failure["differences"]


def test_a_binary_is_audited_and_its_functions_can_be_named():
    need("gcc")
    model, *arguments = *compiled("gcc", "-c", "-Dforest_scores=votes", numbers="int16"), "--numbers", "int16"
    named = "--function", "forest_predict,scores=votes"
    report = checked("audit", model, *arguments, *named)
    assert (report["exit_code"], report["audit"]["shows_scores"]) == (0, True), report["output"]
    assert "Not called: forest_scores" in checked("audit", model, *arguments)["output"]
    wrong = checked("audit", saved(grown("vote", trees=3, splits=3, seed=1)), *arguments, *named)
    assert checked("replay", wrong["failures"][0]["case"])["audit"]["shows_scores"]
    assert wrong["exit_code"] == 1


@pytest.mark.parametrize(
    ("flags", "forest", "complaint"),
    [
        ("-c", AVERAGE, "has forest_scores, which this model's code in float64 does not"),
        ("-c -Dforest_predict=my_predict -Dforest_scores=votes", VOTE, "it has my_predict; name yours"),
        ("-nostdlib -static -s -Wl,-e0", VOTE, "before it was stripped"),
        ("-c -flto", VOTE, "give the linked file"),
        ("-c -m32 -ffreestanding -msse2 -mfpmath=sse", VOTE, "proofs cover x86-64"),
        ("-S", VOTE, "not a readable ELF file"),
    ],
)
def test_a_binary_that_cannot_be_proved_is_refused(flags, forest, complaint):
    need("gcc")
    _, *arguments = compiled("gcc", *flags.split())
    result = rfverify("prove", saved(forest), *arguments)
    assert (result.exit_code, complaint in result.output) == (2, True), result.output


def test_another_tools_code_is_proved_without_nan_and_refuted_with_it():
    need("gcc")
    stump = grown("average", splits=1, features=1).replace(missing_left=[True] * 3)
    limit, (_, left, right) = float(stump.threshold[0]), stump.leaf_value.tolist()
    Path("model.c").write_text(
        f"double score(double * input) {{ return input[0] <= {limit} ? {left} : {right}; }}"
    )
    assert api.prove(stump, generator="m2cgen", source="model.c", missing=False)
    failure = only_failure(checked("prove", saved(stump), "--generator", "m2cgen", "--source", "model.c"))
    assert failure["sample"][0].startswith("nan")
    assert checked("replay", failure["case"])["exit_code"] == 1


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        *((["--runner", runner], "proofs cover") for runner in ("avr", "gcc-s390x", "g++-i686", "gcc-armhf")),
        (["--runner", "gcc-riscv64"], "builds for RV64"),
        (["--runner", "javac"], "no program of machine code"),
        (["--target", "c,vhdl"], "separate commands"),
        (["--target", "c", "--area"], "--area is for hardware"),
        (["--cflags=-O2"], "are for --target c"),
        (["--function", "f"], "of a --binary"),
        (["--generator", "onnx"], "not onnx's code"),
        (["--binary", "absent.so"], "absent.so"),
    ],
)
def test_bad_input_gets_one_line(arguments, complaint):
    result = rfverify("prove", saved(VOTE), *arguments)
    assert (result.exit_code, len(result.output.splitlines())) == (2, 1), result.output
    assert complaint in result.output


def test_a_log_hears_of_a_long_step(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0.01)
    with progress.progress_display("vhdl: placing [red]"):
        said, end = "", time.monotonic() + 20
        while "\n" not in said and time.monotonic() < end:
            said += capsys.readouterr().err
            time.sleep(0.01)
    assert said.splitlines()[0].endswith("] vhdl: placing [red]")


def test_a_campaign_counts_by_reason_and_needs_nineteen_in_twenty(monkeypatch):
    need("gcc")
    prover(monkeypatch, NotProved("the jump at 0x1f0 in forest_tree_2 has 3 targets"))
    report = campaign.prove_all(Settings(runners=["gcc"]), [campaign.trial_of(VOTE, FLOAT64, 1)])
    counts = report.sections["proofs"]
    assert (counts, report.failures) == ({"gcc": {"the jump at # has # targets": 1}}, [])
    for proved, failures in ((18, 1), (19, 0)):
        whole = Report(
            "nightly", sections={"proofs": campaign.added_up([counts, {"gcc": {"proved": proved}}])}
        )
        campaign.judge_shares(whole)
        assert len(whole.failures) == failures
