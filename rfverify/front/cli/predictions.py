"""The reference's answers as CSV, one line for each sample."""

import csv
import re
from typing import TextIO

import numpy as np

from rfverify.common.errors import InputError
from rfverify.common.text import counted
from rfverify.model.forest import Forest
from rfverify.model.numbers import NumberFormat
from rfverify.oracle.encoder import as_taken
from rfverify.oracle.hold import held_samples
from rfverify.oracle.ports import digits, representable
from rfverify.oracle.reference import evaluate
from rfverify.samples.loading import Samples

_CELLS_AT_ONCE = 2_000_000


def write_predictions(
    out: TextIO,
    forest: Forest,
    samples: Samples,
    numbers: NumberFormat,
    *,
    with_scores: bool,
    with_probabilities: bool,
) -> list[str]:
    """A sample with no answer keeps its line, blank, so that lines stay in step. Returns notes on those."""
    values = as_taken(forest, samples.values, numbers)
    held = (
        np.arange(len(values)) if samples.times is None else held_samples(samples.times, forest.sampling_time)
    )
    fits = representable(values, numbers)
    answered = (held >= 0) & fits[held]
    evaluate(forest, values[:0], numbers)  # A refusal comes before any output.
    labels = [as_cell(label) for label in forest.class_labels or ()]
    combining, outputs = forest.combining, forest.combining.outputs(numbers)
    scores_are_probabilities = combining.scores_are_probabilities and numbers.is_float
    probabilities = outputs.scores if scores_are_probabilities else outputs.probabilities
    if with_probabilities and not probabilities:
        raise InputError(
            "--probabilities needs a soft vote or a classifier with a link, in float64 or float32"
        )
    header = [
        *(["y"] if outputs.y == 1 else (f"y_{k}" for k in range(outputs.y))),
        *(["label"] if labels else []),
        *(f"score_{k}" for k in range(outputs.scores if with_scores else 0)),
        *(f"probability_{k}" for k in range(probabilities if with_probabilities else 0)),
    ]
    # By itself, csv quotes only the line end that it writes.
    has_return = any("\r" in label for label in labels)
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_ALL if has_return else csv.QUOTE_MINIMAL)
    writer.writerow(header)
    step = max(1, _CELLS_AT_ONCE // (forest.feature_count + outputs.total))
    for first in range(0, len(values), step):
        part = slice(first, first + step)
        answers = evaluate(forest, values[held[part][answered[part]]], numbers)
        shown = [answers.scores] if with_scores else []
        if with_probabilities:
            shown.append(answers.scores if scores_are_probabilities else answers.probabilities)
        columns = []
        if combining.gives_class:
            classes = answers.y.astype(np.intp).tolist()
            columns += [list(map(str, classes)), *([[labels[index] for index in classes]] if labels else [])]
        else:
            shown.insert(0, answers.y.reshape(-1, outputs.y))
        columns += [
            [digits(value, numbers) for value in column] for table in shown for column in table.T.tolist()
        ]
        lines = zip(*columns, strict=True)
        writer.writerows(next(lines) if known else [""] * len(header) for known in answered[part].tolist())

    problems = {
        f"with a value that {numbers.name} cannot carry": ~answered & (held >= 0),
        "before the first evaluation": held < 0,
    }
    notes = [
        f"no answer for {counted(int(rows.sum()), 'sample')} {why}; a blank line stands for each"
        for why, rows in problems.items()
        if rows.any()
    ]
    if samples.times is not None and not forest.sampling_time:
        notes.append("the model has no sampling time, so every sample is evaluated")
    return notes


def as_cell(label: object) -> str:
    """A label that no spreadsheet takes for a formula."""
    text = str(label).encode(errors="backslashreplace").decode()
    is_number = re.fullmatch(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?", text)
    return "'" + text if re.match(r"\s*[-=+@]|[\t\r]", text) and not is_number else text
