"""What an encoded forest's codes keep of the model's branches, in words."""

from collections.abc import Iterator, Sequence

from rfverify.common.text import counted
from rfverify.model.forest import Forest
from rfverify.oracle.encoder import exactness
from rfverify.samples.columns import listed


def what_codes_keep(forest: Forest) -> Iterator[str]:
    lossy, without_nan, rounds = exactness(forest)
    if lossy:
        yield (
            f"The codes of {len(lossy):,} of the {counted(forest.feature_count, 'feature')} are not exact ranks, "
            "so a value near a threshold, or beyond the codes, can take another branch than in the model."
        )
    else:
        kept = f"With these ranks, every float32 {'or float64 ' * rounds}number takes the model's branches."
        yield kept + rounding_caveat(forest) * (not rounds)
    if without_nan:
        yield nan_warning(forest, without_nan)


def rounding_caveat(forest: Forest) -> str:
    """For a model that tells apart some float64 numbers that have one float32."""
    if forest.feature_readings:
        return (
            " But the one nearest to a reading on a threshold goes with that reading. "
            "Rounding any other float64 can take it across a threshold."
        )
    return " A float64 is rounded first, which can take it across a threshold."


def nan_warning(forest: Forest, features: Sequence[int]) -> str:
    names = listed([forest.feature_names[one] if forest.feature_names else one for one in features])
    return (
        f"Never pass NaN in the features {names}: it would count as the highest value, unlike in the model. "
        "`quantize` gives it a code, unless you give --no-missing."
    )
