"""LightGBM's models have its own bits, live and from its files, or are refused by name."""

import pickle
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from lightgbm import LGBMClassifier, LGBMRegressor

import rfverify
from rfverify.common.errors import InputError
from rfverify.front.cli.main import cli
from rfverify.importers.libraries import lightgbm_format
from tests.importers.drawn_models import code_answers
from tests.importers.ensembles import (
    FRAME,
    HOLED,
    POSITIVE,
    TARGET,
    TARGETS,
    assert_agrees,
    assert_same_sums,
    inputs_of,
    with_unseen,
)

SMALL = {"n_estimators": 4, "num_leaves": 7, "n_jobs": 1, "verbose": -1, "min_data_per_group": 5}
FOREST = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}


def fitted(task, rows=HOLED, categorical="auto", **options):
    model = (LGBMRegressor if task == "regression" else LGBMClassifier)(**SMALL | options)
    return model.fit(rows, TARGETS[task], categorical_feature=categorical)


def margins(model):
    return partial(model.predict, raw_score=True)


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"categorical": [1]},
        {"categorical": [1], "zero_as_missing": True},
        {"use_missing": False},
        {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0},
        {"min_child_samples": 1000},
        FOREST,
    ],
    ids=str,
)
def test_a_wrapper_and_its_file(task, options, tmp_path):
    model = fitted(task, **options)
    is_mean = (task, options) == ("regression", FOREST)
    forest = assert_agrees(model, model.predict if is_mean else margins(model)).forest
    assert forest.class_count == {"regression": 0, "two": 2, "three": 3}[task]
    model.booster_.save_model(tmp_path / "m.txt")
    assert assert_agrees(tmp_path / "m.txt").forest == forest.replace(class_labels=None)


@pytest.mark.parametrize("objective", sorted(lightgbm_format._LINKS.keys() - {"custom"}))
@pytest.mark.parametrize("boosting", [{}, FOREST], ids=["boosted", "forest"])
def test_every_objective(objective, boosting):
    is_multiclass = objective.startswith("multiclass")
    is_binary = objective in ("binary", "cross_entropy", "xentropy") or "rank" in objective
    labels = TARGETS["three"] if is_multiclass else TARGETS["two"] if is_binary else POSITIVE
    options = {"objective": objective, "num_class": 3 if is_multiclass else 1, "sigmoid": 0.7}
    options |= {"num_leaves": 4, "num_threads": 1, "verbose": -1} | boosting
    assert_agrees(lightgbm.train(options, lightgbm.Dataset(HOLED, labels, group=[30] * 10), 3))


def test_an_objective_function_gives_margins():
    model = fitted("two", objective=lambda y, margin: (margin - y, np.ones(len(y))))
    assert assert_agrees(model, margins(model)).forest.class_count == 0


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("ordered", [False, True])
def test_a_data_frames_categories_and_every_way_to_save(task, ordered, tmp_path):
    frame = FRAME.assign(town=FRAME.town.cat.as_ordered()) if ordered else FRAME
    model = fitted(task, frame)
    forest = assert_agrees(model, rows=inputs_of(frame, rfverify.load(model))).forest
    assert forest.feature_categories == (None, tuple("fbadce"), None, None)
    for rows in (frame, with_unseen(frame)):
        assert_same_sums(forest, inputs_of(rows, forest), margins(model), rows)
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(model))
    assert rfverify.load(tmp_path / "m.pkl", trust_pickle=True) == forest
    (tmp_path / "m.model").write_text(model.booster_.model_to_string(), encoding="utf-8-sig", newline="\r\n")
    assert assert_agrees(tmp_path / "m.model").forest == forest.replace(class_labels=None)


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"flag": TARGETS["two"], "kind": FRAME.town.cat.as_ordered()}, "auto"),
        ({"flag": TARGETS["two"], "kind": FRAME.floor.cat.as_ordered()}, "auto"),
        ({"flag": TARGETS["two"], "kind": FRAME.floor}, "auto"),
        ({"kind": FRAME.floor, "rooms": np.roll(FRAME.floor.cat.codes, 1)}, ["rooms"]),
        ({"kind": FRAME.floor.cat.add_categories(30), "line": FRAME.town.cat.codes.clip(0)}, ["line"]),
    ],
)
def test_categories_are_placed_for_sure_or_asked_for(columns, named):
    frame = pd.DataFrame(columns)
    model = fitted("regression", frame, named)
    for unhelpful in (None, "other"):
        with pytest.raises(InputError, match=r"which features have the pandas categories \[.*--categories"):
            rfverify.load(model, categories=unhelpful)
    for categories in ("kind", ["kind"], frame):
        assert code_answers(model, frame, categories=categories) == model.predict(frame).tolist()
    assert rfverify.predict(model, frame).y.tolist() == model.predict(frame).tolist()
    model.booster_.save_model("m.txt")
    assert CliRunner().invoke(cli, ["convert", "m.txt", "m.json", "--categories", "kind"]).exit_code == 0
    assert rfverify.load("m.json") == rfverify.load(model, categories="kind")


@pytest.mark.filterwarnings("ignore:.*eval_set")  # In 4.7, eval_y takes no text.
def test_labels_and_early_stopping():
    words = np.array(["low", "mid", "high"])[TARGETS["three"]]
    model = LGBMClassifier(**SMALL | {"n_estimators": 50}, learning_rate=1, early_stopping_round=2)
    model.fit(HOLED[:150], words[:150], eval_set=[(HOLED[150:], words[150:])])
    forest = assert_agrees(model, margins(model)).forest
    assert forest.class_labels == ("high", "low", "mid")
    assert forest.tree_count == 3 * model.best_iteration_ < 150


def test_the_cutoff_is_where_lightgbm_changes_class():
    model = fitted("two", n_estimators=1, min_child_samples=1000, sigmoid=0.7)
    cutoff = rfverify.load(model).cutoff
    for margin, expected in ((cutoff, 0), (np.nextafter(cutoff, 1), 1)):
        model.booster_.set_leaf_output(0, 0, margin)
        assert model.predict(HOLED[:1]).tolist() == [expected]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LGBMClassifier, "LGBMClassifier is not fitted"),
        (lambda: fitted("regression", linear_tree=True), "fit without linear_tree"),
        (lambda: fitted("regression", reg_sqrt=True), "fit without reg_sqrt"),
        (lambda: fitted("two", objective="cross_entropy_lambda"), "'cross_entropy_lambda' is not read"),
        (lambda: fitted("two", objective="regression"), "is for LGBMRegressor"),
        (lambda: fitted("two", pred_early_stop=True), "pred_early_stop"),
        (lightgbm.CVBooster, "each of its boosters"),
        (lambda: lightgbm.Dataset(HOLED, TARGET), "Dataset is no model"),
    ],
)
def test_refusals(model, cause):
    with pytest.raises(InputError, match=cause):
        rfverify.load(model())
