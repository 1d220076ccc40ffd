"""Faults in the constants that the code exports. They are planted on a small forest that has every kind."""

from typing import Any

import numpy as np

from rfverify.common.options import CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine.stumps import stumps
from rfverify.harness.engine.trials import Trial
from rfverify.harness.mutation.mutant import Edit, Mutant, set_fields
from rfverify.model.numbers import NumberFormat
from rfverify.oracle.constants import exported

WRONG_COUNT, WRONG_SCALE = "wrong exported count", "wrong exported scale"
WRONG_TEXT, WRONG_TIME = "wrong name or label", "wrong sampling time"

# Elsewhere the code itself needs the count, so a wrong one stops the build or the first call.
_UNUSED_IN = {"FEATURE_COUNT": ("c", "matlab")}


def constant_mutants(numbers: NumberFormat, code: CodeOptions) -> tuple[Trial, list[Mutant]]:
    forest = stumps(
        "sum",
        [(0.25, -0.5)],
        feature_count=2,
        feature_names=["speed", "shift"],
        class_labels=["sound", "worn"],
        feature_categories=[None, ["day", "night"]],
        sampling_time=0.5,
    )
    trial = Trial(forest, numbers, np.array([[0.0, 0.0], [1.0, 1.0]]), code)

    def described(**fields: Any) -> Edit:
        return set_fields(forest=forest.replace(**fields))

    faults = {
        "FEATURE_COUNT": (WRONG_COUNT, set_fields(exported={"FEATURE_COUNT": 1})),
        "CLASS_COUNT": (WRONG_COUNT, set_fields(exported={"CLASS_COUNT": 3})),
        "SCALE_SHIFT": (WRONG_SCALE, set_fields(exported={"SCALE_SHIFT": trial.program.scale_shift - 1})),
        "SCALE_DIVISOR": (WRONG_SCALE, set_fields(exported={"SCALE_DIVISOR": 2})),
        "FEATURE_NAMES": (WRONG_TEXT, described(feature_names=["speed", "shifts"])),
        "CLASS_LABELS": (WRONG_TEXT, described(class_labels=["worn", "sound"])),
        "FEATURE_1_LABELS": (WRONG_TEXT, described(feature_categories=[None, ["day"]])),
        "SAMPLING_TIME": (WRONG_TIME, described(sampling_time=0.501)),
    }
    mutants = []
    for name, (kind, edit) in faults.items():
        targets = [
            target
            for target in _UNUSED_IN.get(name, LANGUAGES)
            if any(one.startswith(name) for one in exported(forest, numbers, target))
        ]
        mutants += [Mutant(kind, f"{name} of a small forest", edit, only=targets, is_optional=True)] * bool(
            targets
        )
    return trial, mutants
