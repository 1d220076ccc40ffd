"""Code that gives the user's samples other answers than their model does not pass."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import xgboost as xgb
from sklearn import datasets
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rfverify
from rfverify.harness.engine.stumps import stumps
from tests.support import checked, fitted, need, saved
from tests.support import rfverify as command

VOTE = stumps("vote", [(0, 1)], threshold=0.1)
"""In q16.16, 0.1 rounds up and goes right."""


def in_icarus(model, samples, **options):
    need("icarus")
    return rfverify.verify(model, "verilog", runners="icarus", samples=samples, **options)


def advised(message):
    return re.search(r"Use --numbers ([\w.-]*\w)", message)[1]


@cache
def on_a_grid():
    rows = np.random.default_rng(0).uniform(0, 2, (3000, 4)).round(1)
    return rows, (rows[:, 0] >= 0.7).astype(int) + ((rows[:, 1] >= 1.2) & (rows[:, 2] >= 0.3))


@pytest.mark.parametrize("steps", [[], [StandardScaler()]], ids=["alone", "scaled"])
@pytest.mark.parametrize("method", ["hist", "exact"])
def test_readings_on_xgboosts_thresholds_keep_their_class(steps, method):
    rows, truth = on_a_grid()
    model = make_pipeline(*steps, xgb.XGBClassifier(n_estimators=5, max_depth=3, tree_method=method))
    forest = rfverify.load(model.fit(rows, truth))
    for numbers in ("q12.8", "q16.16", "q12.20"):
        assert (rfverify.predict(forest, rows, numbers=numbers).y == model.predict(rows)).all()


def test_a_named_target_fails_and_the_advice_mends_it():
    need("icarus")
    Path("rows.csv").write_text("x\n0\n0.1\n0.5\n")
    arguments = "verify", saved(VOTE), "--target", "verilog", "--runner", "icarus", "--samples", "rows.csv"
    report = checked(*arguments)
    ((result,), (failure,)) = report["results"], report["failures"]
    assert (report["exit_code"], result["status"], result["changed"], result["near_ties"]) == (
        1,
        "fail",
        1,
        0,
    )
    assert "Sample 2 (0.1) gets class 1 from the code and class 0 from the model" in failure["cause"]
    assert "PASS" not in report["output"]
    assert checked(*arguments, "--numbers", advised(failure["cause"]))["verdict"] == "pass"


def test_samples_that_the_format_cannot_carry_are_changed():
    report = in_icarus(VOTE, [[0.1], [np.nan], [1e9], [0.5]])
    assert (report.exit_code, report.results[0].changed, report.results[0].left_out) == (1, 3, 2)
    assert "Hardware has no NaN" in report.failures[0].cause
    assert report.to_json()["costs"] == [
        {
            "numbers": "q16.16",
            "samples": 2,
            "left_out": 2,
            "largest_error": 1.0,
            "classes_changed": 1,
            "against": "model",
            "hard_vote": False,
            "changed": 3,
            "near_ties": 0,
        }
    ]
    too_large = in_icarus(VOTE, [[1e6], [0.5]]).failures[0].cause
    assert "Sample 1 has 1000000.0 in feature 0, which q16.16 cannot carry" in too_large
    assert in_icarus(VOTE, [[1e6], [0.5]], numbers=advised(too_large))


def test_a_target_that_merely_is_installed_is_refused(monkeypatch):
    need("icarus")
    from rfverify.runners import registry

    kept = [runner for runner in registry._BUILT_IN if runner.name in ("python", "icarus")]
    monkeypatch.setattr(registry, "_BUILT_IN", kept)
    report = rfverify.verify(VOTE, samples=[[np.nan], [0.5]])
    statuses = {result.target: result.status for result in report.results}
    assert (report.verdict, statuses) == ("pass", {"python": "pass", "verilog": "refused", "sv": "refused"})
    assert "Refused by verilog, sv: q16.16 changes 1 of your 2 samples" in str(report)
    # A format that was named is what the user asks about.
    assert rfverify.verify(VOTE, numbers="q16.16", samples=[[np.nan], [0.5]]).exit_code == 1
    assert rfverify.verify(stumps("average", [(1e-6, 3e-6)]), numbers="q16.16").exit_code == 2


@pytest.mark.parametrize(
    ("allowed", "passes"), [(0, False), (1, False), (2, True), ("2", True), ("19.9%", False), ("20%", True)]
)
def test_max_changed_is_a_count_or_a_share(allowed, passes):
    rows = [[0.1]] * 2 + [[1.0]] * 8  # float32 rounds 0.1 up too.
    report = rfverify.verify(VOTE, "python", numbers="float32", samples=rows, max_changed=allowed)
    assert bool(report) == passes
    assert str(report).endswith("2 of your samples changed, which --max-changed accepts.") == passes


@pytest.mark.parametrize("allowed", [-1, 0.01, "101%", "few", "", True, "1e2"])
def test_any_other_max_changed_is_refused(allowed):
    with pytest.raises(rfverify.InputError, match="a count such as 3 or a share"):
        rfverify.verify(VOTE, "python", max_changed=allowed)


def test_a_hard_vote_is_a_cost():
    model, rows = fitted("digits", trees=3, depth=3)
    report = rfverify.verify(model, "python", mode="vote", samples=rows)
    changed = np.count_nonzero(rfverify.predict(model, rows, mode="vote").y != model.predict(rows))
    assert (report.exit_code, report.results[0].changed) == (1, changed)
    assert "Use --numbers float64 without --mode vote, which changes none" in report.failures[0].cause
    assert rfverify.verify(model, "python", mode="vote", samples=rows, max_changed=changed)


@pytest.mark.parametrize(("numbers", "near_ties"), [("int16", 1), ("int16-leaf15", 0)])
def test_a_near_tie_needs_leaves_of_16_bits(numbers, near_ties):
    forest = stumps("soft_vote", [(0.5 + 1e-7, 1)])
    (result,) = rfverify.verify(forest, "python", numbers=numbers, samples=[[0], [1]]).results
    assert (result.near_ties, result.changed, result.status == "pass") == (
        near_ties,
        1 - near_ties,
        near_ties,
    )


def test_another_branch_is_no_near_tie_even_from_tied_scores():
    forest = stumps("soft_vote", [(0.5, 0.6)], threshold=0.1)
    (result,) = rfverify.verify(forest, "python", numbers="float32", samples=[[0.1]]).results
    assert (result.near_ties, result.changed) == (0, 1)


def test_a_regressor_may_move_only_by_the_rounding_of_its_leaves():
    forest = stumps("average", [(0.3, 0.31), (0.7, 0.2)], threshold=0.1)
    report = rfverify.verify(forest, "python", numbers="float32", samples=[[0.0], [0.2]])
    assert report and report.costs[0].largest_error > 0
    assert not rfverify.verify(forest, "python", numbers="float32", samples=[[0.1]])


def test_leaves_that_vanish_are_no_rounding():
    forest = stumps("average", [(1e-6, 3e-6)])
    assert in_icarus(forest, [[0.0], [1.0]]).results[0].changed == 2
    with pytest.raises(rfverify.CannotHold, match="differences between the leaves") as refusal:
        rfverify.emit(forest, "vhdl")
    assert in_icarus(forest, [[0.0], [1.0]], numbers=advised(str(refusal.value)))


def test_a_sum_that_overflows_float32_is_changed():
    assert not rfverify.verify(stumps("average", [(3e38, 0)] * 2), "python", numbers="float32", samples=[[0]])


def test_emit_judges_by_the_samples_too():
    Path("rows.csv").write_text("x\n0\n0.1\n")
    arguments = "emit", saved(VOTE), "--target", "sv", "--samples", "rows.csv"
    assert (command(*arguments).exit_code, Path("forest.sv").exists()) == (2, False)
    accepted = command(*arguments, "--max-changed", "1")
    assert (accepted.exit_code, Path("forest.sv").exists()) == (0, True)
    assert "1 of your samples changed in q16.16" in accepted.output


def fractions(scale=0.2):
    rows = np.random.default_rng(0).normal(0, scale, (1000, 3))
    return rows, rows[:, 0] + rows[:, 1] / 2 > scale / 2


def whole_numbers():
    rows = np.random.default_rng(0).integers(0, 40, (500, 3)).astype(float)
    return rows, rows[:, 0] + rows[:, 1] / 2 > 30


STUMPS = {
    "xgboost": lambda: xgb.XGBClassifier(n_estimators=6, max_depth=1),
    "forest": lambda: RandomForestClassifier(8, max_depth=1, random_state=0),
    "scaled": lambda: make_pipeline(StandardScaler(), xgb.XGBClassifier(n_estimators=6, max_depth=1)),
}


@pytest.mark.parametrize("kind", STUMPS)
@pytest.mark.parametrize("numbers", ["int16", "q16.0"])
def test_stumps_on_fractions_are_refused_whole_numbers(kind, numbers):
    model = STUMPS[kind]().fit(*fractions())
    with pytest.raises(rfverify.CannotHold, match="fitted on fractions"):
        rfverify.emit(model, "sv", numbers=numbers)
    assert rfverify.emit(model, "sv", numbers=numbers, max_changed="100%")


def test_fractional_samples_confirm_that():
    rows, truth = fractions()
    model = STUMPS["xgboost"]().fit(rows, truth)
    (result,) = rfverify.verify(model, "python", numbers="int16", samples=rows).results
    assert (result.status, advised(result.note)) == ("refused", "float32")


@pytest.mark.parametrize("kind", [*STUMPS, "random", "exact"])
def test_models_of_whole_numbers_are_not(kind):
    others = {
        "random": lambda: ExtraTreesClassifier(5, max_depth=3, random_state=0),
        "exact": lambda: xgb.XGBClassifier(n_estimators=6, max_depth=2, tree_method="exact"),
    }
    assert rfverify.emit((STUMPS | others)[kind]().fit(*whole_numbers()), "c", numbers="int16")


def test_an_imputed_mean_is_no_sign_of_fractions():
    rows = np.random.default_rng(0).choice([0, 1, 1, np.nan], (200, 2))
    model = make_pipeline(SimpleImputer(), RandomForestClassifier(5, max_depth=2, random_state=0))
    assert rfverify.emit(model.fit(rows, np.isnan(rows[:, 0]) | (rows[:, 1] == 0)), "c", numbers="int8")
    two_levels = np.array([[0.1], [0.3]] * 20)
    for data in fractions(), (two_levels, two_levels[:, 0] > 0.2):
        with pytest.raises(rfverify.CannotHold, match="fitted on fractions"):
            rfverify.emit(model.fit(*data), "c", numbers="int8")


def test_the_breast_cancer_forest_is_too_fine_for_q14_0_and_not_for_the_default():
    model, _ = fitted("breast_cancer")
    for form in (model, saved(rfverify.load(model))):
        with pytest.raises(rfverify.CannotHold, match=r"q14\.0 is too coarse") as refusal:
            rfverify.emit(form, "sv", numbers="q14.0")
        assert advised(str(refusal.value)) == "q14.16"
        assert rfverify.emit(form, "sv") and rfverify.emit(form, "sv", numbers="q14.10")


def test_a_feature_in_millionths_is_too_fine_for_the_default():
    model = STUMPS["forest"]().fit(*fractions(scale=4e-6))
    with pytest.raises(rfverify.CannotHold, match="within two of its steps of zero"):
        rfverify.emit(model, "vhdl")


def test_a_few_lost_leaves_are_no_reason_to_refuse():
    rows, truth = datasets.load_diabetes(return_X_y=True)
    rows += 1
    model = RandomForestRegressor(5, random_state=0).fit(rows, truth)
    assert rfverify.emit(model, "sv", numbers="q12.8")
    with pytest.raises(rfverify.CannotHold, match="of the leaves lie between two of its steps"):
        rfverify.emit(model, "sv", numbers="q12.4")


def test_a_category_that_the_format_cannot_tell_is_refused():
    rows = np.random.default_rng(0).choice([0.01, 0.5, 2.0], (60, 1))
    model = make_pipeline(OneHotEncoder(), RandomForestClassifier(3, random_state=0))
    with pytest.raises(rfverify.CannotHold, match=r"it cannot tell 0\.01,"):
        rfverify.emit(model.fit(rows, rows[:, 0] == 0.01), "sv", numbers="q8.4")


def outputs(*columns, **fields):
    """One tree of four leaves, for the inputs 0 to 3."""
    leaves = np.vstack([np.zeros((3, len(columns))), np.transpose(columns)])
    return rfverify.Forest(
        aggregation="sum",
        tree_roots=[0],
        feature_index=[0] * 7,
        threshold=[1.5, 0.5, 2.5, 0, 0, 0, 0],
        left_child=[1, 3, 5, -1, -1, -1, -1],
        right_child=[2, 4, 6, -1, -1, -1, -1],
        **{"leaf_vector": leaves, "output_count": 2} if columns[1:] else {"leaf_value": leaves},
        **fields,
    )


@pytest.mark.parametrize(
    ("forest", "numbers"),
    [
        (outputs([1, 200, 30, 4], [1e-6, 2e-6, 3e-6, 4e-6]), "q16.16"),
        (outputs([1, 2, 3.5, 1e6]), "int16"),
        (outputs([0.1, 0.2, 0.3, 0.4], base_scores=[1e7]), "float32"),
    ],
)
def test_large_values_do_not_hide_that_small_ones_are_lost(forest, numbers):
    target = "sv" if numbers == "q16.16" else "c"
    with pytest.raises(rfverify.CannotHold, match="differences between the leaves"):
        rfverify.emit(forest, target, numbers=numbers)
    with pytest.raises(rfverify.CannotHold, match=r"changes [34]0 of your 40 samples"):
        rfverify.emit(forest, target, numbers=numbers, samples=[0, 1, 2, 3] * 10)


def test_leaves_that_differ_in_their_last_bits_are_not_blurred():
    assert rfverify.emit(outputs([0.1, 0.1 + 2e-17, 0.1 - 2e-17, 0.7]), "sv")


def test_rounding_may_take_only_a_small_part_of_the_answers_range():
    forest, rows = outputs([0, 0.3, 0.6, 0.9]), [0, 1, 2, 3] * 10
    assert rfverify.emit(forest, "sv", numbers="q8.4", samples=rows)
    with pytest.raises(rfverify.CannotHold, match="changes 10 of your 40 samples"):
        rfverify.emit(outputs([0, 0.25, 0.56, 0.875]), "sv", numbers="q8.3", samples=rows)


def test_advice_says_to_leave_out_leaf_bits():
    with pytest.raises(rfverify.CannotHold, match="Use --numbers int16 without --leaf-bits"):
        rfverify.emit(outputs([1, 1.1, 1.2, 1.3]), "c", numbers="int16", leaf_bits=2)


def test_the_python_api_warns_of_its_notes():
    model = STUMPS["scaled"]().fit(*fractions())
    for call in (lambda: rfverify.emit(model, "c", "ship"), lambda: rfverify.save(model, "m.json")):
        with pytest.warns(rfverify.Note, match="takes raw inputs") as caught:
            call()
        assert caught[0].filename == __file__
