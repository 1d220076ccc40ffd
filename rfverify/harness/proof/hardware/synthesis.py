"""A folder in which the synthesis tools work on one core."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rfverify.generators.languages import Language
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.trials import Trial
from rfverify.runners.base import Build, Unit
from rfverify.runners.tools import Found

_SECONDS_PER_NODE = 1.0  # Mapping adders to look-up tables is the slowest step by far.


@contextmanager
def synthesis_build(
    builds: BuildPool, trial: Trial, language: Language, tools: Mapping[str, Found]
) -> Iterator[Build]:
    files = trial.files(language)
    with builds.open(
        files.items(), language, trial.numbers, tools, _SECONDS_PER_NODE * trial.weight
    ) as build:
        build.units = [Unit(trial.name, files, trial.inputs, trial.outputs, trial.code)]
        yield build
