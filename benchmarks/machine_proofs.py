"""Proofs of compiled code: the share that goes through, and what the proof itself costs."""

import shlex
import sys
from collections import Counter
from itertools import count, product

from sklearn import datasets
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor

import rfverify
from benchmarks.measure import command
from rfverify.harness.proof.campaign import PROVED, added_up, drawn_trials, prove_all, trial_of
from rfverify.harness.settings import Settings
from rfverify.model.numbers import number_format

CHIPS = ("cortex-m0", "cortex-m4f", "rv32imc")
RUNNERS = ("gcc", "clang", "gcc-aarch64", "clang-aarch64", *CHIPS, *(f"clang-{chip}" for chip in CHIPS))
LEVELS = ("-O0", "-O2", "-O3", "-Os")
FORMATS = ("float64", "float32", "int16")
# In a process of its own, so that the peak is the proof's. The compiler's time and memory are not counted.
_COST = """
import re, sys, time
import numpy as np
import rfverify
from rfverify.common.options import CodeOptions
from rfverify.harness.engine.backends import choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.trials import Trial
from rfverify.harness.proof.errors import Deadline, NotProved
from rfverify.harness.proof.software.building import built
from rfverify.harness.proof.software.machine.elf import load
from rfverify.harness.proof.software.proof import prove_entries
from rfverify.harness.settings import Settings

forest, settings = rfverify.load("model.json"), Settings(runners=["gcc"], flags={"cflags": ["-O2"]})
(backend,) = choose_backends(settings)
trial = Trial(forest, backend.numbers, np.zeros((1, forest.feature_count)), CodeOptions(shape=sys.argv[1]))
with BuildPool(settings) as builds, built(builds, backend, trial) as program:
    start = time.process_time()
    try:
        prove_entries(load(program.path), forest, backend.numbers, program.entries, Deadline(float(sys.argv[2])))
        verdict = ""
    except NotProved:
        verdict = "not proved, "
# getrusage would give the parent's peak if that is higher.
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
print(f"{verdict}{time.process_time() - start:.3g} CPU s, {peak:,.0f} MiB", end="")
"""


def fitted(numbers):
    """A model for each mode, on data in whole numbers, which every format takes."""
    rows, truth = datasets.load_digits(n_class=4, return_X_y=True)
    size = {"n_estimators": 10, "max_depth": 5, "random_state": 1}
    classifier = RandomForestClassifier(**size).fit(rows, truth)
    for forest in (
        rfverify.load(RandomForestRegressor(**size).fit(rows, rows[:, 20] + truth)),
        rfverify.load(classifier, mode="vote"),
        rfverify.load(classifier),
        rfverify.load(GradientBoostingClassifier(**size | {"n_estimators": 3}).fit(rows, truth)),
    ):
        yield from (trial_of(forest, numbers, shape) for shape in range(3))


def shares(runners=RUNNERS, levels=LEVELS, formats=FORMATS, examples=6, step=7):
    """Each runner and level takes every `step`th forest, from another start. A step of 1 takes hours."""
    totals, starts = {level: [] for level in levels}, count()
    for numbers in map(number_format, formats):
        trials = [*drawn_trials("benchmark", numbers, range(examples)), *fitted(numbers)]
        for level, runner in product(levels, runners):
            settings = Settings(
                runners=[runner], numbers=[numbers.name], flags={"cflags": shlex.split(level)}
            )
            report = prove_all(settings, trials[next(starts) % step :: step])
            if report.failures:  # A wrong or broken build is no measurement.
                raise RuntimeError(report.failures)
            totals[level].append(report.sections["proofs"])
    totals = [added_up(parts) for parts in totals.values()]
    yield "Runner", *(f"`{level}`" for level in levels), "Not proved"
    for runner in runners:
        own = [total[runner] for total in totals]
        reasons = sum(map(Counter, own), Counter())
        yield (
            f"`{runner}`",
            *(f"{one.get(PROVED, 0)} of {sum(one.values())}" for one in own),
            "; ".join(f"{number}: {kind}" for kind, number in reasons.most_common() if kind != PROVED),
        )


def costs(sizes=(55_000, 550_000), shapes=("nested", "compact", "fast"), seconds=1800):
    yield "100 trees, gcc `-O2`", "Nodes", *(f"`{shape}`" for shape in shapes)
    for nodes in sizes:
        leaves = nodes // 200
        rows, truth = datasets.make_friedman1(12 * leaves, noise=1, random_state=0)
        size = {"max_leaf_nodes": leaves, "max_features": 3, "random_state": 0}
        classes = (truth > 12).astype(int) + (truth > 17)
        classifier = RandomForestClassifier(100, **size).fit(rows, classes)
        regressor = RandomForestRegressor(100, **size).fit(rows, truth)
        models = (regressor, "average"), (classifier, "vote"), (classifier, "soft_vote")
        for model, mode in models if nodes < 100_000 else models[:1]:  # One mode shows the growth.
            rfverify.save(model, "model.json", mode=mode)
            cells = (command(sys.executable, "-c", _COST, shape, seconds).output for shape in shapes)
            yield f"`{mode}`", f"{rfverify.load('model.json').row_count:,}", *cells
