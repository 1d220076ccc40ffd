"""Run the matrix of matrix.toml, whole or in part, and merge its reports into one grid."""

import json
import math
import secrets
import shlex
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from functools import cache
from itertools import groupby, product
from pathlib import Path
from typing import Any, cast

import click
import numpy as np

import rfverify
from rfverify.common.errors import InputError, NotVerified
from rfverify.common.options import SHAPES, CodeOptions
from rfverify.front.arguments import settings_of
from rfverify.front.cli import options as shared
from rfverify.front.cli.checks import parse_shard
from rfverify.front.cli.main import Commands, main
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.commands.run import FULL_TURN, run
from rfverify.harness.mutation.mutate import mutate
from rfverify.harness.proof.campaign import added_up, drawn_trials, judge_shares, prove_all
from rfverify.harness.report import Failure, Report, Result
from rfverify.harness.sections import Sections
from rfverify.harness.settings import Settings
from rfverify.importers.loading import load_model
from rfverify.model.numbers import IntegerFormat, number_format
from rfverify.runners.registry import all_runners

MATRIX = Path(__file__).with_name("matrix.toml")
_MUTANTS_OF_A_MODEL = 8
_COUNTS = ("forests", "rows", "samples", "mismatches", "near_ties", "errors", "refused", "faults")


@dataclass(frozen=True)
class Cell:
    runner: str
    numbers: str
    level: str
    flags: str
    code: CodeOptions
    examples: int
    mutants: int
    proofs: int
    command: str
    models: tuple[str, ...]
    optional: bool

    @property
    def variant(self) -> str:
        """What sets it apart, other than compiler flags."""
        if self.command:
            return "-".join(filter(None, (self.command, self.code.shape, self.code.result)))
        return f"mutants-{self.code.shape}" if self.mutants else self.code.dialect

    @property
    def name(self) -> str:
        last = f"proofs-{self.level}" if self.proofs else self.variant or self.level
        return "/".join((self.runner, self.numbers, last))

    def scaled(self, factor: float) -> "Cell":
        """It keeps enough forests to meet every shape."""
        examples = self.examples and max(FULL_TURN, round(self.examples * factor))
        proofs = self.proofs and max(len(SHAPES), round(self.proofs * factor))
        return replace(self, examples=examples, mutants=math.ceil(self.mutants * factor), proofs=proofs)


def matrix() -> list[Cell]:
    return [
        Cell(
            runner,
            numbers,
            level,
            flags,
            CodeOptions(shape=shape, dialect=dialect, result=group.get("result", "")),
            group.get("examples", 0),
            group.get("mutants", 0),
            group.get("proofs", 0),
            group.get("command", ""),
            tuple(group.get("models", ())),
            group.get("optional", False),
        )
        for group in tomllib.loads(MATRIX.read_text())["group"]
        for numbers, (level, flags), shape, dialect, runner in product(
            group["numbers"],
            group.get("levels", {"default": ""}).items(),
            group.get("shapes", ["nested"]),
            group.get("dialects", [""]),
            group["runners"],
        )
    ]


def _reports(
    cells: Sequence[Cell], base: Settings, shard: tuple[int, int], examples: int | None
) -> Iterator[Report]:
    """Cells that differ only in their runner share one run, and so one drawing of the forests."""
    for number, (alike, same) in enumerate(groupby(cells, key=lambda cell: replace(cell, runner=""))):
        # A shard takes some of every cell's forests, and all the mutants, proofs or models of some cells.
        if (alike.command or alike.proofs or alike.mutants) and number % shard[1] != shard[0] - 1:
            continue
        together = list(same)
        runners = [cell.runner for cell in together]
        options = {all_runners()[runner].flags_option for runner in runners}
        flags = {option: shlex.split(alike.flags) for option in options if option}
        settings = replace(base, runners=runners, numbers=[alike.numbers], flags=flags, code=alike.code)
        click.echo(" ".join(cell.name for cell in together), err=True)
        for report in _checks(alike, settings, shard, examples or alike.examples or alike.proofs):
            for result in report.results:
                result.required = not alike.optional
                if alike.variant:
                    result.flags = [f"({alike.variant})"]
                result.flags += ["(proofs)"] * bool(alike.proofs)
            yield report


def _checks(cell: Cell, settings: Settings, shard: tuple[int, int], examples: int) -> Iterator[Report]:
    if cell.command:
        for name in cell.models:
            yield from _unrefused(cell, settings, name)
    elif cell.proofs:
        key = f"{settings.seed}/{cell.level}"  # Few forests fit in a night, so each level gets its own.
        yield prove_all(settings, list(drawn_trials(key, number_format(cell.numbers), range(examples))))
    elif cell.mutants:
        for estimator, mode in _fitted(
            settings.seed, whole=isinstance(number_format(cell.numbers), IntegerFormat)
        ):
            yield mutate(load_model(estimator, mode=mode), settings, count=cell.mutants)
    elif examples >= shard[0]:
        yield run(settings, examples=examples, shard=shard)


def _fitted(seed: int, *, whole: bool = False) -> Iterator[tuple[Any, str]]:
    """A model for each mode. Integer formats refuse one that was not fitted on whole numbers."""
    from sklearn import datasets, ensemble, preprocessing

    for kind, load, mode in (
        (ensemble.RandomForestRegressor, datasets.load_diabetes, "average"),
        (ensemble.RandomForestClassifier, datasets.load_breast_cancer, "vote"),
        (ensemble.RandomForestClassifier, datasets.load_digits, "soft_vote"),
        (ensemble.GradientBoostingClassifier, datasets.load_wine, "sum"),
    ):
        rounds = 3 if mode == "sum" else 10  # Boosting grows a tree for each class in a round.
        estimator = kind(n_estimators=rounds, max_depth=4, random_state=seed % 2**32)
        rows, truth = load(return_X_y=True)
        yield (
            estimator.fit(preprocessing.minmax_scale(rows, (0, 100)).round() if whole else rows, truth),
            mode,
        )


def _unrefused(cell: Cell, settings: Settings, name: str) -> Iterator[Report]:
    """A refusal is a failure here. Otherwise it would end the night, or the cell's other models would hide it."""
    refusals = Report("nightly", settings.seed)
    try:
        for report in _on_model(cell, settings, *_model(name, settings.seed % 2**31)):
            report.seed = settings.seed  # `merge` reads it, and a proof of a core states none.
            refusals.failures += (one.failure(f"{name}: {one.note}") for one in report.results if one.refused)
            yield report
    except (InputError, NotVerified) as error:
        refusals.failures.append(Failure(f"{cell.command} of {name}: {error}"))
    yield refusals


def _on_model(cell: Cell, settings: Settings, model: Any, rows: Any) -> Iterator[Report]:
    """The cell's command, called as a user calls it."""
    common = {
        name: getattr(settings, name) for name in ("seed", "jobs", "timeout", "out", "progress", "status")
    }
    code: dict[str, Any] = {"numbers": cell.numbers, "shape": cell.code.shape, "result": cell.code.result}
    together: dict[str, Any] = common | code | {"runners": settings.runners}
    targets = [target for runner in settings.runners for target in all_runners()[runner].targets]
    is_core = all(LANGUAGES[target].is_hardware for target in targets)
    match cell.command:
        case "verify":  # A narrower format may change a sample, which is no fault of the code.
            yield rfverify.verify(model, samples=rows if cell.numbers == "float64" else None, **together)
        case "mutate":
            yield rfverify.mutate(model, mutants=_MUTANTS_OF_A_MODEL, **together)
        case "prove" if is_core:  # Its proof chooses its own simulators.
            yield rfverify.prove(model, targets, **common, **code)
        case "prove":
            yield rfverify.prove(model, **together)
        case "quantize":
            for runner in settings.runners:
                found = rfverify.quantize(model, samples=rows, runners=runner, **common, **code)
                assert found.search.report
                yield found.search.report
        case "compile":
            for runner in settings.runners:
                yield _compiled(model, rows, runners=runner, **common)
        case _:
            raise ValueError(f"the matrix has an unknown command {cell.command!r}")


def _compiled(model: Any, rows: Any, **options: Any) -> Report:
    """Beyond its own check, it must give the estimator's classes, or else its numbers, on new rows."""
    compiled = rfverify.compile(model, samples=rows, threads=2, **options)
    new = np.random.default_rng(options["seed"]).permuted(rows, axis=0)
    if not np.array_equal(compiled.predict(new), model.predict(new)):
        cause = f"the compiled {type(model).__name__} does not predict as the estimator does"
        compiled.report.failures.append(Failure(cause, "c", options["runners"]))
    return compiled.report


@cache
def _model(name: str, seed: int) -> tuple[Any, Any]:
    """A model that is fitted anew each night, and its rows. Only the cells that want a library import it."""
    from sklearn import calibration, datasets, ensemble

    rows, truth = datasets.load_wine(return_X_y=True)
    forest = ensemble.RandomForestClassifier(5, max_depth=3, random_state=seed)
    match name:
        case "forest":
            return forest.fit(rows, truth), rows
        case "boosted":
            boosted = ensemble.GradientBoostingClassifier(n_estimators=3, max_depth=2, random_state=seed)
            return boosted.fit(rows, truth), rows
        case "encoded":
            return rfverify.quantize(forest.fit(rows, truth), exact=True, numbers="int16").forest, None
        case "sigmoid" | "isotonic":  # Each calibration is a formula after the trees.
            return calibration.CalibratedClassifierCV(forest, method=name, cv=2).fit(rows, truth), rows
        case "categories":
            random = np.random.default_rng(seed)
            rows = random.integers(60, size=(2_000, 3)).astype(np.float64)
            boosted = ensemble.HistGradientBoostingRegressor(
                max_iter=4, max_leaf_nodes=8, categorical_features=[0, 1], random_state=seed
            )
            return boosted.fit(rows, random.normal(size=60)[rows.astype(int)].sum(axis=1)), rows
        case "catboost":
            from catboost import CatBoostClassifier

            boosted = CatBoostClassifier(
                iterations=5, depth=3, random_seed=seed, verbose=False, allow_writing_files=False
            )
            return boosted.fit(rows, truth), rows
        case "onnx":
            from skl2onnx import to_onnx

            rows = rows.astype(np.float32)
            boosted = ensemble.GradientBoostingRegressor(n_estimators=5, max_depth=3, random_state=seed)
            return to_onnx(boosted.fit(rows, truth), rows[:1]), rows
        case _:
            raise ValueError(f"the matrix has an unknown model {name!r}")


def merged(reports: Sequence[dict[str, Any]]) -> Report:
    """One report from the JSON of many. A cell's status is the worst of its parts."""
    whole = Report("nightly", reports[0]["seed"])
    results: dict[tuple[str, ...], Result] = {}
    for report in reports:
        for counts in map(dict, report["results"]):
            status = counts.pop("status")  # It tells the two facts that the JSON leaves out.
            counts.pop("footprint", None)  # That is one model's, and a cell has many.
            part = Result(**counts, faults=int(status == "fail"), lacks_tool=status == "skipped")
            part.errors = part.errors or int(status == "error")
            key = (part.target, part.runner, part.mode, part.numbers, *part.flags)
            if (result := results.setdefault(key, part)) is not part:
                result.lacks_tool |= part.lacks_tool
                result.note = result.note or part.note
                for count in _COUNTS:
                    setattr(result, count, getattr(result, count) + getattr(part, count))
        plain = {field.name for field in fields(Failure)} - {"differences", "parting"}
        whole.failures += (
            Failure(**{k: v for k, v in row.items() if k in plain}) for row in report["failures"]
        )
    whole.results = list(results.values())
    totals = {"malformed": ("tried", "refused"), "mutants": ("planted", "killed", "equivalent", "survived")}
    for name, keys in totals.items():
        if sections := [report[name] for report in reports if name in report]:
            summed = {key: sum(section[key] for section in sections) for key in keys}
            whole.sections.update(cast(Sections, {name: summed}))
    if proofs := added_up(report.get("proofs", {}) for report in reports):
        whole.sections["proofs"] = proofs
    whole.findings.append(f"To repeat it: python ci/nightly.py run --seed {whole.seed}")
    return whole


@click.group(cls=Commands, help=__doc__)
def nightly() -> None:
    pass


@nightly.command("list")
def list_cells() -> None:
    """Print the cells' names."""
    click.echo("\n".join(cell.name for cell in matrix()))


@nightly.command("run")
@click.option(
    "--cell", "patterns", multiple=True, metavar="PATTERN", help="Only these cells, such as 'gcc/*'."
)
@click.option("--seed", type=click.IntRange(0), help="[default: a fresh one]")
@click.option("--shard", default="1/1", metavar="I/N", callback=parse_shard)
@click.option("--examples", type=click.IntRange(1), help="Forests for each mode, in place of the matrix's.")
@click.option(
    "--scale",
    type=click.FloatRange(0, 1_000, min_open=True),
    default=1.0,
    help=f"Multiplies every cell's counts. Each mode keeps {FULL_TURN} forests, to meet every shape.",
)
@shared.verdict_options
@shared.gives_verdict
def run_cells(patterns: Sequence[str], shard: tuple[int, int], scale: float, **options: Any) -> Report:
    """Run the matrix."""
    for pattern in patterns:
        if not any(fnmatchcase(cell.name, pattern) for cell in matrix()):
            raise click.UsageError(f"no cell matches {pattern!r}; `list` prints their names")
    cells = [
        cell.scaled(scale)
        for cell in matrix()
        if any(fnmatchcase(cell.name, pattern) for pattern in patterns or ["*"])
    ]
    settings = settings_of({"seed": secrets.randbelow(10**9)} | options)
    click.echo(f"seed {settings.seed}", err=True)
    parts = [report.to_json() for report in _reports(cells, settings, shard, options.get("examples"))]
    report = merged(parts) if parts else Report("nightly", settings.seed)
    report.sections["shard"] = f"{shard[0]}/{shard[1]}"
    if shard == (1, 1):  # Otherwise `merge` does, with all the counts.
        judge_shares(report)
    if scale != 1:
        report.notes.append(f"the matrix's counts were multiplied by --scale {scale:g}.")
    return report


@nightly.command()
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@shared.report_options
@shared.gives_verdict
def merge(files: Sequence[Path], **options: Any) -> Report:
    """Merge the shards' JSON reports. A shard that is missing, doubled or of another seed is a failure."""
    try:
        reports = [json.loads(file.read_bytes()) for file in files]
    except ValueError as error:
        raise click.UsageError(f"a report is not JSON: {error}") from None
    report = merged(reports)
    judge_shares(report)
    seen = Counter((part["seed"], part.get("shard", "1/1")) for part in reports)
    shards = int(reports[0].get("shard", "1/1").split("/")[1])
    if seen != Counter((report.seed, f"{index}/{shards}") for index in range(1, shards + 1)):
        found = ", ".join(f"{shard} of seed {seed}" for seed, shard in sorted(seen.elements()))
        report.failures.append(
            Failure(f"expected each of {shards} shards once, with one seed, and found {found}")
        )
    return report


if __name__ == "__main__":
    main(nightly)
