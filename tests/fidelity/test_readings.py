"""Fixed point sends a reading that lies on a threshold the way that the model does."""

import json

import numpy as np
import pytest

import rfverify
from rfverify.generators.lowering.program import lower
from rfverify.harness.stumps import stumps
from rfverify.model.forest_file import dump_forest, parse_forest
from rfverify.model.numbers import Q16_16, number_format
from tests.support import need


def below(reading, *, on_readings=True, **fields):
    """A stump that gives 1 from the reading up, as `u < reading` does."""
    threshold = np.nextafter(reading, -np.inf)
    return stumps("average", [(0, 1)], threshold=threshold, thresholds_on_readings=[on_readings], **fields)


def answers(forest, values, numbers="q16.16"):
    return rfverify.predict(forest, values, numbers=numbers).y.tolist()


def test_the_threshold_is_a_step_below_the_rounded_reading():
    assert lower(below(0.7), Q16_16).threshold[0] == 45874
    assert answers(below(0.7), [0.6, 0.7, 0.8]) == [0, 1, 1]


def test_a_forest_without_the_field_rounds_down_as_before():
    forest = below(0.7, on_readings=False)
    assert json.loads(dump_forest(forest))["version"] == 1
    assert lower(forest, Q16_16).threshold[0] == 45875


@pytest.mark.parametrize("numbers", ["q12.4", "q12.8", "q16.16", "q12.20"])
def test_every_reading_of_a_decimal_grid_goes_its_way(numbers):
    grid = np.arange(-60, 60) / 10
    for reading in grid:
        assert answers(below(reading), grid, numbers) == (grid >= reading).tolist()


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
        {"thresholds_on_readings": [2]},
        {"thresholds_on_readings": [True, True]},
        {"thresholds_on_readings": True},
        {"missing_marks": ["none"]},
        {"missing_marks": [np.inf]},
    ],
)
def test_malformed_fields_are_refused(fields):
    with pytest.raises(rfverify.MalformedForest, match=next(iter(fields))):
        below(0.7).replace(**fields)


def test_a_core_that_rounds_down_is_not_proved():
    need("icarus")
    intervals = [(-0.3, -0.1), (0.1, 0.7)]
    for forest in below(0.7), below(0.7, left_intervals=[intervals, None, None]):
        assert rfverify.prove(forest, "verilog")
        assert rfverify.mutate(forest, "verilog", runners="icarus", mutants=12)
        floored = lower(forest.replace(thresholds_on_readings=None), number_format("q16.16"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                "rfverify.generators.lowering.program._splits",
                lambda *_, p=floored: (p.threshold, p.intervals),
            )
            assert not rfverify.prove(forest, "verilog")
            assert not rfverify.verify(forest, "verilog", runners="icarus")
