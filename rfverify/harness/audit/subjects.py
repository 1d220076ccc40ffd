"""Get hold of the code to audit, and of the model as that code should see it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.errors import InputError
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.audit.constants import lines_of
from rfverify.harness.audit.edited import GENERATOR, edits, read_emitted
from rfverify.harness.settings import Settings
from rfverify.importers.loading import Model, load_model
from rfverify.model.numbers import FLOAT64, NumberFormat, number_format
from rfverify.runners.foreign.base import Adapter, Code, library_of
from rfverify.runners.foreign.binary import BINARY, read_binary
from rfverify.runners.foreign.feature_types import as_integer_type, feature_type
from rfverify.runners.foreign.registry import ADAPTERS

COMMAND = "command"
_CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".hpp", ".ino")


@dataclass(frozen=True)
class Subject:
    code: Code
    model: Model
    """What the code computes. That may be only the last step of the user's pipeline."""
    samples: Floats
    """The user's own, in the units that the code takes."""
    lines: list[str] = field(default_factory=list)
    """Those of the user's source code that may hold a test which the model does not have."""
    notes: list[str] = field(default_factory=list)


def without_encodings(model: Model) -> Model:
    if not model.forest.feature_encodings:
        return model
    note = "the encodings were left out: another tool's code is given values in the model's own units"
    return replace(model, forest=model.forest.replace(feature_encodings=None), notes=(*model.notes, note))


def find_subject(
    model: Model,
    settings: Settings,
    generator: str,
    source: Path | None,
    samples: Floats | None,
    functions: Sequence[str] = (),
) -> Subject:
    for option, values in (("target", settings.targets), ("numbers", settings.numbers)):
        if len(values) > 1:
            raise InputError(f"an audit is of one piece of code, so --{option} takes one name")
    target = settings.targets[0].lower() if settings.targets else None
    read_type = number_format if generator == GENERATOR else feature_type
    numbers = read_type(settings.numbers[0]) if settings.numbers else None
    own = np.zeros((0, model.forest.feature_count)) if samples is None else samples
    if generator == COMMAND:
        if source or target:
            raise InputError("--command takes no --source or --target")
        return Subject(Code(COMMAND, COMMAND, numbers or FLOAT64, {}), model, own)
    if generator == BINARY and source:
        settings.require_no_build()
        code = read_binary(source, settings.numbers, settings.code.name, functions)
        if model.forest.feature_encodings:
            raise InputError("this model's code takes codes from its encoder; use `rfverify prove --binary`")
        return Subject(code, model, own)
    if generator == GENERATOR:
        if not source:
            raise InputError("--generator rfverify needs --source; `rfverify verify` checks unedited code")
        code = read_emitted(source, target, numbers)
        lines, notes = edits(code, model.forest)
        return Subject(code, model, own, lines, notes)
    adapter = ADAPTERS[generator]
    numbers = numbers and as_integer_type(numbers)
    if source:
        code = adapter.read(source)
        if code.target == "c" and (target == "cpp" or (not target and source.suffix in _CPP_SUFFIXES)):
            code = replace(code, target="cpp")
        if target not in (None, code.target) or numbers not in (None, code.numbers):
            raise InputError(f"{source} is {code.target} code that takes {code.numbers.name}")
    else:
        code = _export(adapter, model, target or adapter.targets[0], numbers or adapter.feature_types[0])
    lines = list(lines_of(code.files.values())) if source and code.target in LANGUAGES else []
    if not model.scalers or _exports_whole(adapter, model):
        return Subject(code, model, own, lines)

    if model.estimator is None or model.preprocessing is None:
        raise InputError(f"{generator}'s code takes scaled inputs: leave out --scaler, and scale the samples")
    note = (
        f"{generator} exports only the pipeline's last step, which was audited on encoded and scaled inputs"
    )
    bare = load_model(model.estimator, mode=model.forest.aggregation if model.soft_forest else None)
    if bare.forest.cutoff != model.forest.cutoff:  # A wrapper around the pipeline has moved it.
        if bare.forest.class_labels != model.forest.class_labels:
            raise InputError(
                f"{generator}'s code lacks the model's threshold on its first class: use --command"
            )
        bare = replace(bare, forest=bare.forest.replace(cutoff=model.forest.cutoff))
    prepared = (
        model.preprocessing.prepared(own.astype(model.input_type))
        if len(own)
        else np.zeros((0, bare.forest.feature_count))
    )
    return Subject(code, bare, prepared.astype(np.float64), lines, [note])


def _exports_whole(adapter: Adapter, model: Model) -> bool:
    """Whether the tool's code holds the pipeline's steps too."""
    from rfverify.importers.pipelines.scalers import is_scaler

    takes = adapter.takes_scalers and library_of(model.estimator) == "sklearn"
    return takes and all(map(is_scaler, model.scalers))


def _export(adapter: Adapter, model: Model, target: str, numbers: NumberFormat) -> Code:
    if target not in adapter.targets:
        raise InputError(f"for {adapter.name}, --target is {' or '.join(adapter.targets)}")
    if numbers not in adapter.feature_types:
        names = " or ".join(each.name for each in adapter.feature_types)
        raise InputError(f"for {adapter.name}, --numbers is {names}")
    if (estimator := model.estimator) is None:
        raise InputError(
            f"{adapter.package} exports only a fitted model: give its .skops or pickle file, "
            "or the exported code with --source"
        )
    if model.scalers and _exports_whole(adapter, model):
        from sklearn.pipeline import make_pipeline

        estimator = make_pipeline(*model.scalers, estimator)
    return adapter.export(estimator, target, numbers)
