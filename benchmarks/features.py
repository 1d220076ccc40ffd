"""Every feature through the command line and the API, on each shape of forest, and how the cost grows."""

from pathlib import Path

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor

import rfverify
from benchmarks import models
from benchmarks.measure import api, cli, cpu_seconds
from rfverify.harness.engine.planning import plan_for_model
from rfverify.model.numbers import number_format
from rfverify.oracle.witnesses import coverage
from rfverify.oracle.witnesses.regions import Domain
from rfverify.runners.registry import all_runners

_SIMULATORS = (("ghdl", "vhdl"), ("icarus", "verilog"))
_LOADED = "from rfverify import *; forest, rows = load('model.json'), numpy.load('rows.npy')"
# Answers from the emitted Python, so that the audit has right code to find nothing in.
_COMMAND = """python3 -c 'import sys, forest
for line in sys.stdin: print(forest.predict([float(x) for x in line.split(",")]))'"""

FEATURES = {
    "`convert`": lambda: cli("convert", "model.json", "copy.json"),
    "`load()`": lambda: api("load('model.json')", _LOADED),
    "`emit`, all ten": lambda: cli("emit", "model.json", "--target", "all"),
    "`emit()`, all ten": lambda: api("emit(forest, 'all')", _LOADED),
    "`predict`, 2,000 CSV rows": lambda: cli("predict", "model.json", "rows.csv"),
    "`predict()`, 2,000 rows": lambda: api("predict(forest, rows)", _LOADED),
    "`verify`, C and Verilog on Icarus": lambda: cli(
        "verify", "model.json", "--runner", "gcc,icarus", "--target", "c,verilog"
    ),
    "`verify()`, C": lambda: api("assert verify(forest, 'c')", _LOADED),
    "`mutate`, 10 in Python": lambda: cli("mutate", "model.json", "--target", "python", "--mutants", "10"),
    "`audit --command`": lambda: cli("audit", "model.json", "--command", _COMMAND),
    "`net`": lambda: cli("net", "model.json"),
    "`prove`, Verilog": lambda: cli("prove", "model.json", "--target", "verilog"),
}
_TOO_LONG = {("`prove`, Verilog", "large")}


def _prepare(estimator, rows, count=2_000):
    for emitted in Path().glob("[fF]orest.*"):  # `emit` does not write over another model's code.
        emitted.unlink()
    rfverify.save(estimator, "model.json")
    rows = np.resize(rows, (count, rows.shape[1]))
    np.save("rows.npy", rows)
    np.savetxt("rows.csv", rows, delimiter=",", fmt="%.6f")
    return rfverify.load("model.json")


def shapes():
    columns = {}
    for shape, make in models.SHAPES.items():
        title = f"{shape} ({_prepare(*make()).row_count:,} nodes)"
        columns[title] = [
            "not run" if (name, shape) in _TOO_LONG else measure() for name, measure in FEATURES.items()
        ]
    yield "Feature", *columns
    yield from zip(FEATURES, *columns.values(), strict=True)


def growth():
    usual = {"trees": 20, "leaves": 200, "features": 20, "count": 20_000}
    calls = {
        "emit": "emit(forest, 'c')",
        "predict": "predict(forest, rows)",
        "verify": "assert verify(forest, 'c')",
        "mutate": "assert mutate(forest, 'python', mutants=10)",
        "audit": f"assert audit(forest, command={_COMMAND!r})",
    }

    def costs(count, **sizes):
        _prepare(*models.synthetic(**sizes), count)
        cli("emit", "model.json", "--target", "python")  # For the audit's command.
        # The best of three, since a ratio of two short times doubles their noise.
        return [
            min((api(call, _LOADED) for _ in range(3)), key=lambda cost: cost.seconds)
            for call in calls.values()
        ]

    yield "Size", *(f"`{name}()`" for name in calls)
    base = costs(**usual)
    yield "20 trees of 200 leaves, 20 features, 20,000 samples", *base
    for name, size in usual.items():
        bigger = costs(**usual | {name: 10 * size})
        ratios = (
            f"{b.seconds / a.seconds:.1f}x time, {b.mebibytes / a.mebibytes:.1f}x memory"
            for a, b in zip(base, bigger, strict=True)
        )
        yield f"Ten times the {'samples' if name == 'count' else name}", *ratios


def proofs():
    yield "Fitted forest", "Nodes", "`prove`, all three languages"
    for title, estimator, mode in models.for_proofs():
        rfverify.save(estimator, "model.json", mode=mode)
        rows = rfverify.load("model.json").row_count
        yield f"{title}, `{mode}`, {len(estimator)} trees", f"{rows:,}", cli("prove", "model.json")


def hard_cases():
    """The forests that the simulators and the prover find hardest."""
    yield "Work", "Nodes", "Cost"
    for title, model, commands in (
        (
            "10,000 features",
            models.very_wide,
            [("verify", "--runner", name, "--target", target) for name, target in _SIMULATORS],
        ),
        ("200 classes", models.many_classes, [("prove", "--target", "verilog")]),
    ):
        rfverify.save(model()[0], "model.json")
        rows = rfverify.load("model.json").row_count
        for command in commands:
            yield f"`{' '.join(command)}`, {title}", f"{rows:,}", cli(*command, "model.json")


def coarse_formats():
    """A mean in a coarse format hides most differences between two leaves, on all but a few samples."""
    yield "Planning in q8.8", "Nodes", "CPU time", "Samples", "Splits tested"
    rows, truth = make_friedman1(800, 10, random_state=0)
    mean = RandomForestRegressor(100, random_state=0)
    for title, estimator, targets in (
        ("A mean of 100 full trees", mean, 4 * truth),
        ("The same, with leaves a sixteenth the size", mean, truth / 4),
        (
            "A sum of 800 trees",
            GradientBoostingRegressor(n_estimators=800, max_depth=7, random_state=0),
            truth,
        ),
    ):
        forest = rfverify.load(estimator.fit(rows, targets))
        with cpu_seconds() as spent:
            plan = plan_for_model(forest, Domain(number_format("q8.8")), "per-tree", runs_slowly=True)
        found = coverage.measure(plan.regions, plan.witnesses, plan.samples)
        tested = f"{found.splits_tested:,} of {found.splits:,}"
        yield title, f"{forest.row_count:,}", f"{spent.seconds:.3g} s", f"{len(plan.samples):,}", tested


def runners():
    yield "Runner", "`run --examples 10`"
    for name, runner in all_runners().items():
        if name == "matiec":  # ci/setup cannot install it.
            continue
        numbers = [] if runner.has_float64 else ["--numbers", "float32"]
        yield (
            name,
            cli(
                "run",
                "--runner",
                name,
                "--target",
                runner.targets[0],
                "--examples",
                "10",
                "--seed",
                "1",
                *numbers,
            ),
        )
