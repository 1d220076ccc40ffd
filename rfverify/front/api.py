"""The Python API. A model is an estimator, a path, a mapping of fields or a `Forest`.

The keyword arguments that the functions share are described in keywords.py. The command line calls these too.
"""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from rfverify.common.arrays import default_float_errors
from rfverify.common.errors import CannotHold, InputError, Note, NotVerified
from rfverify.common.options import Allowance, CodeOptions
from rfverify.common.writing import require_writable, write_files
from rfverify.front import keywords
from rfverify.front.arguments import (
    Inputs,
    code_fields,
    listed_names,
    numbers_of,
    one_format,
    read_model,
    read_samples,
    require_forest_path,
    require_known,
    settings_of,
)
from rfverify.front.keywords import Names, PathLike
from rfverify.model.forest import Forest
from rfverify.model.forest_file import FORMAT, dump_forest

if TYPE_CHECKING:
    from rfverify.front.reports.files import PrintableReport
    from rfverify.front.reports.quantized import Quantized
    from rfverify.harness.compiled.model import CompiledModel
    from rfverify.oracle.reference import Answers


class Files(dict[str, str]):
    """Emitted text by file name. It prints as a list, since the text can run to megabytes."""

    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        sizes = [f"{name}: {len(text.splitlines()):,} lines" for name, text in self.items()]
        return "\n".join([*sizes, *(f"Note: {note}" for note in self.notes)])


def _warn(notes: Sequence[str]) -> None:
    """What the command line prints as notes. A script would otherwise never show them."""
    for note in notes:
        warnings.warn(note, Note, stacklevel=4)  # Past this function, the API's and its decorator.


@default_float_errors
def load(model: object, **options: Unpack[keywords.Reading]) -> Forest:
    """The model as a checked forest."""
    require_known(options, keywords.Reading)
    loaded = read_model(model, options)
    _warn(loaded.notes)
    return loaded.forest


@default_float_errors
def save(model: object, path: PathLike, **options: Unpack[keywords.Reading]) -> None:
    """Write the model as a forest file."""
    require_forest_path(Path(path))
    require_known(options, keywords.Reading)
    loaded = read_model(model, options)
    write_files({Path(path): dump_forest(loaded.forest)})
    _warn(loaded.notes)


@default_float_errors
def predict(model: object, samples: object, **options: Unpack[keywords.Predict]) -> "Answers":
    """The reference's `y`, `scores` and `probabilities` for an array, a DataFrame or a file of samples."""
    from rfverify.oracle.encoder import as_taken
    from rfverify.oracle.reference import evaluate

    require_known(options, keywords.Predict)
    loaded = read_model(model, options, samples)
    forest, values = loaded.forest, read_samples(samples, loaded, options).values
    numbers = one_format(options, forest)
    return evaluate(forest, as_taken(forest, values, numbers), numbers)


@default_float_errors
def emit(
    model: object,
    target: Names,
    out: PathLike | None = None,
    *,
    testbench: bool = False,
    check: bool = False,
    samples: object = None,
    **options: Unpack[keywords.Emit],
) -> Files:
    """The code to ship, by file name. With `out`, it is also written in that folder.

    With `check`, nothing is written, and `StaleCode` is raised unless `out` already holds that code.
    With `samples`, a number format is refused if it changes more of their answers than `max_changed`.
    """
    from rfverify.harness.commands.emit import emit, write_or_check

    require_known(options, keywords.Emit)
    if not (targets := listed_names(target)):
        raise InputError("emit needs a target")
    if check and out is None:
        raise InputError("check=True needs the folder to check")
    loaded = read_model(model, options, samples)
    emitted, notes = emit(
        loaded,
        targets,
        numbers=numbers_of(options, loaded.forest),
        code=CodeOptions(**code_fields(options)),
        testbench=testbench,
        samples=None if samples is None else read_samples(samples, loaded, options),
        max_changed=Allowance.parse(options.get("max_changed")),
    )
    if out is not None:
        write_or_check(Path(out), loaded.forest, emitted, check=check)
    files = Files(item for some in emitted.values() for item in some.items())
    files.notes = notes
    _warn(notes)
    return files


@default_float_errors
def quantize(
    model: object,
    path: PathLike | None = None,
    *,
    target: Names = (),
    samples: object = None,
    **options: Unpack[keywords.Quantize],
) -> "Quantized":
    """The smallest integer form that keeps the model's answers. With `path`, it is also saved as a forest file.

    Give the result's `forest` and `options` to `emit`. `CannotHold` says that nothing fits, with the table as a note.
    """
    from rfverify.front.reports.quantized import Quantized
    from rfverify.harness.commands.quantize import quantize
    from rfverify.harness.commands.quantize_forms import Wishes
    from rfverify.samples.scales import load_scales

    require_known(options, keywords.Quantize)
    if (out := None if path is None else Path(path)) is not None:
        require_forest_path(out, made_from=model)
        require_writable(out, like=f'"format": "{FORMAT}"')
    given: dict[str, Any] = dict(options)
    wishes = {one.name: given.pop(one.name) for one in fields(Wishes) if one.name in given}
    settings, loaded = settings_of(given, target), read_model(model, options, samples)
    table = None if samples is None else read_samples(samples, loaded, options)
    notes = [*loaded.notes, *(table.notes if table else ())]
    if wishes.get("scales") is not None:
        wishes["scales"], said = load_scales(wishes["scales"], loaded.forest, options.get("encoding"))
        notes += said
    _warn(notes)
    search = quantize(loaded, settings, Wishes(**wishes), table)
    _warn(search.notes)
    code = {name: value for name, value in given.items() if name in keywords.Code.__annotations__}
    result = Quantized(search, code, out)
    if search.problem:
        refusal = CannotHold(search.problem)
        refusal.add_note(str(result))
        raise refusal
    if result and out:
        write_files({out: dump_forest(result.forest)})
    return result


@default_float_errors
def verify(
    model: object,
    targets: Names = (),
    *,
    samples: object = None,
    shipped: PathLike | None = None,
    **options: Unpack[keywords.Verify],
) -> "PrintableReport":
    """Check the model's code on the targets, by default on all that are installed.

    The report is true only if it passed. With `shipped`, that folder must also hold the very code that is checked.
    """
    from rfverify.harness.commands.verify import verify

    if options.get("expected") is not None and samples is None:
        raise InputError("expected answers need their samples")
    require_known(options, keywords.Verify)
    given = Inputs(model, samples, options, answered=True)
    settings = settings_of(options, targets, given.model.forest)
    folder = None if shipped is None else Path(shipped)
    return given.named_in(verify(given.model, settings, samples=given.samples, shipped=folder))


@default_float_errors
def compile(
    model: object, *, threads: int = 1, samples: object = None, **options: Unpack[keywords.Compile]
) -> "CompiledModel":
    """The model's C, built for this machine and verified, behind the estimator's `predict` and `predict_proba`.

    Raises `NotVerified` unless that very library passes `verify`. `threads` may be -1, for every core.
    """
    from rfverify.harness.commands.verify import verify
    from rfverify.harness.compiled.library import library_backend, thread_count
    from rfverify.harness.compiled.model import CompiledModel

    require_known(options, keywords.Compile)
    thread_count(threads)
    settings = settings_of({**options, "numbers": "float64", "shape": "fast"}, "c")
    backend, runner = library_backend(settings)
    given = Inputs(model, samples, options, answered=True)
    if given.model.soft_forest:
        raise InputError("a hard vote does not give the estimator's answers; compile it without mode")
    if given.model.forest.feature_encodings:
        raise InputError("a quantized forest's code takes integers; compile the model that it was made from")
    report = given.named_in(verify(given.model, settings, samples=given.samples, backends=[backend]))
    if not report:
        raise NotVerified(str(report))
    ((library, rows),) = runner.ran
    witnesses = rows[0 if given.values is None else len(given.values) :].copy()
    model, samples = _anchored(model), _anchored(samples)
    kept = {**options, "scaler": _anchored(options.get("scaler"))}
    kept.pop("progress", None)
    kept.pop("status", None)
    recipe = partial(_recipe, model, samples, kept, given.model.forest.digest)
    return CompiledModel(given.model, library, witnesses, report, threads, recipe)


def _anchored(source: object) -> object:
    return Path(source).absolute() if isinstance(source, str | os.PathLike) else source


def _recipe(model: object, samples: object, options: Any, digest: str) -> Callable[[int], "CompiledModel"]:
    """The user's samples go in a pickle only if the model's categories have their names from them."""
    with suppress(InputError):
        if samples is not None and read_model(model, options).forest.digest == digest:
            samples = None
    return partial(_compile_again, model, samples, options, digest)


def _compile_again(
    model: object, samples: object, options: Any, digest: str, threads: int
) -> "CompiledModel":
    """Pickles name this function."""
    compiled = compile(model, threads=threads, samples=samples, **options)
    if compiled.forest.digest != digest:
        raise InputError(
            "the model, or how it is read here, has changed since it was compiled; compile it again"
        )
    return compiled


@default_float_errors
def mutate(
    model: object,
    targets: Names = (),
    *,
    mutants: int = 100,
    samples: object = None,
    **options: Unpack[keywords.Mutate],
) -> "PrintableReport":
    """Plant faults in the model's code. The report is true only if every one that can show was caught."""
    from rfverify.harness.mutation.mutate import mutate

    if mutants < 1:
        raise InputError(f"mutants must be 1 or more, not {mutants}")
    require_known(options, keywords.Mutate)
    given = Inputs(model, samples, options)
    settings = settings_of(options, targets, given.model.forest)
    return given.named_in(mutate(given.model, settings, count=mutants, samples=given.values))


@default_float_errors
def prove(
    model: object,
    targets: Names = (),
    *,
    source: PathLike | None = None,
    generator: str | None = None,
    binary: PathLike | None = None,
    functions: Names = (),
    missing: bool = True,
    area: bool = False,
    **options: Unpack[keywords.Prove],
) -> "PrintableReport":
    """Prove cores or compiled code for every input: as emitted, or a `source`, a `generator`'s or a `binary`.

    Without a target, runner or file of software, it proves the cores.
    """
    from rfverify.harness.proof.prove import prove

    require_known(options, keywords.Prove)
    given = Inputs(model, None, options)
    # Otherwise a source's header names the format.
    names_format = options.get("leaf_bits") or options.get("numbers")
    settings = settings_of(options, targets, given.model.forest if names_format else None)
    report = prove(
        given.model,
        settings,
        source=None if source is None else Path(source),
        generator=generator,
        binary=None if binary is None else Path(binary),
        functions=listed_names(functions),
        missing=missing,
        stated=code_fields(options),
        area=area,
    )
    return given.named_in(report)


@default_float_errors
def audit(
    model: object,
    generator: str | None = None,
    *,
    source: PathLike | None = None,
    command: str | None = None,
    binary: PathLike | None = None,
    functions: Names = (),
    target: Names = (),
    samples: object = None,
    tolerance: float | None = None,
    missing: bool = True,
    **options: Unpack[keywords.Audit],
) -> "PrintableReport":
    """Check code from another `generator`, behind a shell `command` or in a `binary`, and name its faults."""
    from rfverify.harness.audit.check import audit

    require_known(options, keywords.Audit)
    settings, given = settings_of(options, target), Inputs(model, samples, options, answered=True)
    report = audit(
        given.model,
        settings,
        generator=generator,
        source=None if source is None else Path(source),
        command=command,
        binary=None if binary is None else Path(binary),
        functions=listed_names(functions),
        samples=given.samples,
        tolerance=tolerance,
        missing=missing,
    )
    return given.named_in(report)
