"""The Python API. A model is an estimator, a path, a mapping of fields or a `Forest`.

The keyword arguments that the functions share are listed in docs/python.md.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfverify.common.arrays import default_float_errors
from rfverify.common.errors import InputError, Note
from rfverify.common.writing import write_files
from rfverify.front.arguments import (
    CHECK,
    CODE,
    COLUMNS,
    FIDELITY,
    NUMBERS,
    Arguments,
    Names,
    PathLike,
    listed_names,
)
from rfverify.model.forest import Forest
from rfverify.model.forest_file import dump_forest
from rfverify.model.numbers import number_format

if TYPE_CHECKING:
    from rfverify.front.reports.files import PrintableReport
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
def load(model: object, **reading: Any) -> Forest:
    """The model as a checked forest.

    `reading`: mode, class_count, scaler, input_type, rounds, missing_value, categories, as_base_class,
    trust_pickle, encoding.
    """
    loaded = Arguments(reading).model(model)
    _warn(loaded.notes)
    return loaded.forest


@default_float_errors
def save(model: object, path: PathLike, **reading: Any) -> None:
    """Write the model as a forest file."""
    if Path(path).suffix.lower() != ".json":  # `load` goes by the name.
        raise InputError(f"a forest file's name ends in .json, and {Path(path).name} does not")
    loaded = Arguments(reading).model(model)
    write_files({Path(path): dump_forest(loaded.forest)})
    _warn(loaded.notes)


@default_float_errors
def predict(model: object, samples: object, *, numbers: str = "float64", **options: Any) -> "Answers":
    """The reference's `y`, `scores` and `probabilities` for an array, a DataFrame or a file of samples."""
    from rfverify.oracle.reference import evaluate

    given = Arguments(options | {"numbers": numbers}, NUMBERS, COLUMNS)
    chosen, loaded = number_format(",".join(given.numbers)), given.model(model, samples)
    return evaluate(loaded.forest, given.samples(samples, loaded).values, chosen)


@default_float_errors
def emit(
    model: object,
    target: Names,
    out: PathLike | None = None,
    *,
    testbench: bool = False,
    check: bool = False,
    samples: object = None,
    **options: Any,
) -> Files:
    """The code to ship, by file name. With `out`, it is also written in that folder.

    With `check`, nothing is written, and `StaleCode` is raised unless `out` already holds that code.
    With `samples`, a number format is refused if it changes more of their answers than `max_changed`.
    """
    from rfverify.harness.commands.emit import emit, write_or_check

    given = Arguments(options, NUMBERS, CODE, COLUMNS, FIDELITY)
    if not (targets := listed_names(target)):
        raise InputError("emit needs a target")
    if check and out is None:
        raise InputError("check=True needs the folder to check")
    loaded = given.model(model, samples)
    emitted, notes = emit(
        loaded,
        targets,
        numbers=given.numbers,
        code=given.code,
        testbench=testbench,
        samples=None if samples is None else given.samples(samples, loaded),
        max_changed=given.max_changed,
    )
    if out is not None:
        write_or_check(Path(out), loaded.forest, emitted, check=check)
    files = Files(item for some in emitted.values() for item in some.items())
    files.notes = notes
    _warn(notes)
    return files


@default_float_errors
def verify(
    model: object,
    targets: Names = (),
    *,
    samples: object = None,
    shipped: PathLike | None = None,
    **options: Any,
) -> "PrintableReport":
    """Check the model's code on the targets, by default on all that are installed.

    The report is true only if it passed. With `shipped`, that folder must also hold the very code that is checked.
    """
    from rfverify.harness.commands.verify import verify

    if options.get("expected") is not None and samples is None:
        raise InputError("expected answers need their samples")
    given = Arguments(options, NUMBERS, CODE, COLUMNS, CHECK, FIDELITY, ["expected"])
    settings, loaded = given.settings(targets), given.model(model, samples)
    own = None if samples is None else given.samples(samples, loaded)
    folder = None if shipped is None else Path(shipped)
    return given.report(lambda: verify(loaded, settings, samples=own, shipped=folder))


@default_float_errors
def mutate(
    model: object, targets: Names = (), *, mutants: int = 100, samples: object = None, **options: Any
) -> "PrintableReport":
    """Plant faults in the model's code. The report is true only if every one that can show was caught."""
    from rfverify.harness.mutation.mutate import mutate

    if mutants < 1:
        raise InputError(f"mutants must be 1 or more, not {mutants}")
    given = Arguments(options, NUMBERS, CODE, COLUMNS, CHECK)
    settings, loaded = given.settings(targets), given.model(model, samples)
    own = given.inputs(samples, loaded)
    return given.report(lambda: mutate(loaded, settings, count=mutants, samples=own))


@default_float_errors
def prove(
    model: object, targets: Names = (), *, source: PathLike | None = None, area: bool = False, **options: Any
) -> "PrintableReport":
    """Prove the hardware for every input: the emitted cores, or the file `source`."""
    from rfverify.harness.proof.prove import prove

    given = Arguments(options, NUMBERS, CODE, ("jobs", "timeout", "out"))
    settings, stated = given.settings(targets), [CODE[name] for name in options if name in CODE]
    file, loaded = None if source is None else Path(source), given.model(model)
    return given.report(lambda: prove(loaded, settings, source=file, stated=stated, area=area))


@default_float_errors
def audit(
    model: object,
    generator: str | None = None,
    *,
    source: PathLike | None = None,
    command: str | None = None,
    target: Names = (),
    samples: object = None,
    tolerance: float | None = None,
    missing: bool = True,
    **options: Any,
) -> "PrintableReport":
    """Check code from another `generator`, or behind a shell `command`, and name its faults."""
    from rfverify.harness.audit.check import audit

    given = Arguments(options, ("numbers",), COLUMNS, CHECK, FIDELITY)
    settings, loaded = given.settings(target), given.model(model, samples)
    own = given.inputs(samples, loaded)
    return given.report(
        lambda: audit(
            loaded,
            settings,
            generator=generator,
            source=None if source is None else Path(source),
            command=command,
            samples=own,
            tolerance=tolerance,
            missing=missing,
        )
    )
