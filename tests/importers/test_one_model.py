"""A model is one forest in every number format, and costs are held against its own predictions."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import skops.io
from click.testing import CliRunner
from lightgbm import LGBMRegressor
from scipy.sparse import csr_matrix
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rfverify
from rfverify.front.cli.main import cli
from rfverify.harness.engine.stumps import stumps
from rfverify.samples.loading import load_samples

# 103 lies on the threshold, and the scaler's rounding decides its side.
PIPELINE = make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit([[0], [102], [104]], [0, 0, 1])
WIDE = np.array([[0.0], [103.0], [104.0]])
NARROW = WIDE.astype(np.float32)


def changed(report):
    assert report
    return [(cost.numbers, cost.against, cost.classes_changed) for cost in report.costs]


def test_the_number_format_does_not_choose_the_model():
    assert (PIPELINE.predict(WIDE).tolist(), PIPELINE.predict(NARROW).tolist()) == ([0, 0, 1], [0, 1, 1])
    for numbers in ("float64", "float32", "q16.16"):
        assert rfverify.predict(PIPELINE, WIDE, numbers=numbers).y.tolist() == [0, 0, 1]
        assert rfverify.predict(PIPELINE, WIDE, numbers=numbers, input_type="float32").y.tolist() == [0, 1, 1]
    with pytest.raises(rfverify.InputError, match="unknown input type 'int8'"):
        rfverify.load(PIPELINE, input_type="int8")


@pytest.mark.parametrize("input_type", ["float64", "float32"])
def test_a_converted_model_emits_the_same_bytes(input_type):
    skops.io.dump(PIPELINE, "m.skops")
    assert (
        CliRunner().invoke(cli, ["convert", "m.skops", "m.json", "--input-type", input_type]).exit_code == 0
    )
    assert rfverify.load("m.json", input_type=input_type) == rfverify.load("m.json")
    for numbers in ("float64", "float32"):
        original = rfverify.emit(PIPELINE, "c,vhdl", numbers=numbers, input_type=input_type)
        assert rfverify.emit("m.json", "c,vhdl", numbers=numbers) == original


def test_the_judge_is_the_call_on_the_very_object():
    rows = list(NARROW)  # numpy makes float32 of these, and the scaler float64.
    assert rfverify.predict(PIPELINE, rows).y.tolist() == PIPELINE.predict(rows).tolist() == [0, 0, 1]


@pytest.mark.parametrize("samples", [NARROW, pd.DataFrame(NARROW)], ids=["array", "frame"])
def test_float32_samples_that_the_pipeline_answers_otherwise_are_refused(samples):
    for ask in (partial(rfverify.verify, targets="python"), rfverify.predict):
        with pytest.raises(rfverify.InputError, match=r"on 1 of these samples.*--input-type float32"):
            ask(PIPELINE, samples=samples)
    assert rfverify.predict(PIPELINE, samples[::2]).y.tolist() == PIPELINE.predict(NARROW[::2]).tolist()
    fed_float32 = rfverify.verify(
        PIPELINE, "python", samples=samples, numbers="float32", input_type="float32"
    )
    assert changed(fed_float32) == [("float32", "estimator", 0)]


def test_text_and_float64_are_fed_as_the_input_type():
    np.savetxt("rows.csv", WIDE)
    assert changed(rfverify.verify(PIPELINE, "python", samples=WIDE)) == []
    assert changed(rfverify.verify(PIPELINE, "python", samples="rows.csv", input_type="float32")) == []
    assert changed(rfverify.verify(PIPELINE, "python", samples=WIDE, input_type="float32")) == []


def test_each_column_of_a_frame_keeps_its_own_type():
    def frame(values):
        return pd.DataFrame({"site": "north", "flow": values})

    columns = make_column_transformer((OneHotEncoder(), ["site"]), (StandardScaler(), ["flow"]))
    model = make_pipeline(columns, DecisionTreeClassifier()).fit(frame([0, 102, 104]), [0, 0, 1])
    narrow = frame(NARROW[:, 0])
    with pytest.raises(rfverify.InputError, match=r"their type, float32, .*add --input-type float32"):
        rfverify.predict(model, narrow)
    assert rfverify.predict(model, narrow, input_type="float32").y.tolist() == model.predict(narrow).tolist()


def test_a_frame_that_is_only_partly_float32_is_not_fed_as_float32():
    frame = pd.DataFrame({"flow": np.float32([0, 102, 104, 103]), "count": 1})
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit(frame[:3], [0, 0, 1])
    assert model.predict(frame)[3] != model.predict(frame.astype("float32"))[3]
    with pytest.raises(rfverify.InputError, match="only some columns are float32; convert every"):
        rfverify.predict(model, frame, input_type="float32")
    frame = frame.astype("float32")
    assert (rfverify.predict(model, frame, input_type="float32").y == model.predict(frame)).all()


def test_float16_samples_are_refused_where_they_change_the_answer():
    rows = np.arange(60, dtype=np.float16)[:, None]
    model = make_pipeline(StandardScaler(), DecisionTreeRegressor()).fit(rows[::2].tolist(), range(30))
    count = (model.predict(rows) != model.predict(rows.astype(float))).sum()
    with pytest.raises(rfverify.InputError, match=f"on {count} of these samples.*float16.*float64; convert"):
        rfverify.predict(model, rows)


@pytest.mark.parametrize(("own", "other"), [(None, np.nan), (np.nan, None), (np.nan, pd.NA)])
def test_a_missing_value_of_another_kind_is_refused(own, other):
    def frame(mark):
        return pd.DataFrame({"site": ["a", "b", mark], "flow": [1, mark, 2]}, dtype=object)

    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["site"]), (SimpleImputer(), ["flow"])
    )
    model = make_pipeline(columns, DecisionTreeRegressor(max_depth=1, random_state=0))
    model.fit(frame(own).assign(flow=1.0), [0, 0, 9])
    assert rfverify.predict(model, frame(own)).y.tolist() == model.predict(frame(own)).tolist() == [0, 0, 9]
    strange = frame(other).assign(flow=1.0)
    assert model.predict(strange).tolist() == [0, 0, 0]
    with pytest.raises(rfverify.InputError, match=f"'site' holds {other}, .* there is {own}"):
        rfverify.predict(model, strange)
    assert rfverify.predict(model, [[0, 1], [np.nan, 1]] * np.ones(2)).y.tolist() == [
        0,
        9,
    ]  # The code's own inputs.


def test_lightgbm_rounds_the_integers_that_steps_pass_on():
    rows = pd.DataFrame({"time": 2**30 + np.arange(4000)})

    def fitted(step):
        steps = make_column_transformer((step, ["time"])), LGBMRegressor(n_estimators=1, verbose=-1)
        return make_pipeline(*steps).fit(rows, rows["time"] % 1000)

    passing, scaling = fitted("passthrough"), fitted(StandardScaler())
    with pytest.raises(rfverify.InputError, match="rounds an array of integers to float32"):
        rfverify.predict(passing, rows)
    assert (rfverify.predict(passing, rows, input_type="float32").y == passing.predict(rows)).all()
    assert (rfverify.predict(scaling, rows).y == scaling.predict(rows)).all()


def test_lightgbm_rounds_an_array_of_integers():
    rows = 2**30 + np.arange(4000)[:, None]
    model = LGBMRegressor(n_estimators=1, verbose=-1).fit(rows, rows[:, 0] % 1000)
    with pytest.raises(rfverify.InputError, match="rounds an array of integers to float32"):
        rfverify.predict(model, rows)
    assert (rfverify.predict(model, rows, input_type="float32").y == model.predict(rows)).all()
    assert (rfverify.predict(model, rows * 1.0).y == model.predict(rows * 1.0)).all()
    assert (rfverify.predict(model, pd.DataFrame(rows)).y == model.predict(pd.DataFrame(rows))).all()


@pytest.mark.parametrize("first", ["float16", "float32", "Float32", "int8", "object"])
@pytest.mark.parametrize("second", ["float32", "bool", "int16", "int64", "Int8"])
def test_a_frame_has_the_type_that_scikit_learn_gives_it(first, second):
    frame = pd.DataFrame({"a": [1, 0], "b": [0, 1]}).astype({"a": first, "b": second})
    forest = stumps("average", [(0, 1)]).replace(feature_count=2, feature_names=["a", "b"])
    common = np.result_type(*load_samples(frame.assign(site="north"), forest).dtypes)
    assert (common if common.kind == "f" else "float64") == StandardScaler().fit_transform(frame).dtype


def test_sparse_samples_are_refused_where_they_change_the_answer():
    # A sparse matrix is multiplied by 1 / scale, where an array is divided.
    def fitted(middle):
        steps = StandardScaler(with_mean=False), DecisionTreeClassifier()
        model = make_pipeline(*steps).fit([[0], [middle - 1], [middle + 1]], [0, 0, 1])
        return model, np.float32([[middle]])

    model, row = next(
        (model, row)
        for model, row in map(fitted, range(3, 300))
        if model.predict(row) != model.predict(csr_matrix(row))
    )
    with pytest.raises(rfverify.InputError, match="sparse matrix in its own way"):
        rfverify.predict(model, csr_matrix(row), input_type="float32")
    assert rfverify.predict(model, row, input_type="float32").y == model.predict(row)
    assert (
        changed(rfverify.verify(PIPELINE, "python", samples=csr_matrix(WIDE))) == []
    )  # It takes only dense.


@pytest.mark.parametrize("numbers", ["float64", "float32"])
def test_the_hard_vote_reports_the_classes_that_it_changes(numbers):
    random = np.random.default_rng(0)
    rows = random.normal(size=(200, 3)).astype(np.float32)
    model = RandomForestClassifier(5, max_depth=2, random_state=0).fit(rows, random.integers(3, size=200))
    shares = np.mean([np.eye(3)[tree.predict(rows).astype(int)] for tree in model.estimators_], axis=0)
    count = (shares.argmax(axis=1) != model.predict(rows)).sum()
    assert count > 0
    for given, against in [(model, "estimator"), (rfverify.load(model), "model")]:
        report = rfverify.verify(
            given, "python", samples=rows, mode="vote", numbers=numbers, max_changed=int(count)
        )
        assert changed(report) == [(numbers, against, count)]
        assert report.costs[0].largest_error == np.abs(shares - model.predict_proba(rows)).max()
        assert f"Cost of the hard vote in {numbers}" in str(report)
        assert f"200 samples: {count} changed" in str(report)


def test_samples_that_the_estimator_refuses_are_counted():
    report = rfverify.verify(PIPELINE, "python", samples=[[103], [np.inf]], numbers="float32")
    assert changed(report) == [("float32", "estimator", 0)]
    assert "refuses 1 of your samples" in report.notes[-1]
