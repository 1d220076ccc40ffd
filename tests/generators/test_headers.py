"""A file's header tells its caller what is missing, how to round, and in hardware what each index stands for."""

import re

import pytest

import rfverify
from rfverify.generators.languages import LANGUAGES
from tests.proof.cores import HARDWARE
from tests.support import grown

MARKED = grown("vote", features=6).replace(missing_marks=[0, 0, 0, -999, 0, None])


def words(forest, target, **options):
    """Each file, with the lines of its comments joined."""
    files = rfverify.emit(forest, target, **options).values()
    return [re.sub(r"\s*\n\s*(//|--|\*|%)?\s*", " ", text) for text in files]


@pytest.mark.parametrize(
    ("target", "dialect"), [(name, one) for name, own in LANGUAGES.items() for one in ("", *own.dialects)]
)
def test_every_file_says_what_is_missing(target, dialect):
    marks = "0.0 in features 0 to 2, 4; -999.0 in feature 3."
    if LANGUAGES[target].is_hardware:
        plain, marked = (
            "Missing values: none. q16.16 has no NaN.",
            f"Missing values: {marks} q16.16 has no NaN.",
        )
    else:
        plain, marked = "Missing values: NaN.", f"Missing values: NaN; {marks}"
    assert all(plain in text for text in words(grown("vote"), target, dialect=dialect))
    assert all(marked in text for text in words(MARKED, target, dialect=dialect))


@pytest.mark.parametrize("mark", [-999.0, 0.5])
def test_a_mark_that_the_format_lacks_is_not_promised(mark):
    forest = grown("vote", splits=1, features=1)
    forest = forest.replace(threshold=[2.5, 0, 0], missing_marks=[mark])
    expected = f"Missing values: none. uint8 has no NaN, and cannot hold the model's {mark} in every feature."
    assert expected in words(forest, "python", numbers="uint8")[0]


def test_fixed_point_says_how_to_round_where_the_thresholds_rely_on_it():
    forest = grown("vote").replace(feature_readings=[None, [0.7], None])
    for target in HARDWARE:
        assert "to the nearest step of 2^-16, ties upward" in words(forest, target)[0]
        assert "Round each" not in words(grown("vote"), target)[0]
    whole = forest.replace(threshold=forest.threshold.round())
    for numbers in ("float32", "int16"):
        assert "Round each" not in words(whole, "python", numbers=numbers)[0]


@pytest.mark.parametrize("shape", ["nested", "compact", "fast"])
@pytest.mark.parametrize("target", HARDWARE)
def test_a_core_lists_every_label_whole(target, shape):
    labels = ["red", "µ", "x" * 60 + "1", "x" * 60 + "2"]
    forest = grown("sum", trees=3).replace(
        link=None, feature_categories=[None, labels, [7, 9]], class_labels=["a", "b", "c"]
    )
    (text,) = words(forest, target, shape=shape)
    long = f'"{"x" * 60}" and then'
    assert f'feature_1_labels, by index: 0 is "red" 1 is "%C2%B5" 2 is {long} "1" 3 is {long} "2"' in text
    assert 'feature_2_labels, by index: 0 is "7" 1 is "9"' in text
    assert 'class_labels, by index: 0 is "a" 1 is "b" 2 is "c"' in text
