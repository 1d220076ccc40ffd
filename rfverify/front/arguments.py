"""Check the keywords of the API and the command line, and turn them into the harness's records."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfverify.common.errors import InputError
from rfverify.common.options import FLAG_OPTIONS, Allowance, CodeOptions, split_flags
from rfverify.front.keywords import Names, Reading

if TYPE_CHECKING:
    from rfverify.front.reports.files import PrintableReport
    from rfverify.harness.report import Report
    from rfverify.harness.settings import Settings
    from rfverify.importers.loading import Model
    from rfverify.model.forest import Forest
    from rfverify.model.numbers import NumberFormat
    from rfverify.samples.loading import Samples

Options = Mapping[str, Any]
_CODE = {
    "name": "name",
    "vote_layout": "layout",
    "shape": "shape",
    "dialect": "dialect",
    "package": "package",
    "result": "result",
    "sideband": "sideband",
}
"""Each keyword's field of `CodeOptions`."""


def require_known(options: Options, keywords: type) -> None:
    """Python does not check keywords against their `TypedDict`."""
    if unknown := options.keys() - keywords.__annotations__:
        advice = "; it is `targets` in verify and `target` in emit" * min(unknown).startswith("target")
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}{advice}")


def require_forest_path(path: Path, *, made_from: object = None) -> None:
    if path.suffix.lower() != ".json":  # `load` goes by the name.
        raise InputError(f"a forest file's name ends in .json, and {path.name} does not")
    if isinstance(made_from, str | os.PathLike):
        with suppress(OSError):  # One of them does not exist.
            if path.samefile(made_from):
                raise InputError(f"{path} is the model itself; choose another name")


def _only(options: Options, names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in names}


def listed_names(names: Names) -> list[str]:
    """Names from a comma list or a sequence, as the command line takes them."""
    given = [names] if isinstance(names, str) else list(names) if isinstance(names, Iterable) else [names]
    if strays := [some for some in given if not isinstance(some, str)]:
        raise InputError(f"targets, runners and number formats are named by text, not by {strays[0]!r}")
    return [name.strip() for some in given for name in some.split(",")]


def numbers_of(options: Options, forest: "Forest | None" = None) -> list[str]:
    """Given the forest, they include the default of an encoded one, whose leaf bits hold until others are named."""
    from rfverify.model.numbers import number_format, with_leaf_bits
    from rfverify.model.types import format_names

    names = listed_names(options.get("numbers", ()))
    if forest and forest.default_numbers:
        _, dash, leaves = forest.default_numbers.partition("-")
        names = [
            name + (dash + leaves) * (number_format(name).is_integer and "-" not in name) for name in names
        ]
    return with_leaf_bits(format_names(forest, names) if forest else names, options.get("leaf_bits"))


def one_format(options: Options, forest: "Forest") -> "NumberFormat":
    from rfverify.model.numbers import number_format

    return number_format(",".join(numbers_of(options, forest) or ["float64"]))


def code_fields(options: Options) -> dict[str, Any]:
    """Those fields of `CodeOptions` that the user stated."""
    return {_CODE[name]: value for name, value in _only(options, _CODE).items()}


def settings_of(options: Options, targets: Names = (), forest: "Forest | None" = None) -> "Settings":
    from rfverify.harness.settings import Settings, available_cores

    flags, seed, jobs = options.get("flags"), options.get("seed", 0), options.get("jobs")
    out = Path(options.get("out", Settings.out))
    if not isinstance(flags, Mapping | None):
        raise InputError('flags must be a mapping, such as {"cflags": "-O2"}')
    if unknown := (flags or {}).keys() - FLAG_OPTIONS:
        raise InputError(f"unknown flags {min(unknown)!r}; use {', '.join(FLAG_OPTIONS)}")
    if seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}")
    if jobs is not None and jobs < 1 and jobs != -1:
        raise InputError(f"jobs must be 1 or more, or -1 for every core, not {jobs}")
    if out.exists() and not out.is_dir():
        raise InputError(f"failures cannot be saved in {out}, which is not a folder")
    return Settings(
        targets=listed_names(targets),
        runners=listed_names(options.get("runners", ())),
        numbers=numbers_of(options, forest),
        flags={
            key: split_flags(some) if isinstance(some, str) else some for key, some in (flags or {}).items()
        },
        code=CodeOptions(**code_fields(options)),
        max_changed=Allowance.parse(options.get("max_changed")),
        seed=seed,
        jobs=jobs if jobs and jobs > 0 else available_cores(),
        out=out,
        **_only(options, ("timeout", "batch_size", "progress", "status")),
    )


def read_model(source: object, options: Options, samples: Any = None) -> "Model":
    """Samples name CatBoost's categories, and in a data frame tell which columns are categories."""
    from rfverify.importers.loading import load_model

    reading = _only(options, Reading.__annotations__)
    if hasattr(samples, "select_dtypes") and samples.select_dtypes("category").shape[1]:
        reading.setdefault("categories", samples)
    model = load_model(source, **reading, samples=samples)
    if model.library:  # A forest file needs no such check, and is spared the import.
        from rfverify.harness.fidelity.importer_check import require_faithful_import
        from rfverify.harness.fidelity.saturation import require_unsaturated

        require_unsaturated(model)
        require_faithful_import(model)
    return model


def read_samples(source: object, model: "Model", options: Options, *, answered: bool = True) -> "Samples":
    """Samples that are to be `answered`, and not only more inputs, are refused if the model would answer otherwise."""
    from rfverify.harness.fidelity.sample_types import require_same_answers
    from rfverify.harness.fidelity.saturation import require_unsaturated
    from rfverify.samples.loading import load_samples

    reading = _only(options, ("encoding", "time_column", "expected", "columns", "drop_columns", "table"))
    samples = load_samples(source, model.forest, **reading)
    if answered:
        require_unsaturated(model, samples.values)
        require_same_answers(model, samples)
    return samples


class Inputs:
    """The model and any samples of a check. Their files are hashed at once, since they may change during it."""

    def __init__(self, model: object, samples: object, options: Options, *, answered: bool = False) -> None:
        from rfverify.harness.provenance import input_files

        self.model = read_model(model, options, samples)
        self.samples = (
            None if samples is None else read_samples(samples, self.model, options, answered=answered)
        )
        self.values = self.samples.values if self.samples else None
        self._files = input_files({"model": model, "scaler": options.get("scaler"), "samples": samples})

    def named_in(self, report: "Report") -> "PrintableReport":
        from rfverify.front.reports.files import PrintableReport

        report.inputs, report.library = self._files, self.model.library
        report.notes += self.samples.notes if self.samples else ()
        return PrintableReport(**vars(report))
