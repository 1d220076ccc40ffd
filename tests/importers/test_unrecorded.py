"""What a model or its file does not record is asked for, and what differs between releases is followed."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMRegressor
from sklearn import datasets
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

import rfverify
from rfverify import InputError
from rfverify.harness.fidelity.importer_check import check_importer, own_call
from rfverify.harness.report import Report
from rfverify.importers.libraries import xgboost_calls
from rfverify.importers.loading import load_model
from rfverify.samples.loading import load_samples
from tests.importers.drawn_models import code_answers
from tests.importers.ensembles import FRAME, TARGET, TARGETS, X
from tests.importers.pipeline_support import columns

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SMALL = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}


def saved(model, version=None, change=lambda learner: None):
    """Its file, as that release would have written it."""
    model.save_model("m.json")
    document = json.loads(Path("m.json").read_text())
    change(document["learner"])
    Path("m.json").write_text(json.dumps(document | {"version": version or document["version"]}))
    return "m.json"


def categories_in(learner):
    return learner["gradient_booster"]["model"]["cats"]["enc"]


def test_a_boosters_file_that_stopped_early_needs_its_rounds():
    first, rest = (
        xgboost.DMatrix(FRAME[part], TARGET[part], enable_categorical=True)
        for part in (slice(60), slice(60, None))
    )
    options = {"evals": [(rest, "rest")], "early_stopping_rounds": 3, "verbose_eval": False}
    booster = xgboost.train({"eta": 1, "nthread": 1}, first, 30, **options)
    best = booster.best_iteration + 1
    with pytest.raises(InputError, match=f"--rounds best for the first {best}, .* all for all {best + 3}"):
        rfverify.load(saved(booster))
    assert "add --rounds best" in load_model(booster).notes[0]
    for source in ("m.json", booster):
        for rounds, count in {"best": best, "all": best + 3, 2: 2, "1": 1}.items():
            expected = booster.predict(rest, iteration_range=(0, count)).tolist()
            assert code_answers(source, FRAME[60:], rounds=rounds) == expected


def test_rounds_reach_a_wrapped_model_and_leave_it_as_it_was():
    model = FixedThresholdClassifier(XGBClassifier(**SMALL), threshold=0.6).fit(X, TARGETS["two"])
    before = model.predict(X).tolist()
    expected = model.estimator_.predict_proba(X, iteration_range=(0, 1))[:, 1] >= 0.6
    assert code_answers(model, X, rounds=1) == expected.tolist() != before == model.predict(X).tolist()


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        (XGBRegressor, {"rounds": 0}, "best, all or a number from 1 up"),
        (XGBRegressor, {"rounds": 5}, "it has 4 rounds, not 5"),
        (XGBRegressor, {"rounds": "best"}, "records no best round"),
        (XGBRegressor, {"missing_value": "0"}, "is a number"),
        (XGBRegressor, {"missing_value": 0}, "has missing=-1, not 0"),
        (XGBRegressor, {"categories": {"a": 1}}, "gives a list for each"),
        (XGBRegressor, {"categories": "absent.json"}, "absent.json"),
        (LGBMRegressor, {"rounds": 2}, "--rounds is only for XGBoost"),
        (LGBMRegressor, {"missing_value": 0}, "--missing-value is only for XGBoost"),
    ],
)
def test_options_that_do_not_fit(kind, options, cause):
    model = kind(**SMALL, **{"missing": -1} if kind is XGBRegressor else {"verbose": -1}).fit(X, TARGET)
    with pytest.raises(InputError, match=cause):
        rfverify.load(model, **options)


def test_categories_outside_ascii():
    labels = ["Süd", "b", "a", "d", "c", "e"]  # Cut at the wrong bytes, two of these read "d".
    frame = FRAME.assign(town=FRAME.town.cat.rename_categories(labels))
    with pytest.raises(InputError, match=r"rename them in ASCII and fit it again$"):
        rfverify.load(XGBRegressor(**SMALL, enable_categorical=True).fit(frame, TARGET), categories=frame)
    labels[3] = "x"
    frame = FRAME.assign(town=FRAME.town.cat.rename_categories(labels))
    model = XGBRegressor(**SMALL, enable_categorical=True).fit(frame, TARGET)
    for given in (None, {"town": labels[::-1]}):
        with pytest.raises(InputError, match=r"garbles categories outside ASCII, as in feature 'town'"):
            rfverify.load(model, categories=given)
    Path("labels.json").write_text(json.dumps({"town": labels}))
    assert code_answers(model, frame, categories="labels.json") == model.predict(frame).tolist()

    def in_bytes(learner):
        categories_in(learner)[1] = {
            "offsets": [0, 4, 5, 6, 7, 8, 9],
            "values": np.frombuffer("".join(labels).encode(), np.int8).tolist(),
        }

    assert load_model(saved(model, [3, 4, 1], in_bytes)).forest == rfverify.load(model, categories=frame)


def test_categories_that_an_old_file_does_not_keep():
    model = XGBRegressor(**SMALL, enable_categorical=True).fit(FRAME, TARGET)
    old = saved(model, [3, 0, 5], lambda learner: learner["gradient_booster"]["model"].pop("cats"))
    reloaded = XGBRegressor(enable_categorical=True)
    reloaded.load_model(old)  # Like an old pickle, it now states the installed release.
    codes = FRAME.assign(**{name: FRAME[name].cat.codes.replace(-1, np.nan) for name in ("town", "floor")})
    expected = model.predict(FRAME).tolist()
    for source in (old, reloaded):
        for given in (None, FRAME[["floor"]], {"misspelt": ["a"]}):
            with pytest.raises(InputError, match="lacks the categories of 'town'"):
                rfverify.load(source, categories=given)
        assert code_answers(source, FRAME, categories=FRAME) == expected
        assert code_answers(source, codes, categories="") == expected


def test_a_new_boosters_file_without_categories_takes_codes():
    rows = np.random.default_rng(0).integers(4, size=(60, 1))
    names = {"feature_names": ["k"], "feature_types": ["c"], "enable_categorical": True}
    data = xgboost.DMatrix(rows, rows[:, 0] % 2, **names)
    booster = xgboost.train({"max_depth": 2}, data, 2)
    booster.save_model("r.json")
    assert code_answers("r.json", pd.DataFrame({"k": rows[:, 0]})) == booster.predict(data).tolist()
    assert rfverify.predict("r.json", rows).y.tolist() == booster.predict(data).tolist()
    for labels in (rows + 1, rows * 10):
        with pytest.raises(InputError, match="do not look like its codes"):
            rfverify.predict("r.json", labels)


def test_quantiles_that_xgboost_sorts_and_releases_that_are_not_known():
    def fitted(alpha):
        return XGBRegressor(**SMALL, objective="reg:quantileerror", quantile_alpha=alpha).fit(X, TARGET)

    with pytest.raises(InputError, match="fit one model for each quantile_alpha"):
        rfverify.load(saved(fitted([0.3, 0.7]), [3, 4, 1]))
    model = fitted(0.3)
    assert code_answers(saved(model, [3, 4, 1]), X) == model.predict(X).tolist()
    with pytest.raises(InputError, match=r"XGBoost 9\.0 saved it.*install that release"):
        rfverify.load(saved(model, [9, 0, 0]))


@pytest.mark.parametrize(("release", "margin"), [([3, 2, 0], -13.81551), ([3, 1, 3], -18.42068)])
@pytest.mark.parametrize("is_installed", [True, False])
def test_a_base_score_is_clamped_as_its_release_does(release, margin, is_installed, monkeypatch):
    model = XGBClassifier(**SMALL, base_score=1e-8).fit(X, TARGETS["two"])
    if not is_installed:
        monkeypatch.setattr(xgboost_calls, "find_spec", lambda name: None)
    assert rfverify.load(saved(model, release)).base_scores == pytest.approx([margin], abs=1e-5)


@pytest.mark.parametrize("kind", [XGBRegressor, LGBMRegressor])
def test_a_category_that_is_also_scaled(kind):
    steps = columns((StandardScaler(), ["floor"]), ("passthrough", ["floor"])).set_output(transform="pandas")
    last = kind(**SMALL, **{"enable_categorical": True} if kind is XGBRegressor else {"verbose": -1})
    frame = FRAME[["floor", "rent"]]
    model = make_pipeline(steps, last).fit(frame, frame.floor.astype(int) + TARGET)
    assert code_answers(model, frame) == model.predict(frame).tolist()


DIABETES = datasets.load_diabetes(return_X_y=True, scaled=False)


@pytest.mark.parametrize(
    ("rows", "scaler", "last"),
    [
        (DIABETES[0], StandardScaler, XGBRegressor(**SMALL)),
        (DIABETES[0].round(), StandardScaler, XGBRegressor(**SMALL)),
        (DIABETES[0].round() * 1001 + 3e6, StandardScaler, XGBRegressor(**SMALL)),
        (DIABETES[0] * np.pi, StandardScaler, XGBRegressor(**SMALL)),
        (DIABETES[0], MinMaxScaler, XGBRegressor(**SMALL)),
        (DIABETES[0], StandardScaler, DecisionTreeRegressor(random_state=0)),
        (DIABETES[0].round(), StandardScaler, DecisionTreeRegressor(random_state=0)),
    ],
    ids=["decimals", "whole", "large", "any", "other scaler", "midpoints", "whole midpoints"],
)
def test_a_scaler_that_was_fed_float32_is_asked_about(rows, scaler, last):
    model = make_pipeline(scaler(), last).fit(rows, DIABETES[1])
    assert code_answers(model, rows) == model.predict(rows).tolist()
    model.fit(narrow := rows.astype(np.float32), DIABETES[1])
    with pytest.raises(InputError, match="--input-type float32 or --input-type float64"):
        rfverify.load(model)
    assert code_answers(model, narrow, input_type="float32") == model.predict(narrow).tolist()
    assert code_answers(model, rows, input_type="float64") == model.predict(rows).tolist()


@pytest.mark.parametrize("kind", [bool, np.uint8])
def test_flags_beside_a_float32_encoder(kind):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"t": random.choice(list("xyz"), 400), "f": random.random(400) < 0.4})
    frame["g"] = random.random(400) < 0.3
    steps = columns((OneHotEncoder(dtype=np.float32), ["t"])), StandardScaler()
    target, frame = (frame.t == "y") ^ frame.f ^ frame.g, frame.astype({"f": kind, "g": kind})
    model = make_pipeline(*steps, XGBClassifier(**SMALL)).fit(frame, target)
    assert code_answers(model, frame) == model.predict(frame).tolist()
    assert rfverify.predict(model, frame).y.tolist() == model.predict(frame).tolist()

    # Read for float64, the model disagrees only with the user's own columns, in memory or in a file.
    frame.astype({"f": bool, "g": bool}).to_csv("rows.csv", index=False)
    for samples in (frame, frame[["g", "t", "f"]].assign(other=1), "rows.csv"):
        with pytest.raises(InputError, match="convert every column of numbers to float64"):
            rfverify.predict(model, samples, input_type="float64")
        report, wide = Report("verify", 0, {}), load_model(model, input_type="float64")
        check_importer(report, wide, np.zeros((1, 3)), own_call(wide, load_samples(samples, wide.forest)))
        assert "the estimator gives" in report.failures[0].cause
    frame = frame.astype({"f": float, "g": float})
    assert rfverify.predict(model, frame, input_type="float64").y.tolist() == model.predict(frame).tolist()


def test_samples_with_a_category_that_xgboost_takes_for_another():
    model = XGBRegressor(**SMALL, enable_categorical=True).fit(FRAME, TARGET)
    frame = FRAME.assign(town=FRAME.town.cat.rename_categories({"f": "ee", "d": "cc"}))
    with pytest.raises(InputError, match="the categories that it was fitted on"):
        rfverify.predict(model, frame)


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_lightgbm_splits_negatives_from_zero_otherwise_in_a_sparse_matrix(zero_as_missing):
    steps = columns((OneHotEncoder(handle_unknown="ignore"), [0]), sparse_threshold=1)
    last = LGBMRegressor(**SMALL, verbose=-1, zero_as_missing=zero_as_missing)
    model = make_pipeline(steps, last).fit(X[:, 1:3], X[:, 2] < 0)
    rows = np.array([[1, -float(np.float32(1e-35))], [1, -1e-36], [1, 0], [1, -2e-35]])
    assert code_answers(model, rows) == model.predict(rows).tolist()


def test_steps_that_compare_with_a_number_that_float32_rounds():
    rows = np.float32([[-999.9], [0.0], [0.1], [0.2]] * 5)
    imputer = SimpleImputer(missing_values=-999.9, strategy="constant", fill_value=9)
    imputed, binarized = (
        make_pipeline(step, DecisionTreeRegressor()).fit(rows, [3, 0, 1, 2] * 5)
        for step in (imputer, Binarizer(threshold=0.1))
    )
    with pytest.raises(InputError, match="--input-type float32 or --input-type float64"):
        rfverify.load(imputed)
    with pytest.raises(InputError, match="add --input-type float32"):
        rfverify.predict(binarized, rows)
    for model in (imputed, binarized):
        assert code_answers(model, rows, input_type="float32") == model.predict(rows).tolist()


def test_a_live_booster_does_not_say_what_was_missing_either():
    data = xgboost.DMatrix(np.where(X > 0.5, -999, X), TARGET, missing=-999)
    booster = xgboost.train({"nthread": 1}, data, 4)
    assert "see --missing-value" in load_model(booster).notes[0]
    assert not load_model(booster, missing_value=-999).notes


def test_a_mark_that_every_tree_sends_right():
    rows = np.array([[-999, 999], [1, 998], [2, 999], [3, 998]] * 9)
    model = XGBRegressor(**SMALL, missing=-999).fit(rows, [1, 0, 0, 1] * 9)
    assert load_model(saved(model)).gaps_in_training == ()
    with pytest.raises(InputError, match="add --missing-value -999 if"):
        rfverify.predict("m.json", rows)
    assert rfverify.predict("m.json", rows, missing_value=-999).y.tolist() == model.predict(rows).tolist()
    model = XGBRegressor(**SMALL).fit(rows := np.array([[-999, 999], [-1000, 1000]] * 18), [1, 0] * 18)
    assert rfverify.predict(saved(model), rows).y.tolist() == model.predict(rows).tolist()


@pytest.mark.parametrize(("mark", "lowest"), [(9999, 0), (-999, -600), (-99, -90)])
def test_a_mark_that_is_the_extreme_on_either_side(mark, lowest):
    rows = np.random.default_rng(0).uniform(lowest, 100, (200, 2)).round()
    rows[::5, 0] = mark
    truth = np.where(rows[:, 0] == mark, 30, rows[:, 0])
    model = XGBRegressor(n_estimators=4, max_depth=3, missing=mark, tree_method="exact").fit(rows, truth)
    with pytest.raises(InputError, match=f"add --missing-value {mark} if"):
        rfverify.predict(saved(model), rows)
    assert rfverify.predict("m.json", rows, missing_value=mark).y.tolist() == model.predict(rows).tolist()


def test_an_indicator_of_a_number_is_not_tried_on_nan():
    rows = np.array([[-999], [1.0], [2.0]] * 5)
    model = make_pipeline(MissingIndicator(missing_values=-999), XGBRegressor(**SMALL)).fit(rows, rows[:, 0])
    assert rfverify.predict(model, rows).y.tolist() == model.predict(rows).tolist()
