"""XGBoost's models have its own bits, live and from its files, or are refused by name."""

import json
import pickle
from functools import partial

import numpy as np
import pytest
import xgboost
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier, XGBRFRegressor

import rfverify
from rfverify.common.errors import InputError
from rfverify.importers.libraries import xgboost_calls, xgboost_format
from rfverify.importers.loading import load_model
from tests.importers.ensembles import (
    FRAME,
    HOLED,
    POSITIVE,
    TARGET,
    TARGETS,
    assert_agrees,
    assert_same_sums,
    inputs_of,
)

SMALL = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
CATEGORICAL = {"enable_categorical": True, "feature_types": ["q", "c", "q", "q"]}


def fitted(task, rows=HOLED, **options):
    return (XGBRegressor if task == "regression" else XGBClassifier)(**SMALL | options).fit(
        rows, TARGETS[task]
    )


def margins(model):
    if isinstance(model, xgboost.Booster):
        return lambda rows: model.predict(xgboost.DMatrix(rows), output_margin=True)
    return partial(model.predict, output_margin=True)


def trained(objective, labels, **options):
    rows = xgboost.DMatrix(HOLED, labels, label_lower_bound=POSITIVE, label_upper_bound=POSITIVE)
    return xgboost.train({"objective": objective, "max_depth": 2, "nthread": 1} | options, rows, 3)


@pytest.fixture
def without_xgboost(monkeypatch):
    return partial(monkeypatch.setattr, xgboost_calls, "find_spec", lambda name: None)


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        CATEGORICAL,
        CATEGORICAL | {"missing": 3},
        {"missing": 0},
        {"num_parallel_tree": 2, "subsample": 0.6},
        {"booster": "dart", "rate_drop": 0.5},
        {"tree_method": "exact", "gamma": 8},
    ],
    ids=str,
)
def test_a_wrapper_and_its_booster(task, options):
    model = fitted(task, **options)
    forest = assert_agrees(model, margins(model)).forest
    assert forest.class_count == {"regression": 0, "two": 2, "three": 3}[task]
    assert_agrees(model.get_booster(), margins(model.get_booster()))


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (XGBRFClassifier(**SMALL), TARGETS["three"]),
        (XGBRFRegressor(**SMALL), TARGET),
        (XGBRegressor(**SMALL), np.c_[TARGET, POSITIVE]),
        (XGBRegressor(**SMALL, multi_strategy="multi_output_tree"), np.c_[TARGET, POSITIVE]),
        (XGBClassifier(**SMALL, multi_strategy="multi_output_tree"), TARGETS["three"]),
        (XGBRegressor(**SMALL, objective="reg:quantileerror", quantile_alpha=[0.2, 0.8]), TARGET),
        (XGBRegressor(**SMALL, objective="binary:logistic"), TARGETS["two"]),
        (XGBClassifier(**SMALL, objective="binary:logitraw"), TARGETS["two"]),
        (XGBClassifier(**SMALL, objective="binary:hinge"), TARGETS["two"]),
        (XGBClassifier(**SMALL, objective="multi:softmax"), TARGETS["three"]),
        (XGBClassifier(**SMALL, objective="multi:softprob", num_class=2), TARGETS["two"]),
    ],
)
def test_forests_several_outputs_and_other_decisions(model, target):
    assert_agrees(model.fit(HOLED, target), margins(model))


@pytest.mark.parametrize("objective", xgboost_format._LINKS)
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_every_objective_from_a_file(objective, tmp_path, without_xgboost):
    options = (
        {"num_class": 3}
        if "multi" in objective
        else {"quantile_alpha": 0.3}
        if "quantile" in objective
        else {}
    )
    is_binary = objective.startswith(("binary", "rank", "reg:logistic"))
    booster = trained(
        objective,
        TARGETS["three" if "multi" in objective else "two"]
        if is_binary or "multi" in objective
        else POSITIVE,
        **options,
    )
    booster.save_model(tmp_path / "m.json")
    forest = assert_agrees(tmp_path / "m.json", margins(booster)).forest
    without_xgboost()
    alone = load_model(tmp_path / "m.json")
    assert alone.own_answers is None
    assert alone.forest.replace(base_scores=forest.base_scores) == forest
    if any("not confirmed" in note for note in alone.notes):
        np.testing.assert_array_max_ulp(*np.float32([alone.forest.base_scores, forest.base_scores]), 1)
    else:
        assert alone.forest == forest


@pytest.mark.parametrize("task", TARGETS)
def test_a_data_frames_categories_and_every_way_to_save(task, tmp_path):
    model = fitted(task, FRAME, enable_categorical=True, max_cat_to_onehot=1)
    assert_agrees_on_frame = partial(assert_agrees, rows=inputs_of(FRAME, rfverify.load(model)))
    forest = assert_agrees_on_frame(model).forest
    assert forest.feature_categories == (None, tuple("fbadce"), None, None)
    assert forest.feature_names == tuple(FRAME)
    assert_same_sums(forest, inputs_of(FRAME, forest), margins(model), FRAME)
    for name in ("m.json", "m.ubj"):
        model.save_model(tmp_path / name)
        assert assert_agrees_on_frame(tmp_path / name).forest == forest
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(model))
    assert rfverify.load(tmp_path / "m.pkl", trust_pickle=True) == forest
    assert rfverify.load((tmp_path / "m.ubj").rename(tmp_path / "m.model")) == forest
    document = json.loads((tmp_path / "m.json").read_text())
    (tmp_path / "m.json").write_text("\n" + json.dumps(document, indent=2), encoding="utf-16", newline="\r\n")
    assert assert_agrees_on_frame(tmp_path / "m.json").forest == forest


def test_after_early_stopping_the_wrapper_and_the_booster_differ(tmp_path):
    model = XGBClassifier(**SMALL | {"n_estimators": 30}, learning_rate=1, early_stopping_rounds=2)
    model.fit(
        HOLED[:60], TARGETS["three"][:60], eval_set=[(HOLED[60:], TARGETS["three"][60:])], verbose=False
    )
    for saver, rounds in ((model, model.best_iteration + 1), (model.get_booster(), model.best_iteration + 3)):
        saver.save_model(tmp_path / "m.ubj")
        for source in (saver, tmp_path / "m.ubj") if saver is model else [saver]:
            loaded = assert_agrees(source, margins(saver))
            assert loaded.forest.tree_count == 3 * rounds
            assert "stopped early" in loaded.notes[0]


def test_vector_leaves_as_releases_before_3_2_saved_them(tmp_path):
    model = XGBRegressor(**SMALL, multi_strategy="multi_output_tree").fit(HOLED, np.c_[TARGET, POSITIVE])
    document = json.loads(model.get_booster().save_raw("json")) | {"version": [2, 1, 4]}
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        is_leaf, right = np.array(tree["left_children"]) == -1, np.array(tree["right_children"])
        by_node = np.reshape(tree.pop("leaf_weights"), (-1, 2))[right * is_leaf]
        tree |= {
            "base_weights": by_node.ravel().tolist(),
            "right_children": np.where(is_leaf, -1, right).tolist(),
        }
    (tmp_path / "m.json").write_text(json.dumps(document))
    loaded = load_model(tmp_path / "m.json")
    assert loaded.forest == rfverify.load(model)
    assert loaded.own_answers is None  # The installed XGBoost would crash.
    assert "not compared" in loaded.notes[0]


def test_the_cutoff_is_where_xgboost_changes_class():
    model = fitted("two")
    cutoff = np.float32(rfverify.load(model).cutoff)
    either_side = np.array([cutoff, np.nextafter(cutoff, np.float32(1))], dtype=float)
    assert (load_model(model).own_answers.imported.probabilities(either_side)[:, 1] > 0.5).tolist() == [
        False,
        True,
    ]


class Shifted(XGBRegressor):
    def predict(self, X):
        return super().predict(X) + 1


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (XGBClassifier, "XGBClassifier is not fitted"),
        (
            lambda: XGBRegressor(n_estimators=2, booster="gblinear").fit(HOLED, TARGET),
            "'gblinear' has no trees",
        ),
        (lambda: XGBClassifier(**SMALL).fit(HOLED, np.c_[TARGET > 0, TARGET > 1]), "multi-label"),
        (lambda: Shifted(**SMALL).fit(HOLED, TARGET), "Shifted overrides"),
        (lambda: fitted("regression", n_estimators=0), "no trees"),
        (lambda: xgboost.DMatrix(HOLED), "DMatrix is no model"),
    ],
)
def test_refusals(model, cause):
    with pytest.raises(InputError, match=cause):
        rfverify.load(model())
