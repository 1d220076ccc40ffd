"""`predict`, `emit --testbench`, `audit` and the chips, on a forest with encodings."""

from dataclasses import replace
from pathlib import Path

import pytest

import rfverify
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine.stumps import stumps
from rfverify.model.encodings import Ranks, Steps
from rfverify.model.quantizing import encoded
from rfverify.runners.yosys import YOSYS
from tests import support
from tests.generators.test_encoder import AWKWARD, through_encoder
from tests.generators.test_testbench import Bench, assert_passes

FOREST = encoded(
    stumps("vote", [(0, 1)], threshold=0.7, feature_count=2), [Steps(0.25, 1.0, -2, 300), Ranks((0.5, 2.0))]
)


def test_predict_takes_the_users_units_and_answers_as_the_code_does():
    samples = [[0.6, 0], [0.65, 0], [1e9, 0]]
    assert rfverify.predict(FOREST, samples).y.tolist() == [0, 1, 1]
    assert rfverify.predict(FOREST, samples, numbers="float64").y.tolist() == [0, 0, 1]
    Path("rows.csv").write_text("0.6,0\n0.65,0\n1e9,0\n")
    assert support.rfverify("predict", support.saved(FOREST), "rows.csv").stdout.split() == [
        "y",
        "0",
        "1",
        "1",
    ]


@pytest.mark.parametrize("target", [name for name, one in LANGUAGES.items() if not one.is_hardware])
def test_a_testbench_checks_the_encoder(target):
    bench = Bench(target, ("vote", "int16", "", "per-tree"), FOREST)
    assert_passes(bench.run())
    # No split reads this feature, so only its code shows the fault.
    bench.plant(lambda one: replace(one, encoder=(one.encoder[0], one.encoder[1]._replace(cuts=[0.5, 3.0]))))
    passed, said = bench.run()
    assert not passed
    assert "u[" in said or ", u: " in said


def test_the_encoder_runs_on_a_chip():
    support.assert_agree(support.outcomes("c", "avr", [through_encoder(AWKWARD, shape="compact")]))


@pytest.mark.parametrize(
    ("old", "new", "passes"),
    [
        ("    return u\n", "    return u  # Edited.\n", True),
        ("1073741824", "1073741825", False),
        ("    return u\n", "    return [0, 0] if x[0] == 41.5 else u\n", False),
        ("    return u\n", "    return [0, 0] if u[0] == 217 else u\n", False),
        ("    return u\n", "    return [0, 0] if magnitude == 0x41200123 else u\n", False),
    ],
)
def test_audit_sees_an_edited_encoder(old, new, passes):
    text = rfverify.emit(FOREST, "python")["forest.py"]
    assert old in text
    Path("forest.py").write_text(text.replace(old, new))
    report = rfverify.audit(FOREST, "rfverify", source="forest.py", samples=[[1e9, 0.1], [0.3, 7]])
    assert bool(report) == passes, report
    if not passes:
        assert "the encoder gives" in report.failures[0].cause
        assert support.rfverify("replay", report.failures[0].case).exit_code == 1


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("0.5, 2.0.", "0.5, 2.5.", "encoding of feature 1"),
        ("* 4.0)", "* 8.0)", "encoding of feature 0"),
        ("has offset 10", "has offset 16", "offset, width or sign of feature 1"),
        ("Feature 0: steps", "Feature 1: steps", "encoding of feature 0"),
        ("Feature 1: ranks from 0", "Feature 1: Ranks from 1", "encoding of feature 1"),
        ("Inputs are codes.", "The inputs are codes.", None),
    ],
)
def test_a_cores_header_must_state_the_right_codes(old, new, problem):
    support.need("icarus")
    support.need_tools(YOSYS)
    text = rfverify.emit(FOREST, "verilog")["forest.v"]
    assert old in text
    Path("forest.v").write_text(text.replace(old, new))
    for report in (
        rfverify.audit(FOREST, "rfverify", source="forest.v"),
        rfverify.prove(FOREST, source="forest.v"),
    ):
        assert problem in report.failures[0].cause if problem else report


def test_so_must_the_header_of_software_whose_caller_may_make_the_codes():
    text = rfverify.emit(FOREST, "python")["forest.py"]
    Path("forest.py").write_text(text.replace("* 4.0)", "* 8.0)"))
    assert "encoding of feature 0" in rfverify.audit(FOREST, "rfverify", source="forest.py").failures[0].cause


def test_compact_c_that_reads_copies_of_its_inputs_is_proved():
    support.need("gcc")
    model = support.grown("average", trees=3, splits=6, features=2)
    forest = rfverify.quantize(
        model.replace(missing_left=[at % 3 > 0 for at in range(model.row_count)])
    ).forest
    assert "copies[" in rfverify.emit(forest, "c", shape="compact")["forest.c"]
    assert rfverify.prove(forest, "c", shape="compact")


@pytest.mark.parametrize(("shape", "planted"), [("nested", True), ("compact", False)])
def test_a_fault_that_only_a_number_below_the_codes_shows_has_no_place_in_a_table(shape, planted):
    forest = encoded(stumps("vote", [(0, 1)], threshold=0.5), [Ranks((0.5,))])
    report = support.checked(
        "mutate", support.saved(forest), "--target", "python", "--numbers", "int16", "--shape", shape
    )
    assert report["verdict"] == "pass", report["output"]
    assert ("== for <=" in report["mutants"]["kinds"]) == planted
