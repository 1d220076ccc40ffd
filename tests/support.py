"""What many tests need: the command line, toolchains, and fitted or awkwardly shaped forests."""

import json
import os
import shlex
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from rfverify import load
from rfverify.common.errors import MissingTool
from rfverify.front.cli.main import cli
from rfverify.harness.engine.backends import choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.trials import Trial
from rfverify.harness.settings import Settings
from rfverify.model.forest import Forest
from rfverify.model.forest_file import dump_forest
from rfverify.oracle.witnesses.plan import plan_samples
from rfverify.oracle.witnesses.regions import Domain
from rfverify.runners.registry import all_runners
from rfverify.runners.tools import Tool

ROOT = Path(__file__).parent.parent
HOST_RUNNERS = [name for name, runner in all_runners().items() if runner.is_host]
HOST_CELLS = [(target, name) for name in HOST_RUNNERS for target in all_runners()[name].targets]
ONE_RUNNER_EACH = [(target, runner) for target, runner in HOST_CELLS if runner != "verilator"]


def unavailable(reason):
    """Under .ci/run everything is installed, so that nothing goes untested."""
    if os.environ.get("RFVERIFY_REQUIRE_TOOLS"):
        pytest.fail(reason)
    pytest.skip(reason)


@cache
def _absence(tool):
    try:
        tool.find()
    except MissingTool as error:
        return str(error)
    return None


def need_tools(*tools):
    for tool in tools:
        if reason := _absence(tool):
            if tool.name == "iec2c":  # No registry has matiec, so CI cannot install it.
                pytest.skip(reason)
            unavailable(reason)


def need(*runners):
    need_tools(*(tool for name in runners for tool in all_runners()[name].tools))


def rfverify(*arguments):
    """Run the command line in this process. A traceback fails the test."""
    return CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)


def checked(*arguments):
    """Run a command that gives a verdict, and return its JSON report with what it printed as "output"."""
    result = rfverify(*arguments, "--json", "report.json")
    assert Path("report.json").exists(), result.output
    report = json.loads(Path("report.json").read_text())
    Path("report.json").unlink()
    assert report["exit_code"] == result.exit_code
    return report | {"output": result.output}


def saved(forest, name="model.json"):
    Path(name).write_text(dump_forest(forest))
    return name


@cache
def fitted(data, trees=25, depth=None):
    """(estimator, rows) for scikit-learn's "diabetes", "breast_cancer" or "digits"."""
    from sklearn import datasets, ensemble

    rows, truth = getattr(datasets, f"load_{data}")(return_X_y=True)
    kind = ensemble.RandomForestRegressor if data == "diabetes" else ensemble.RandomForestClassifier
    return kind(trees, max_depth=depth, random_state=0).fit(rows, truth), rows


def fitted_forest(data, trees=25, depth=None, mode=None):
    return load(fitted(data, trees, depth)[0], mode=mode)


def grown(mode, *, trees=1, splits=7, features=3, classes=3, chain=False, seed=0):
    """A forest of any size whose every row can be reached: balanced trees, or chains."""
    random = np.random.default_rng(seed)
    size = 2 * splits + 1
    feature, threshold, left = np.zeros(trees * size), np.zeros(trees * size), np.full(trees * size, -1)
    for root in range(0, trees * size, size):
        tips = [(root, {})]
        for taken, child in enumerate(range(root + 1, root + size, 2)):
            row, spans = tips[-1] if chain else tips[taken]
            tested = int(random.integers(features))
            low, high = spans.get(tested, (-1000.0, 1000.0))
            cut = low + 0.1 if chain else low + (high - low) * random.uniform(0.4, 0.6)
            feature[row], threshold[row], left[row] = tested, cut, child
            tips += [(child, spans | {tested: (low, cut)}), (child + 1, spans | {tested: (cut, high)})]
    choices = random.integers(classes, size=len(left))
    boosted = {
        "base_scores": np.arange(classes) - 0.7,
        "score_index": np.arange(trees) % classes,
        "link": "softmax",
    }
    return Forest(
        **boosted if mode == "sum" else {},
        aggregation=mode,
        class_count=classes,
        feature_count=features,
        tree_roots=range(0, trees * size, size),
        feature_index=feature,
        threshold=threshold,
        left_child=left,
        right_child=left + 1,
        missing_left=random.random(len(left)) < 0.5,
        leaf_value=choices if mode == "vote" else random.uniform(-100, 100, len(left)),
        leaf_probabilities=random.dirichlet(np.ones(classes), len(left)) if mode == "soft_vote" else None,
    )


def specified(name):
    """The specification's worked cases, as parameters."""
    cases = json.loads((ROOT / "tests/data" / f"{name}.json").read_text())
    return [pytest.param(case, id=case["name"]) for case in cases]


def outcomes(target, runner, trials, **settings):
    """Run trials through one runner, each under a name of its own."""
    need(runner)
    settings = Settings(targets=[target], runners=[runner], numbers=[trials[0].numbers.name], **settings)
    (cell,) = choose_backends(settings)
    named = [trial.renamed(f"forest_{index}") for index, trial in enumerate(trials)] if trials[1:] else trials
    with BuildPool(settings) as builds:
        return builds.attempt(cell, named)


def assert_agree(results):
    for outcome in results:
        assert outcome.error is None, f"{outcome.error}\n{outcome.error.log}"
        assert outcome.refusal is None
        assert np.array_equal(outcome.got, outcome.trial.expected), outcome.trial.forest
        assert not outcome.failed


@lru_cache
def _witnesses(forest, numbers):
    return plan_samples(forest, Domain(numbers)).samples


def witnessed(forest, numbers, **options):
    """Many tests give one forest to each runner in turn, so it is planned only once."""
    return Trial(forest, numbers, _witnesses(forest, numbers).copy(), **options)


def stand_in(monkeypatch, tool, body):
    """Put a shell script first on PATH in a tool's place. It tells the real version; $REAL is the real tool."""
    folder = Path("stand-ins").absolute()
    folder.mkdir(exist_ok=True)
    real = Tool(tool, "", version_flag=None).find().path
    version = 'case "$1" in --version|-V) exec "$REAL" "$@";; esac'
    (folder / tool).write_text(f"#!/bin/sh\nREAL={shlex.quote(real)}\n{version}\n{body}\n")
    (folder / tool).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
