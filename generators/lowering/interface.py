"""What emitted code shows its caller, in any language: its sizes, its texts, and what each output is."""

from collections.abc import Sequence
from typing import NamedTuple

from rfverify.generators.lowering.program import Program
from rfverify.model.forest import Forest
from rfverify.model.numbers import IntegerFormat


class SumArray(NamedTuple):
    """The output that the sums become, unless there is one sum and it is a plain number."""

    name: str
    function: str
    length: int
    count_name: str


def counts(program: Program) -> dict[str, int]:
    """The constants that give the arrays' lengths."""
    forest, outputs = program.forest, program.outputs
    every = {
        "FEATURE_COUNT": forest.feature_count,
        "CLASS_COUNT": forest.class_count,
        "SCORE_COUNT": outputs.scores if outputs.scores != forest.class_count else 0,
        "OUTPUT_COUNT": forest.output_count,
        "PROBABILITY_COUNT": outputs.probabilities,
    }
    return {name: program.exported.get(name, count) for name, count in every.items() if count}


def scale(program: Program) -> dict[str, int]:
    """In an integer format, a sum stands for sum / 2^SCALE_SHIFT / SCALE_DIVISOR. Votes are plain counts."""
    if not isinstance(program.numbers, IntegerFormat) or program.adds == "class":
        return {}
    both = {"SCALE_SHIFT": program.scale_shift, "SCALE_DIVISOR": program.forest.meaning.divisor or 1}
    return {name: program.exported.get(name, value) for name, value in both.items()}


def sum_array(program: Program) -> SumArray | None:
    if not program.outputs.arrays:
        return None
    count_name = next(
        name for name in ("OUTPUT_COUNT", "SCORE_COUNT", "CLASS_COUNT") if name in counts(program)
    )
    return SumArray(*program.outputs.arrays[0], count_name)


def lookups(forest: Forest) -> dict[str, Sequence[object]]:
    """The texts that the code exports. A feature with categories takes an index into its labels."""
    texts = {"feature_names": forest.feature_names, "class_labels": forest.class_labels}
    texts |= {
        f"feature_{index}_labels": labels for index, labels in enumerate(forest.feature_categories or ())
    }
    return {name: labels for name, labels in texts.items() if labels}


def descriptions(program: Program) -> dict[str, str]:
    """What `y` and the scores are, for comments."""
    meaning = program.forest.meaning
    value = "the mean of the trees" if meaning.divisor else "the base score plus the trees' leaves"
    if program.link:
        value += f", through {program.link}"
    margin = "the margin" if meaning.sum_count == 1 else "the margin of each class"
    cut = "the margin" if meaning.sum_count == 1 else "the score of class 1"
    scores = "the mean probability of each class" if meaning.divisor else margin
    if scale(program):
        factor = " times SCALE_DIVISOR times 2 to the power SCALE_SHIFT"
        scores, value = f"{scores},{factor}", f"{value},{factor}"
    match program.decision:  # The templates test it too, where mypy cannot see a missing case.
        case "value":
            y = value
        case "argmax":
            y = "the first class with the highest score"
        case "cutoff":
            y = f"class 1 if {cut} is above the cut-off, and otherwise class 0"
    return {
        "y": y,
        "scores": "the number of trees that chose each class" if program.adds == "class" else scores,
    }
