"""A saved failure: a folder that `rfverify replay` can run again on any machine."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from itertools import chain, count
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from rfverify.common.errors import InputError
from rfverify.common.options import CodeOptions
from rfverify.common.text import as_bytes, counted
from rfverify.common.writing import naming
from rfverify.harness.engine.trials import Trial
from rfverify.harness.failures.explain import explain
from rfverify.harness.failures.shrink import Reduction
from rfverify.harness.report import Failure, Result, to_plain
from rfverify.harness.settings import Settings
from rfverify.model.forest_file import dump_forest, parse_forest
from rfverify.model.numbers import number_format
from rfverify.runners.registry import all_runners

FORMAT = "rfverify-case"
VERSION = 1
CASE_FILE = "case.json"
SOURCES_DIFFER = "the code emitted today differs from the saved sources; --saved-sources runs those"


@dataclass(frozen=True)
class Case:
    target: str
    runner: str
    flags: dict[str, list[str]]
    trial: Trial
    """With `sources` set if the code was not emitted by rfverify, and so cannot be emitted again."""
    sources: dict[str, str]
    record: dict[str, Any]

    def flags_with(self, settings: Settings) -> dict[str, list[str]]:
        """The saved flags may be the cause, so every runner that takes them gets them, before any new ones."""
        known = all_runners()
        taken = {known[name].flags_option for name in map(str.lower, settings.runners) if name in known}
        saved = {option: flags for option, flags in self.flags.items() if option in taken or not taken}
        return {
            option: [*saved.get(option, ()), *settings.flags.get(option, ())]
            for option in saved | dict(settings.flags)
        }


def save_failure(result: Result, reduction: Reduction, settings: Settings) -> Failure:
    failure, outcome = explain(result, reduction), reduction.outcome
    record = {"files": list(outcome.files), "commands": list(outcome.commands)}
    sources: dict[str, str | bytes] = {**outcome.files, **outcome.drivers}
    files = {f"sources/{name}": data for name, data in sources.items()}
    save_case([failure], result, outcome.trial, settings, record, files)
    return failure


def save_case(
    failures: Sequence[Failure],
    result: Result,
    trial: Trial,
    settings: Settings,
    more: Mapping[str, Any],
    files: Mapping[str, str | bytes],
    label: str = "",
) -> None:
    """Save the trial, unless it came from a case, and point the failures to it. `more` goes in the record."""
    forest, folder = trial.forest, trial.saved_case
    for failure in failures:
        failure.rows, failure.trees, failure.samples = forest.row_count, forest.tree_count, len(trial.samples)
    record = {
        "format": FORMAT,
        "version": VERSION,
        "target": result.target,
        "runner": result.runner,
        "numbers": trial.numbers.name,
        **vars(trial.code),
        "flags": {all_runners()[result.runner].flags_option: result.flags} if result.flags else {},
        "code": "emitted" if trial.sources is None and trial.mutant is None else "given",
        "checks_constants": True,
        **({"encodes": True} if trial.encodes else {}),
        "samples": more.get("samples") or [list(map(repr, sample)) for sample in trial.samples.tolist()],
        "seed": settings.seed,
        "tools": result.tools,
        "failure": to_plain(failures[0]),
        **more,
    }
    try:
        label = label or f"{result.target}-{result.runner}"
        folder = folder or _write(settings.out, label, record, {**files, "forest.json": dump_forest(forest)})
    except OSError as error:  # The failure matters more than its folder.
        failures[0].cause += f" (not saved: {error})"
    for failure in failures:
        failure.case = str(folder) if folder else None


def _write(out: Path, label: str, record: Mapping[str, Any], files: Mapping[str, str | bytes]) -> Path:
    """Write a new folder under `out`. Making it claims its name, so runs side by side cannot collide."""
    out.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := out / f"{label}-{number}").mkdir()
            break
    try:
        with naming(out):
            for name, data in files.items():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_bytes(as_bytes(data))
            # The record comes last and at one stroke: a folder that has one is whole.
            draft = folder / f"{CASE_FILE}.part"
            draft.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
            draft.replace(folder / CASE_FILE)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder


def saved_cases(out: Path) -> list[Case]:
    return [load_case(file.parent) for file in sorted(out.glob(f"*/{CASE_FILE}"))]


def load_case(folder: Path) -> Case:
    folder = folder.parent if folder.name == CASE_FILE else folder
    with reading_case(folder):
        record = json.loads((folder / CASE_FILE).read_bytes())
        if (record["format"], record["version"]) != (FORMAT, VERSION):
            raise ValueError(f"it is not version {VERSION} of {FORMAT}")
        code = CodeOptions(**{f.name: record[f.name] for f in fields(CodeOptions) if f.name in record})
        texts = [record["target"], record["runner"], record["numbers"], *vars(code).values()]
        if not all(isinstance(text, str) for text in chain(texts, *dict(record["flags"]).values())):
            raise ValueError("a name or a flag in it is not text")
        sources = {name: data.decode() for name, data in read_sources(folder, record["files"]).items()}
        forest = parse_forest((folder / "forest.json").read_bytes())
        samples = np.array(record["samples"], dtype=np.float64)
        if samples.shape[1:] != (forest.feature_count,):
            raise ValueError(f"it needs samples of {counted(forest.feature_count, 'feature')}")
        if "encodes" in record and not forest.feature_encodings:
            raise ValueError("it calls an encoder, and its forest has no encodings")
        given = None if record["code"] == "emitted" else sources
        numbers = number_format(record["numbers"])
        trial = Trial(
            forest, numbers, samples, code, sources=given, saved_case=folder, encodes="encodes" in record
        )
        return Case(record["target"], record["runner"], dict(record["flags"]), trial, sources, record)


def read_sources(folder: Path, names: Sequence[str]) -> dict[str, bytes]:
    if any(Path(name).name != name for name in names):
        raise ValueError("it names a file outside its folder")
    return {name: (folder / "sources" / name).read_bytes() for name in names}


@contextmanager
def reading_case(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        problem = f"{CASE_FILE} lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{folder} is not a readable case: {problem}") from None
