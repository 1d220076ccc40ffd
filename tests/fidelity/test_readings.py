"""A narrower format sends a reading that lies on a threshold the way that the model does."""

import json

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, KBinsDiscretizer, OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

import rfverify
from rfverify.generators.lowering.program import lower
from rfverify.harness.engine.stumps import stumps
from rfverify.model.forest_file import dump_forest, parse_forest
from rfverify.model.numbers import Q16_16, number_format
from tests.support import need


def below(reading, *, on_readings=True, **fields):
    """A stump that gives 1 from the reading up, as `u < reading` does."""
    threshold = np.nextafter(reading, -np.inf)
    return stumps(
        "average",
        [(0, 1)],
        threshold=threshold,
        feature_readings=[[reading] if on_readings else None],
        **fields,
    )


def answers(forest, values, numbers="q16.16"):
    return rfverify.predict(forest, values, numbers=numbers).y.tolist()


def test_the_threshold_is_a_step_below_the_rounded_reading():
    assert lower(below(0.7), Q16_16).threshold[0] == 45874
    assert answers(below(0.7), [0.6, 0.7, 0.8]) == [0, 1, 1]


def test_a_forest_without_the_field_rounds_down_as_before():
    forest = below(0.7, on_readings=False)
    assert json.loads(dump_forest(forest))["version"] == 1
    assert lower(forest, Q16_16).threshold[0] == 45875


@pytest.mark.parametrize("numbers", ["q12.4", "q16.16", "float32"])
def test_every_reading_of_a_decimal_grid_goes_its_way(numbers):
    grid = np.arange(-60, 60) / 10
    for reading in grid:
        assert answers(below(reading), grid, numbers) == (grid >= reading).tolist()
        at_most = stumps("average", [(0, 1)], threshold=reading, feature_readings=[[reading]])
        assert answers(at_most, grid, numbers) == (grid > reading).tolist()


@pytest.mark.parametrize("numbers", ["q8.0", "q8.1", "q8.8", "int8"])
@pytest.mark.parametrize("limit", [1e-5, 2.5, -3 + 1e-9, 3.0])
def test_whole_numbers_keep_their_way(numbers, limit):
    whole = np.arange(-5.0, 6)
    answered = np.array(answers(below(limit), whole, numbers))
    assert ((answered > 0) == (whole >= limit)).all()


def test_a_set_keeps_its_mark_and_moves_its_readings():
    """As for XGBoost with missing=0: what is below 0.7 goes left, but for 0."""
    intervals = [(-np.inf, -1e-45), (1e-45, np.nextafter(0.7, 0))]
    forest = below(0.7, left_intervals=[intervals, None, None])
    assert answers(forest, [-0.1, 0, 0.1, 0.6, 0.7]) == [0, 1, 0, 0, 1]
    assert lower(forest, Q16_16).intervals[0] == ((-np.inf, -1), (1, 45874))


def test_the_file_keeps_the_fields_and_says_its_version():
    forest = below(0.7, missing_marks=[-999])
    text = dump_forest(forest)
    assert (json.loads(text)["version"], parse_forest(text)) == (3, forest)
    assert len({forest.digest, below(0.7).digest, below(0.7, on_readings=False).digest}) == 3
    with pytest.raises(rfverify.InputError, match="needs version 3"):
        parse_forest(text.replace('"version": 3', '"version": 2'))


@pytest.mark.parametrize(
    "fields",
    [
        {"feature_readings": [0.7]},
        {"feature_readings": [[np.nan]]},
        {"feature_readings": [[0.7], None]},
        {"feature_readings": True},
        {"missing_marks": ["none"]},
        {"missing_marks": [np.inf]},
    ],
)
def test_malformed_fields_are_refused(fields):
    with pytest.raises(rfverify.MalformedForest, match=next(iter(fields))):
        below(0.7).replace(**fields)


def test_a_core_that_rounds_down_is_not_proved():
    need("icarus")
    intervals = [(-0.3, -0.1), (0.1, np.nextafter(0.7, 0))]
    for forest in below(0.7), below(0.7, left_intervals=[intervals, None, None]):
        assert rfverify.prove(forest, "verilog")
        assert rfverify.mutate(forest, "verilog", runners="icarus", mutants=12)
        floored = lower(forest.replace(feature_readings=None), number_format("q16.16"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                "rfverify.generators.lowering.program._splits",
                lambda *_, p=floored: (p.threshold, p.intervals),
            )
            assert not rfverify.prove(forest, "verilog")
            assert not rfverify.verify(forest, "verilog", runners="icarus")


def boosted(**options):
    return XGBRegressor(n_estimators=4, max_depth=4, n_jobs=1, **options)


def grown():
    return RandomForestRegressor(2, random_state=0)


def bins(strategy):
    return KBinsDiscretizer(10, encode="ordinal", strategy=strategy, quantile_method="averaged_inverted_cdf")


MODELS = {
    "forest": lambda: [grown()],
    "scaled forest": lambda: [StandardScaler(), grown()],
    "histogram boosting": lambda: [HistGradientBoostingRegressor(max_iter=4, max_bins=16)],
    "lightgbm": lambda: [LGBMRegressor(n_estimators=4, verbose=-1)],
    "xgboost": lambda: [boosted()],
    "exact xgboost": lambda: [boosted(tree_method="exact")],
    "scaled xgboost": lambda: [StandardScaler(), boosted()],
    "a fractional mark": lambda: [boosted(missing=0.3)],
    "an imputed mark": lambda: [SimpleImputer(missing_values=0.3), boosted()],
    "binarizer": lambda: [Binarizer(threshold=0.1), boosted()],
    "quantile bins": lambda: [bins("quantile"), grown()],
    "uniform bins": lambda: [bins("uniform"), grown()],
    "fractions as categories": lambda: [OneHotEncoder(handle_unknown="ignore"), grown()],
}


@pytest.mark.parametrize("kind", MODELS)
def test_fresh_readings_of_a_decimal_grid_reach_the_models_leaves(kind):
    rows = np.random.default_rng(0).uniform(-1, 4, (2400, 3)).round(1)
    truth = np.sin(3 * rows[:, 0]) + rows[:, 1] * rows[:, 2]
    model = make_pipeline(*MODELS[kind]()).fit(rows[:400], truth[:400])
    forest = rfverify.load(model)
    for numbers in ("q16.16", "float32"):
        assert rfverify.predict(forest, rows, numbers=numbers).y == pytest.approx(
            model.predict(rows), abs=1e-4
        )
        assert rfverify.emit(forest, "sv" if numbers == "q16.16" else "c", numbers=numbers)


@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_xgboosts_training_values_keep_their_way_though_they_are_no_decimals(steps):
    rows = np.random.default_rng(0).choice(np.sqrt(np.arange(2, 40)), (400, 2))
    model = make_pipeline(*steps, boosted()).fit(rows, np.sin(5 * rows).sum(axis=1))
    for numbers in ("q16.16", "float32"):
        assert rfverify.predict(model, rows, numbers=numbers).y == pytest.approx(
            model.predict(rows), abs=1e-4
        )


def test_midpoints_in_a_file_of_xgboosts_keep_the_formats_own_steps_apart():
    """The file does not say that the method was `exact`, whose thresholds lie halfway between these steps."""
    rows = np.random.default_rng(0).integers(0, 40, (400, 2)) / 16
    model = boosted(tree_method="exact").fit(rows, np.sin(5 * rows).sum(axis=1) * 1000)
    model.save_model("exact.json")
    assert rfverify.predict("exact.json", rows, numbers="q16.4").y == pytest.approx(
        model.predict(rows), abs=0.2
    )


@pytest.mark.parametrize("scale", [1, 100])
def test_whole_numbers_and_measurements_of_many_digits_list_no_readings(scale):
    rows = np.random.default_rng(0).normal(size=(300, 20)) * scale
    rows = rows.round() if scale > 1 else rows
    for model in grown(), RandomForestRegressor(20, max_depth=1, random_state=0):
        assert rfverify.load(model.fit(rows, rows.sum(axis=1))).feature_readings is None


def test_a_training_value_just_above_a_decimal_keeps_its_way():
    """In float32, nine times 0.1 is 0.90000004."""
    rows = np.random.default_rng(0).integers(0, 20, (300, 2)).astype(np.float32) * np.float32(0.1)
    model = boosted().fit(rows, np.sin(9 * rows).sum(axis=1))
    assert rfverify.predict(model, rows, numbers="q16.16").y == pytest.approx(model.predict(rows), abs=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["lightgbm", "histogram boosting"])
def test_a_reading_between_training_values_has_their_type(kind, dtype):
    rows = (np.random.default_rng(0).integers(0, 14, (400, 1)) / 5).astype(dtype)
    (model,) = MODELS[kind]()
    model.fit(rows, np.sin(9 * rows[:, 0]))
    fresh = (np.arange(28)[:, None] / 10).astype(dtype)
    for numbers in ("q16.16", "float32"):
        assert rfverify.predict(model, fresh, numbers=numbers).y == pytest.approx(
            model.predict(fresh), abs=1e-4
        )
