"""The arguments that the API's functions and the commands share, checked and turned into the harness's records."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfverify.common.errors import InputError
from rfverify.common.options import FLAG_OPTIONS, READING_OPTIONS, Allowance, CodeOptions, split_flags

if TYPE_CHECKING:
    from rfverify.common.arrays import Floats
    from rfverify.front.reports.files import PrintableReport
    from rfverify.harness.report import Report
    from rfverify.harness.settings import Settings
    from rfverify.importers.loading import Model
    from rfverify.samples.loading import Samples

Names = str | Sequence[str]
PathLike = str | os.PathLike[str]

COLUMNS = ("columns", "drop_columns", "table")
NUMBERS = ("numbers", "leaf_bits")
CODE = {"name": "name", "vote_layout": "layout", "shape": "shape", "dialect": "dialect", "package": "package"}
"""Each argument's field of `CodeOptions`."""
CHECK = ("runners", "flags", "seed", "jobs", "timeout", "out")
FIDELITY = ("max_changed",)
COMMAND_LINE = ("time_column", "batch_size")
"""Those that the API does not have."""


def listed_names(names: Names) -> list[str]:
    """Names from a comma list or a sequence, as the command line takes them."""
    given = [names] if isinstance(names, str) else list(names) if isinstance(names, Iterable) else [names]
    if strays := [some for some in given if not isinstance(some, str)]:
        raise InputError(f"targets, runners and number formats are named by text, not by {strays[0]!r}")
    return [name.strip() for some in given for name in some.split(",")]


class Arguments:
    def __init__(self, given: Mapping[str, Any], *groups: Collection[str]) -> None:
        """Accept the keywords on reading a model, and those of the given groups."""
        if unknown := given.keys() - {*READING_OPTIONS, *(name for group in groups for name in group)}:
            advice = (
                "; it is `targets` in verify and `target` in emit"
                if min(unknown).startswith("target")
                else ""
            )
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}{advice}")
        self.given = given
        self._sources = {"model": None, "scaler": given.get("scaler"), "samples": None}
        self._library, self._notes = "", list[str]()

    def _only(self, names: Collection[str]) -> dict[str, Any]:
        return {name: value for name, value in self.given.items() if name in names}

    def model(self, source: object, samples: Any = None) -> "Model":
        """Samples in a data frame tell which columns are categories, where the model has lost that."""
        from rfverify.importers.loading import load_model

        reading = self._only(READING_OPTIONS)
        if hasattr(samples, "select_dtypes") and samples.select_dtypes("category").shape[1]:
            reading.setdefault("categories", samples)
        model = load_model(source, **reading)
        if model.library:  # A forest file needs no such check, and is spared the import.
            from rfverify.harness.fidelity.importer_check import require_faithful_import
            from rfverify.harness.fidelity.saturation import require_unsaturated

            require_unsaturated(model)
            require_faithful_import(model)
        self._sources["model"], self._library = source, model.library
        return model

    def samples(self, source: object, model: "Model") -> "Samples":
        """Samples to answer for, so they are refused if the model itself would answer otherwise."""
        from rfverify.harness.fidelity.sample_types import require_same_answers
        from rfverify.harness.fidelity.saturation import require_unsaturated

        samples = self._read_samples(source, model)
        require_unsaturated(model, samples.values)
        require_same_answers(model, samples)
        return samples

    def inputs(self, source: object, model: "Model") -> "Floats | None":
        """Samples, if there are any, that only serve as more inputs for the code."""
        return None if source is None else self._read_samples(source, model).values

    def _read_samples(self, source: object, model: "Model") -> "Samples":
        from rfverify.samples.loading import load_samples

        given = self._only(("encoding", "time_column", "expected", *COLUMNS))
        samples = load_samples(source, model.forest, **given)
        self._sources["samples"] = source
        self._notes += samples.notes
        return samples

    def report(self, check: Callable[[], "Report"], *, hash_inputs: bool = True) -> "PrintableReport":
        """Run a check, and add to its report what was read for it. The terminal shows no hashes."""
        from rfverify.front.reports.files import PrintableReport
        from rfverify.harness.provenance import input_files

        inputs = input_files(self._sources) if hash_inputs else []
        report = PrintableReport(**vars(check()))
        report.inputs, report.library = inputs, self._library
        report.notes += self._notes
        return report

    @property
    def numbers(self) -> list[str]:
        from rfverify.model.numbers import with_leaf_bits

        return with_leaf_bits(listed_names(self.given.get("numbers", ())), self.given.get("leaf_bits"))

    @property
    def code(self) -> CodeOptions:
        return CodeOptions(**{CODE[name]: value for name, value in self._only(CODE).items()})

    @property
    def max_changed(self) -> Allowance:
        return Allowance.parse(self.given.get("max_changed"))

    def settings(self, targets: Names) -> "Settings":
        from rfverify.harness.settings import Settings, available_cores

        flags, seed, jobs = self.given.get("flags"), self.given.get("seed", 0), self.given.get("jobs")
        out = Path(self.given.get("out", Settings.out))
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
            runners=listed_names(self.given.get("runners", ())),
            numbers=self.numbers,
            flags={
                option: split_flags(some) if isinstance(some, str) else some
                for option, some in (flags or {}).items()
            },
            code=self.code,
            max_changed=self.max_changed,
            seed=seed,
            jobs=jobs if jobs and jobs > 0 else available_cores(),
            timeout=self.given.get("timeout"),
            batch_size=self.given.get("batch_size"),
            out=out,
        )
