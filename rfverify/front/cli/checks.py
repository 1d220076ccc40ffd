"""The commands that run code: run, verify, mutate, replay and doctor."""

import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from rfverify.common.options import MODES, SHAPES
from rfverify.front.cli import options as shared

_model_check_options = shared.group(
    shared.model_options,
    shared.samples_option,
    shared.target_options,
    shared.code_options,
    click.option(
        "--seed", type=click.IntRange(0), default=0, show_default=True, help="Picks the random samples."
    ),
    shared.runner_options,
    shared.verdict_options,
)


def _chosen(noun: str, given: Sequence[str], known: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(name.lower() for name in given or known))
    if unknown := [name for name in names if name not in known]:
        raise click.UsageError(f"unknown {noun} {unknown[0]!r}; the {noun}s are {', '.join(known)}")
    return names


def parse_shard(context: click.Context, parameter: click.Parameter, value: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", value.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{value!r} is not I/N with I from 1 to N")
    return int(match[1]), int(match[2])


@click.command()
@shared.target_options
@shared.listed("--mode", "modes", "MODE", f"{', '.join(MODES)}.  [default: all]")
@shared.listed("--shape", "shapes", "SHAPE", f"{', '.join(SHAPES)}.  [default: each target's, by turns]")
@shared.dialect_option
@click.option(
    "--examples",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    help="Well-formed forests for each mode.",
)
@click.option(
    "--seed", type=click.IntRange(0), help="The same seed gives the same forests.  [default: a fresh one]"
)
@click.option(
    "--shard", default="1/1", metavar="I/N", callback=parse_shard, help="Run the I-th of N equal shares."
)
@click.option(
    "--batch-size", type=click.IntRange(1), metavar="B", help="Forests in each build.  [default: by size]"
)
@shared.runner_options
@shared.verdict_options
def run(modes: list[str], shapes: list[str], examples: int, shard: tuple[int, int], **options: Any) -> None:
    """Check the targets on forests drawn at random."""
    from rfverify.harness.commands.run import run

    modes, shapes = _chosen("mode", modes, MODES), _chosen("shape", shapes, SHAPES)
    if options["seed"] is None:
        options["seed"] = secrets.randbelow(10**9)
        # At once, so that an interrupted run can be repeated.
        click.echo(f"seed {options['seed']}", err=True)
    shared.conclude(
        lambda settings: run(settings, examples=examples, modes=modes, shapes=shapes, shard=shard), options
    )


@click.command()
@_model_check_options
@shared.max_changed_option
@click.option(
    "--expected",
    metavar="COLUMNS",
    help="The samples' columns with the answers that you recorded from the model where it lives.",
)
@click.option(
    "--shipped",
    type=shared.PATH,
    metavar="DIR",
    help="A folder that must hold the very code that is checked.",
)
def verify(shipped: Path | None, **options: Any) -> None:
    """Check the code for one model, on every split and on your samples."""
    from rfverify.harness.commands.verify import verify

    if options["expected"] is not None and not options["samples"]:
        raise click.UsageError("--expected names columns of --samples")
    given = shared.arguments(options)
    model = given.model(options["model"])
    samples = given.samples(options["samples"], model) if options["samples"] else None
    shared.conclude(
        lambda settings: verify(model, settings, samples=samples, shipped=shipped), options, given
    )


@click.command()
@click.option(
    "--mutants",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    help="Faults in nodes and trees for each target.",
)
@_model_check_options
def mutate(mutants: int, **options: Any) -> None:
    """Plant faults in a model's code and count those caught."""
    from rfverify.harness.mutation.mutate import mutate

    given = shared.arguments(options)
    model = given.model(options["model"])
    samples = given.inputs(options["samples"], model)
    shared.conclude(lambda settings: mutate(model, settings, count=mutants, samples=samples), options, given)


@click.command()
@click.argument("case", type=shared.PATH)
@click.option(
    "--saved-sources", is_flag=True, help="Run the sources in the case instead of emitting them again."
)
@click.option("--command", metavar="CMD", help="For a case of `audit --command`: the command, given again.")
@shared.runner_options
@shared.verdict_options
def replay(case: Path, saved_sources: bool, command: str | None, **options: Any) -> None:
    """Run a saved failure again."""
    from rfverify.harness.commands.replay import replay
    from rfverify.harness.failures.cases import load_case

    shared.conclude(
        lambda settings: replay(load_case(case), settings, saved_sources=saved_sources, command=command),
        options,
    )


@click.command()
@shared.listed("--target", "targets", "T", "Only these targets; it is then an error if one has no runner.")
@shared.listed("--runner", "runners", "R", "Only these runners; it is then an error if one is missing.")
@shared.verdict_options
def doctor(**options: Any) -> None:
    """List the runners, and try each that is installed."""
    from rfverify.harness.commands.doctor import doctor

    shared.conclude(doctor, options)


COMMANDS = (run, verify, mutate, replay, doctor)
