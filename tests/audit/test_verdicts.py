"""Verdicts and causes, on programs whose faults are known."""

import json
from pathlib import Path

import numpy as np
import pytest

from rfverify.harness.audit.causes.fitting import Fit
from rfverify.harness.engine.stumps import stumps
from rfverify.oracle.drawing.seeded_draws import drawer
from rfverify.oracle.drawing.strategies import forests
from tests.audit import whole_model
from tests.audit.programs import COMMAND, audited, causes, write_program
from tests.support import checked, fitted, fitted_forest, grown, rfverify, saved


def small(mode, trees=6):
    return grown(mode, trees=trees, splits=5)


def with_cell(forest, name, row, value):
    column = getattr(forest, name).copy()
    column[row] = value
    return forest.replace(**{name: column})


@pytest.mark.parametrize("mode", ["average", "vote", "soft_vote"])  # test_ensembles.py has the rest.
def test_correct_code_is_never_accused(mode):
    draw = drawer(forests(mode))
    for index in range(8):
        report = audited(draw(f"audit/{index}"), class_only=index % 2)
        assert (report["exit_code"], causes(report)) == (0, set()), report["output"]


@pytest.mark.parametrize(
    ("mode", "faults", "kind", "cause"),
    [
        ("average", {"strict": True}, "branch", "less_than"),
        ("vote", {"strict": True, "class_only": True}, "branch", "less_than"),
        ("average", {"digits": ".6g"}, "branch", "rounded_thresholds"),
        ("soft_vote", {"hard": True, "class_only": True}, "branch", "hard_vote"),
        ("vote", {"last": True, "class_only": True}, "branch", "tie_rule"),
        ("vote", {"label": True}, "branch", "label_for_index"),
        ("average", {"state": 1}, "branch", "keeps_state"),
        ("soft_vote", {"nan_left": True}, "missing", "nan_direction"),
        ("average", {"reciprocal": True}, "rounding", "reciprocal"),
        ("average", {"single": True}, "rounding", "float32_sums"),
        ("soft_vote", {"print": ".6f"}, "rounding", "rounded_output"),
    ],
)
def test_a_known_fault_is_named_and_no_other(mode, faults, kind, cause):
    forest = small(mode) if mode == "average" else small(mode).replace(class_labels=[3, 7, 9])
    report = audited(forest, **faults)
    assert (report["exit_code"], causes(report)) == (1, {(kind, cause)})


def test_the_cast_is_named_with_only_a_forest_file():
    trees = [tree.tree_ for tree in fitted("diabetes", 3, 4)[0].estimators_]
    forest = fitted_forest("diabetes", 3, 4)
    code = forest.replace(threshold=np.concatenate([tree.threshold for tree in trees]))
    assert causes(audited(forest, code=code)) == {("branch", "float32_cast_ignored")}


@pytest.mark.parametrize("class_only", [False, True])
def test_one_wrong_split_is_located_and_not_called_a_known_fault(class_only):
    forest = fitted_forest("breast_cancer", 9, mode="vote")
    row = int(forest.left_child[forest.tree_roots[4]])
    code = with_cell(forest, "threshold", row, np.nextafter(forest.threshold[row], -np.inf))
    (finding,) = audited(forest, code=code, class_only=class_only)["audit"]["findings"]
    assert (finding["kind"], finding["cause"], finding["tree"], finding["row"]) == ("branch", None, 4, row)


def test_the_options_accept_rounding_and_nan_only_together():
    def code(*options):
        return audited(small("average"), *options, reciprocal=True, nan_left=False)["exit_code"]

    assert code("--no-missing") == code("--tolerance", "1e-9") == 1
    assert code("--no-missing", "--tolerance", "1e-20") == 1
    assert code("--no-missing", "--tolerance", "1e-9") == 0


def test_no_missing_keeps_the_users_rows_and_is_not_advised_against_them():
    forest = small("vote")
    np.save("own.npy", [[np.nan] * 3, [1.0, 2.0, 3.0], [np.inf, 1e300, 0.0]])
    assert "add --no-missing" in audited(forest, nan_left=False)["output"]
    for options in ([], ["--no-missing"]):
        report = audited(forest, "--samples", "own.npy", *options, nan_left=False)
        counts = report["audit"]["own_samples"], report["audit"]["own_samples_affected"]
        assert (report["exit_code"], counts) == (1, (3, 1))
        assert "add --no-missing" not in report["output"]
        assert "never given NaN" not in report["output"]


@pytest.mark.parametrize("name", ["int8", "uint8", "uint16", "int64", "uint64"])
def test_integer_inputs_reach_both_ends_of_their_type_and_no_further(name):
    # Leaves that would all round to 0, and thresholds that some of these types cannot reach.
    forest = small("average").replace(leaf_value=small("average").leaf_value / 1000)
    write_program(forest)
    report = checked("audit", saved(forest), "--command", f"tee seen.csv | {COMMAND}", "--numbers", name)
    seen, limits = np.loadtxt("seen.csv", delimiter=","), np.iinfo(name)
    assert (report["exit_code"], report["results"][0]["numbers"]) == (0, name)
    assert (seen == np.floor(seen)).all()
    assert (seen.min(), 0 <= limits.max - int(seen.max()) <= limits.max >> 52) == (limits.min, True)
    case = audited(forest, "--numbers", name, code=forest.replace(threshold=forest.threshold + 1))["failures"]
    (again,) = checked("replay", case[0]["case"], "--command", COMMAND)["results"]
    assert (again["status"], again["numbers"]) == ("fail", name)


@pytest.mark.parametrize("arithmetic", [{}, {"single": True}, {"print": ".6f"}])
def test_no_tolerance_accepts_a_wrong_leaf(arithmetic):
    forest = grown("average", trees=3, splits=15)
    row = int(forest.leaves[20])
    code = with_cell(forest, "leaf_value", row, forest.leaf_value[row] + 0.01)
    report = audited(forest, "--tolerance", "1000", code=code, **arithmetic)
    (finding,) = (finding for finding in report["audit"]["findings"] if not finding["accepted"])
    assert (report["exit_code"], finding["kind"], finding["row"]) == (1, "branch", row)


@pytest.mark.parametrize("faults", [{"strict": True}, {"digits": ".3f", "strict": True, "single": True}])
def test_no_tolerance_accepts_wrong_branches(faults):
    report = audited(small("average"), "--tolerance", "1000", **faults)
    assert report["exit_code"] == 1
    assert report["audit"]["kinds"]["rounding"]["largest_error"] < 1e-4


def test_code_gets_only_what_its_type_holds_and_own_samples_are_counted():
    forest = with_cell(grown("average", splits=1, features=1), "threshold", 0, 2.0)
    Path("own.csv").write_text("2.2\n5\n1e6\nnan\n")
    write_program(forest, strict=True)
    options = "--numbers", "q16.0", "--samples", "own.csv"
    report = checked("audit", saved(forest), "--command", f"tee -a seen.csv | {COMMAND}", *options)
    seen = np.loadtxt("seen.csv")
    assert (seen == seen.astype(np.int16)).all()
    assert (report["audit"]["own_samples"], report["audit"]["own_samples_affected"]) == (2, 1)
    assert report["results"][0]["left_out"] == 2


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("true", "got 0"),
        (f"{COMMAND}; exit 4", "status 4"),
        (f"{COMMAND} | sed 1d", "lines of output"),
        (f"{COMMAND}; echo 0,0,0,0", "lines of output"),
        (f"{COMMAND} | sed '9s/,.*//'", "line 9"),
        (f"{COMMAND} | sed '3s/^/class /'", "not numbers"),
        ("sleep 5", "did not finish"),
    ],
)
def test_a_broken_command_is_an_error(command, problem):
    write_program(forest := small("vote"))
    report = checked(
        "audit", saved(forest), "--command", command, "--timeout", 0.3 if "sleep" in command else 60
    )
    assert (report["exit_code"], report["results"][0]["status"]) == (1, "error")
    assert problem in report["failures"][0]["cause"]


def test_nan_for_an_answer_is_not_within_any_tolerance():
    report = checked("audit", saved(small("average")), "--command", "sed s/.*/nan/", "--tolerance", "1e300")
    assert report["results"][0]["mismatches"] == report["results"][0]["samples"]


def test_a_saved_command_runs_only_when_given_again():
    case = audited(small("average"), strict=True)["failures"][0]["case"]
    record = json.loads(Path(case, "case.json").read_text())
    record["audit"]["command"] = "touch ran"
    Path(case, "case.json").write_text(json.dumps(record))
    refusal = rfverify("replay", case)
    assert (refusal.exit_code, Path("ran").exists()) == (2, False)
    assert "--command" in refusal.output
    assert causes(checked("replay", case, "--command", COMMAND)) == {("branch", "less_than")}
    assert "saved_failures" not in checked("run", "--target", "python", "--examples", 1, "--seed", 0)
    write_program(small("average"))
    assert checked("replay", case, "--command", COMMAND)["exit_code"] == 0


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ([], "either"),
        (["--generator", "m2cgen", "--command", "cat"], "either"),
        (["--command", " "], "empty"),
        (["--command", "cat", "--tolerance", "nan"], "finite"),
        (["--command", "cat", "--source", "model.json"], "--source"),
        (["--generator", "rfverify"], "needs --source"),
        (["--generator", "m2cgen"], "only a fitted model"),
        (["--generator", "m2cgen", "--target", "vhdl"], "--target is"),
        (["--generator", "emlearn", "--source", "model.json"], "does not look like"),
    ],
)
def test_bad_usage_gets_one_line(options, problem):
    result = rfverify("audit", saved(small("vote")), *options)
    assert (result.exit_code, len(result.output.splitlines())) == (2, 1)
    assert problem in result.output


@pytest.mark.parametrize(("faults", "exit_code"), [({"single": True}, 0), ({"strict": True}, 1)])
def test_no_fitted_cause_changes_the_verdict(monkeypatch, faults, exit_code):
    def fit_that_explains_all(models):
        wrong = models.evidence.wrong
        return Fit(frozenset(), models.evidence.got, {}, {}, wrong & (exit_code == 0))

    monkeypatch.setattr("rfverify.harness.audit.causes.findings.fit", fit_that_explains_all)
    assert audited(small("average"), "--tolerance", "1000", **faults)["exit_code"] == exit_code


def test_no_tolerance_accepts_faults_that_are_as_small_as_rounding():
    def exit_code(forest, **faults):
        return audited(forest, "--tolerance", "1000", **faults)["exit_code"]

    assert exit_code(stumps("average", [(1.0, 1 + 2**-52)], threshold=0.1), strict=True) == 1
    forest = grown("average", trees=6, splits=15)
    row = int(forest.leaves[18])
    code = with_cell(forest, "leaf_value", row, forest.leaf_value[row] + 3e-4)
    assert (exit_code(forest, single=True), exit_code(forest, code=code, single=True)) == (0, 1)
    assert exit_code(forest, code=forest.replace(leaf_value=forest.leaf_value.round(1))) == 0
    boosted = forest.replace(aggregation="sum", base_scores=[1e-6])
    assert (
        whole_model.audited(boosted, "--tolerance", 1, code=boosted.replace(base_scores=[0]))["exit_code"]
        == 1
    )
    soft = small("soft_vote")
    nearly_hard = np.eye(3)[soft.leaf_probabilities.argmax(axis=1)] * 0.999 + soft.leaf_probabilities / 1000
    assert exit_code(soft.replace(leaf_probabilities=nearly_hard), hard=True) == 1


@pytest.mark.parametrize(("base", "in_code", "exit_code"), [(1e-6, 0, 1), (1e-7, 0, 1), (1e-7, 1e-7, 0)])
def test_no_tolerance_accepts_a_lost_base_score_within_the_last_places_of_float32(base, in_code, exit_code):
    forest = grown("average", trees=4, splits=7)
    leaves = (forest.leaf_value / np.abs(forest.leaf_value).max()).astype(np.float32)
    forest = forest.replace(aggregation="sum", sum_type="float32", leaf_value=leaves, base_scores=[base])
    code = forest.replace(base_scores=[in_code])
    assert whole_model.audited(forest, "--tolerance", 1e-3, code=code)["exit_code"] == exit_code


@pytest.mark.parametrize("shown", ["[y[0] * 25 / 24]", "[y[0] + 0.5]"])
def test_no_tolerance_accepts_another_divisor_or_an_added_constant(shown):
    assert whole_model.audited(small("average"), "--tolerance", 1e4, shown=shown)["exit_code"] == 1
