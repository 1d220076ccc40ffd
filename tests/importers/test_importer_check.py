"""`verify` holds the reference against a boosted model's library, and says what a number format costs."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.sparse import csr_matrix
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest, RandomForestRegressor
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import rfverify
from rfverify.harness.fidelity.importer_check import check_importer, compare
from rfverify.harness.report import Report
from rfverify.importers.libraries import xgboost_calls
from rfverify.importers.loading import load_model
from rfverify.importers.own_answers import OwnAnswers
from rfverify.oracle.reference import evaluate
from tests.importers.ensembles import FRAME, POSITIVE, TARGET, TARGETS, X, assert_agrees, inputs_of

SMALL = {"n_estimators": 3, "max_depth": 2, "n_jobs": 1}


def test_verify_puts_all_the_samples_to_the_estimator_once(monkeypatch):
    rows = np.random.default_rng(0).random((1_234, 3))
    model = RandomForestRegressor(2, max_depth=2).fit(rows, rows[:, 0])
    sizes, on_samples = [], OwnAnswers.on_samples

    def counting(self, samples, wanted):
        sizes.append(wanted.sum())
        return on_samples(self, samples, wanted)

    monkeypatch.setattr(OwnAnswers, "on_samples", counting)
    report = rfverify.verify(model, "python", samples=rows)
    assert report
    assert report.sections["estimator"]["samples"] > len(rows)
    assert sizes.count(len(rows)) == 1


def checked(model, **reading):
    report = Report("verify", 0, {})
    check_importer(report, load_model(model, **reading), X, None)
    return report


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (XGBClassifier(**SMALL, enable_categorical=True), TARGETS["two"]),
        (LGBMClassifier(**SMALL, verbose=-1, min_data_per_group=5), TARGETS["three"]),
        (XGBRegressor(**SMALL, enable_categorical=True), np.c_[TARGET, POSITIVE]),
    ],
)
def test_verify_on_a_data_frame(model, target):
    report = rfverify.verify(model.fit(FRAME, target), targets="c", numbers="float32", samples=FRAME)
    assert report
    assert report.sections["estimator"]["samples"] > len(FRAME)
    (cost,) = report.costs
    assert (cost.against, cost.classes_changed) == ("estimator", 0)
    assert cost.largest_error < 1e-6


def test_the_cost_is_that_of_the_margins():
    rows = X.round()
    model = LGBMClassifier(**SMALL, verbose=-1).fit(rows, TARGETS["three"])

    def errors(numbers):
        return [
            cost.largest_error
            for cost in rfverify.verify(model, targets="c", numbers=numbers, samples=rows).costs
        ]

    narrow = rfverify.predict(model, rows, numbers="float32").scores
    assert errors("float64") == []
    assert errors("float32") == [np.abs(narrow - model.predict(rows, raw_score=True)).max()]
    assert 0 < errors("int32")[0] < 1e-3


@pytest.mark.parametrize(
    ("model", "target", "exact"),
    [
        (XGBClassifier(**SMALL), TARGETS["three"], [0, 1, 2, 3]),
        (LGBMRegressor(**SMALL, verbose=-1, objective="poisson"), POSITIVE, [1]),
        (IsolationForest(n_estimators=3, random_state=0), None, [0, 1]),
    ],
)
def test_only_a_link_has_a_tolerance_and_it_is_small(model, target, exact):
    loaded = load_model(model.fit(X, target))
    theirs, eps = loaded.own_answers(X)[1], np.finfo(f"float{loaded.forest.combining.sum_type.bits}").eps
    for column in range(theirs.shape[1]):
        changed = theirs.copy()
        changed[:, column] = np.nextafter(theirs[:, column], np.inf)
        assert set(compare(loaded.forest, X, changed).wrong) == {column in exact}
        changed[:, column] += 16 * eps * np.maximum(theirs[:, column], 1)
        assert compare(loaded.forest, X, changed).wrong.all()


def test_probabilities_that_round_together_are_counted_apart():
    model = LGBMClassifier(n_estimators=1, min_child_samples=1000, verbose=-1).fit(X, TARGETS["three"])
    for tree, margin in enumerate([1e-20, 2e-20, -1]):
        model.booster_.set_leaf_output(tree, 0, margin)
    assert (model.predict(X[:1])[0], rfverify.predict(model, X[:1]).y[0]) == (0, 1)
    report = rfverify.verify(model, targets="python")
    assert report
    assert report.sections["estimator"]["ties"] == report.sections["estimator"]["samples"] > 0
    assert "probabilities round to the same number" in " ".join(str(report).split())


@pytest.mark.parametrize("last", [XGBClassifier(**SMALL), LGBMClassifier(**SMALL, verbose=-1)])
@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_behind_a_pipeline_and_a_threshold(last, sparse_threshold):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town"]),
        (StandardScaler(with_mean=False), ["mean size", "rent"]),
        sparse_threshold=sparse_threshold,
    )
    model = FixedThresholdClassifier(make_pipeline(columns, last), threshold=0.45).fit(FRAME, TARGETS["two"])
    rows = inputs_of(FRAME, rfverify.load(model))
    assert (
        rfverify.predict(assert_agrees(model, rows=rows).forest, rows).y.tolist()
        == model.predict(FRAME).tolist()
    )


@pytest.mark.parametrize(
    "last",
    [
        XGBClassifier(**SMALL, enable_categorical=True),
        LGBMClassifier(**SMALL, verbose=-1, min_data_per_group=5),
    ],
)
def test_numeric_categories_reach_a_wrapped_model_as_categories(last):
    columns = make_column_transformer((StandardScaler(), ["mean size"]), remainder="passthrough")
    for model in (GridSearchCV(last, {}, cv=2), make_pipeline(columns.set_output(transform="pandas"), last)):
        rows = inputs_of(FRAME, rfverify.load(model.fit(FRAME, TARGETS["two"])))
        forest = assert_agrees(model, rows=rows).forest
        assert rfverify.predict(forest, rows).y.tolist() == model.predict(FRAME).tolist()


def test_margins_that_are_far_apart_are_no_tie():
    model = LGBMClassifier(objective="multiclassova", n_estimators=1, min_child_samples=1000, verbose=-1)
    model.fit(X, TARGETS["three"])
    for tree, margin in enumerate([35.9, 35.91, -1]):
        model.booster_.set_leaf_output(tree, 0, margin)
    assert (model.predict(X[:1])[0], evaluate(load_model(model).forest, X[:1]).y[0]) == (0, 1)
    report = checked(model)
    assert report.failures
    assert report.sections["estimator"]["ties"] == 0
    with pytest.raises(rfverify.InputError, match="cannot be imported exactly"):
        rfverify.verify(model, targets="python")


@pytest.mark.parametrize(("scale", "is_refused"), [(1, True), (-30, True), (0.5, False)])
def test_a_saturating_one_against_all_model_is_refused(scale, is_refused):
    rows = np.random.default_rng(0).normal(size=(300, 4)) - 9
    model = LGBMClassifier(objective="multiclassova", n_estimators=6, num_leaves=2, verbose=-1)
    booster = model.fit(rows, rows[:, :3].argmax(axis=1)).booster_
    for tree in range(18):
        for leaf in range(2):
            booster.set_leaf_output(tree, leaf, scale * (7 + tree % 3) * (leaf ^ 1))
    booster.save_model("model.txt")
    margins = model.predict(rows, raw_score=True)
    assert (model.predict(rows) != margins.argmax(axis=1)).any() == is_refused
    for given in (model, "model.txt"):
        if is_refused:
            with pytest.raises(rfverify.InputError, match=r"multiclassova.*objective='multiclass'"):
                rfverify.emit(given, "c")
        else:
            assert (rfverify.predict(given, rows).y == model.predict(rows)).all()


class Sharpened(XGBClassifier):
    def predict_proba(self, X, **options):
        return super().predict_proba(X, **options) ** 2


def test_a_subclass_is_asked_for_its_own_probabilities():
    report = checked(Sharpened(**SMALL).fit(X, TARGETS["two"]), as_base_class=True)
    assert report.sections["estimator"]["mismatches"] == report.sections["estimator"]["samples"] > 0


def test_a_class_without_labels_is_compared_behind_a_pipeline():
    model = make_pipeline(StandardScaler(), XGBRegressor(**SMALL, objective="binary:hinge"))
    assert_agrees(model.fit(X, TARGETS["two"]))


def test_no_comparison_is_no_pass():
    report, model = Report("verify", 0, {}), load_model(XGBRegressor(**SMALL).fit(X, TARGET))
    check_importer(report, model, np.full((2, 4), np.inf), None)
    assert "accepts none of the samples" in report.failures[0].cause


def test_verify_says_when_the_library_is_not_asked(monkeypatch):
    monkeypatch.setattr(xgboost_calls, "find_spec", lambda name: None)
    XGBRegressor(**SMALL).fit(X, TARGET).save_model("model.json")
    assert "own predictions were not compared" in rfverify.verify("model.json", "python").findings[0]


def test_sparse_samples_are_not_read_as_zeros_for_xgboost():
    rows = csr_matrix(X)
    with pytest.raises(rfverify.InputError, match="leaves out as missing"):
        rfverify.predict(XGBRegressor(**SMALL).fit(rows, TARGET), rows)
    model = LGBMRegressor(**SMALL, verbose=-1).fit(rows, TARGET)
    assert rfverify.predict(model, rows).y.tolist() == model.predict(rows).tolist()


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(n_estimators=2, feature_fraction=0.9, verbose=0, n_jobs=1),
        RandomForestRegressor(2, max_depth=2, verbose=2),
    ],
)
def test_a_librarys_log_stays_out_of_the_output(model, capsys):
    model.fit(rows := np.nan_to_num(X), TARGET).predict(rows)
    assert any(capsys.readouterr())
    rfverify.predict(model, rows)
    assert not any(capsys.readouterr())
