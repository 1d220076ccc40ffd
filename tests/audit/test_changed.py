"""Code without a fault does not pass if its format changes the user's answers."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xgboost
from scipy.sparse import csr_matrix
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rfverify as api
from rfverify.harness.audit.check import audit
from rfverify.harness.audit.subjects import find_subject
from rfverify.harness.engine.stumps import stumps
from rfverify.harness.settings import Settings
from rfverify.importers.loading import load_model
from rfverify.oracle.reference import evaluate
from rfverify.samples.loading import load_samples
from tests.audit import programs
from tests.audit.whole_model import COMMAND
from tests.support import checked, fitted, saved

# Sums in q8.8, with the threshold 0.7 as some number of steps.
BOARD = """
import sys
for line in sys.stdin:
    print((77 if float(line.split(",")[0]) * 256 <= {steps} else 333) / 256)
"""


def samples(*values):
    np.save("own.npy", np.array(values)[:, None])
    return "--samples", "own.npy"


@pytest.mark.parametrize("options", [[], ["--tolerance", "1"]])
@pytest.mark.parametrize(("mode", "leaves"), [("vote", (0, 1)), ("average", (1.0, 1.5))])
def test_a_sample_that_float32_moves_across_a_threshold_fails(mode, leaves, options):
    forest = stumps(mode, [leaves], threshold=0.1)
    options = [*options, "--numbers", "float32"]
    assert programs.audited(forest, *options, *samples(0.05, 0.2))["exit_code"] == 0
    report = programs.audited(forest, *options, *samples(0.05, 0.1, 0.2))
    assert (report["exit_code"], report["results"][0]["changed"]) == (1, 1)
    assert "Sample 2 (0.1) gets" in report["failures"][0]["cause"]
    report = programs.audited(forest, *options, "--samples", "own.npy", "--max-changed", 1)
    assert (report["exit_code"], "1 of your samples changed" in report["output"]) == (0, True)


def test_a_sample_that_the_type_cannot_carry_fails():
    report = programs.audited(stumps("vote", [(0, 1)], threshold=2.5), "--numbers", "int8", *samples(1, 300))
    assert (report["exit_code"], "Sample 2 has 300.0 in feature 0, which int8" in report["output"]) == (
        1,
        True,
    )


def test_our_own_hard_vote_is_held_to_the_soft_model():
    estimator, rows = fitted("digits", 4, 5)
    api.emit(estimator, "python", ".", mode="vote")
    report = api.audit(estimator, "rfverify", source="forest.py", mode="vote", samples=rows)
    changed = (api.predict(estimator, rows, mode="vote").y != estimator.predict(rows)).sum()
    assert (report.verdict, report.results[0].mismatches, report.results[0].changed) == ("fail", 0, changed)


@pytest.mark.parametrize(
    ("steps", "alone", "on_reading"), [(178, 0, 0), (179, 0, 1), (177, 1, 1), (180, 1, 1)]
)
def test_fixed_point_may_round_a_threshold_on_a_reading_either_way(steps, alone, on_reading):
    """0.7 is 179.2 steps, and arrives as 179. Rounded down, the threshold sends it left, unlike the model."""
    forest = stumps("average", [(0.3, 1.3)], threshold=np.nextafter(0.7, 0)).replace(feature_readings=[[0.7]])
    Path("board.py").write_text(BOARD.format(steps=steps))
    arguments = "audit", saved(forest), "--command", COMMAND, "--numbers", "q8.8"
    assert checked(*arguments)["exit_code"] == alone
    assert checked(*arguments, *samples(0.6, 0.7))["exit_code"] == on_reading


def test_a_pipelines_last_step_is_held_to_the_threshold_around_the_pipeline():
    rows, truth = load_breast_cancer(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(3, random_state=0, max_leaf_nodes=4))
    model = FixedThresholdClassifier(pipeline, threshold=0.9).fit(rows, truth)
    subject = find_subject(load_model(model), Settings(), "m2cgen", None, rows)
    assert (evaluate(subject.model.forest, subject.samples).y == model.predict(rows)).all()
    assert (model.estimator_.predict(rows) != model.predict(rows)).any()


def test_samples_that_the_model_reads_otherwise_are_refused():
    """To XGBoost a sparse matrix's zeros are missing, and to this code they are numbers."""
    rows = np.random.default_rng(0).integers(-2, 3, (200, 2)).astype(float)
    model = xgboost.XGBClassifier(n_estimators=2, max_depth=2, n_jobs=1).fit(rows, rows[:, 0] >= 1)
    assert (model.predict(csr_matrix(rows)) != model.predict(rows)).any()
    api.emit(model, "python", ".")
    assert api.audit(model, "rfverify", source="forest.py", samples=rows)
    with pytest.raises(api.InputError, match="--missing-value 0"):
        api.audit(model, "rfverify", source="forest.py", samples=csr_matrix(rows))


@pytest.mark.parametrize("has_samples", [False, True])
def test_code_that_equals_a_wrong_import_fails(has_samples):
    estimator, rows = fitted("diabetes", 2, 2)
    model = load_model(estimator)
    model = replace(model, forest=model.forest.replace(threshold=model.forest.threshold + 1e-9))
    api.emit(model.forest, "python", ".")
    samples = load_samples(rows, model.forest) if has_samples else None
    report = audit(model, Settings(), generator="rfverify", source=Path("forest.py"), samples=samples)
    assert (report.verdict, report.results[0].mismatches) == ("fail", 0)
    assert "the estimator gives" in report.failures[0].cause
