"""The causes that an audit can name. `fault_models` says what code with each of them would answer."""

import math
from typing import NamedTuple

from rfverify.harness.audit.arithmetic import Fault, digits
from rfverify.model.combining import Combining
from rfverify.model.forest import Forest
from rfverify.model.steps import LinkFunction

LESS_THAN = Fault("less_than", "the code tests `<` where the model tests `<=`")
# XGBoost's thresholds are float32. Code compares with them as such, or with their digits read as float64.
_AT_MOST = "the code tests `<=` where XGBoost tests `<`"
AT_MOST = [
    Fault("less_or_equal", _AT_MOST, spec, advice="Make each test `<`, against a float32 constant")
    for spec in (None, "float32")
]
NO_CAST = Fault("float32_cast_ignored", "the code ignores the library's cast of the inputs to float32")
CAST = Fault("float32_cast_added", "the code casts the inputs to float32, and the model does not")
SINGLE_THRESHOLDS = Fault("float32_thresholds", "the thresholds are rounded to the nearest float32")
# Not a fault: the code starts from the library's thresholds, as an exporter does.
STATED = Fault("stated_thresholds", "")
# Each has what the code takes the input for: Treelite sends some of LightGBM's missing values as it sends 0.
_SENTINEL = "a finite input is read as missing when its low 32 bits are all ones"
SENTINELS = [Fault("input_read_as_missing", _SENTINEL, value) for value in (math.nan, 0.0)]
HARD_VOTE = Fault(
    "hard_vote", "each tree casts a hard vote, where the model averages probabilities (soft vote)"
)
LAST_WINS = Fault("tie_rule", "a tie goes to the last class, where the model takes the first")
LABEL = Fault("label_for_index", "the code gives the class's label where its index is expected")
SHARES = Fault("shares_for_counts", "the scores are shares of the trees where counts are expected")
UNDIVIDED = Fault("undivided_sum", "the sum over the trees is not divided by their number")
NO_BASE = Fault("base_score_ignored", "the sums start at 0, and not at the model's base score")
THRESHOLD_DIGITS = [
    *digits("rounded_thresholds", "the thresholds", is_rounding=False),
    Fault("rounded_thresholds", "the thresholds are cut to integers", "cut"),
]
NAN_WAYS = [
    Fault("nan_direction", f"NaN {words}, where the model has a direction for each split", way)
    for way, words in (
        ("right", "always goes right"),
        ("left", "always goes left"),
        ("opposite", "goes the opposite way"),
        ("zero", "is read as 0"),
    )
]
CATEGORY_READINGS = [
    Fault("category_reading", f"{words}, unlike in the model", way)
    for way, words in (
        ("cut", "a category's fraction is cut off, and a negative input is in no set"),
        ("exact", "an input with a fraction is in no set of categories"),
    )
]
COUNTERS = [
    Fault("wrapped_counter", f"the vote counter has 8 bits and wraps at {top} trees", top)
    for top in (256, 128)
]
READ_AS_MISSING = [
    Fault(
        "number_read_as_missing",
        f"the code takes {value:g} for a missing value, where the model compares it like any other number",
        value,
        advice="Remove that test; or, if an XGBoost model was fitted so, say it with --missing-value",
    )
    for value in (0.0, -1.0, -999.0, -9999.0)
]
MORE_TREES = Fault(
    "more_trees",
    "the code has the model's trees and others besides, such as the rounds after the best one",
    advice="Export only the model's trees, or audit against the model that has them all",
)
ANOTHER_FIT = Fault(
    "another_fit",
    "the code's splits and leaves are not the model's, though its answers are alike, as in code from another fit",
    advice="Export this model again, or audit against the model that the code was made from",
)


def marks_as_numbers(marks: set[float]) -> list[Fault]:
    numbers = " and ".join(f"{mark:g}" for mark in sorted(marks))
    text = f"the code compares {numbers} like any other number, where the model takes it for a missing value"
    advice = (
        "Pass NaN in its place, if the code sends NaN where the model does; otherwise use another exporter"
    )
    return [Fault("missing_value_ignored", text, advice=advice)] if marks else []


def fewer_trees(count: int, total: int) -> Fault:
    text = f"the code has only the first {count:,} of the model's {total:,} trees"
    advice = "Export them all, or audit against the model that ends there"
    return Fault("fewer_trees", text, count, advice=advice)


def other_base_score(offsets: tuple[float, ...]) -> Fault:
    amounts = ", ".join(f"{offset:+.6g}" for offset in offsets[:10]) + ", ..." * (len(offsets) > 10)
    text = f"the sums are off by a constant, {amounts}, as with another base score"
    return Fault("other_base_score", text, offsets, advice="Subtract that from the sums, before any link")


def feature_order(inputs: dict[int, int], forest: Forest) -> Fault:
    """`inputs` has, for each feature that the code takes from another place, that place."""
    names = [f" ({name!r})" for name in forest.feature_names or ()] or [""] * forest.feature_count
    moves = [f"feature {feature}{names[feature]} from input {place}" for feature, place in inputs.items()]
    more = f", and {len(moves) - 12:,} more" * (len(moves) > 12)
    text = f"the code takes the features in another order: {', '.join(moves[:12])}{more}"
    advice = "Pass them in the code's order, or export it again with the model's"
    return Fault("feature_order", text, tuple(inputs.items()), advice=advice)


class OtherLink(NamedTuple):
    link: LinkFunction | None
    decides: bool
    """Whether the class is chosen from the values that show, and not from the sums."""


def other_links(combining: Combining) -> list[Fault]:
    """Each link, or none, in place of the model's."""
    own, sigmoid = combining.link, "a sigmoid for each sum" if combining.sum_count > 1 else "a sigmoid"
    words: dict[LinkFunction, str] = {"exp": "exp", "sigmoid": sigmoid, "softmax": "a softmax"}
    links = [link for link in words if link != "softmax" or combining.sum_count > 1]
    ways: list[tuple[str, str, LinkFunction | None, str]]
    if own is None:
        text = "the code applies {} to the sums, and the model gives them as they are"
        ways = [("link_added", text.format(words[link]), link, "Remove it") for link in links]
    else:
        step = words[own] + f" (after dividing by {combining.link_divisor:g})" * (combining.link_divisor != 1)
        text = f"the code gives the raw sums, where the model applies {step}"
        ways = [("link_left_out", text, None, "Apply that to the sums")]
        text, advice = (
            f"the code applies {{}}, where the model applies {step}",
            "Apply the model's in its place",
        )
        others = [link for link in links if link != own or combining.link_divisor != 1]
        ways += [("other_link", text.format(words[link]), link, advice) for link in others]
    return [
        Fault(name, text, OtherLink(link, decides), advice=advice)
        for name, text, link, advice in ways
        for decides in (False, True)[: 1 + combining.gives_class]
    ]
