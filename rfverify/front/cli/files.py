"""The commands that turn a model into something else: emit, predict, convert and quantize."""

import sys
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import rfverify
from rfverify.common.errors import CannotHold, Note, StaleCode
from rfverify.front.arguments import one_format, read_model, read_samples, require_forest_path
from rfverify.front.cli import options as shared
from rfverify.front.cli.headings import Command
from rfverify.front.reports.progress import progress_display


@click.command(cls=Command)
@shared.model_options
@shared.target_options
@shared.code_options
@shared.samples_option
@shared.max_changed_option
@click.option(
    "--out", type=shared.PATH, default=".", metavar="DIR", help="The folder to write in.  [default: this one]"
)
@click.option(
    "--testbench",
    is_flag=True,
    help="Add a self-checking driver and its samples, for tools that rfverify cannot run.",
)
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if the folder holds other code.")
def emit(targets: list[str], out: Path, check: bool, **options: Any) -> None:
    """Write the code to ship."""
    if not targets:
        raise click.UsageError("emit needs --target")
    try:
        # The notes are printed below.
        with warnings.catch_warnings(action="ignore", category=Note), progress_display("emitting"):
            files = rfverify.emit(target=targets, out=out, check=check, **shared.keywords(options))
    except StaleCode as differences:
        click.echo(f"{differences}\nFAIL: {out} is not what would be emitted.")
        sys.exit(1)
    shared.tell(files.notes)
    click.echo("\n".join(f"{out / name} is up to date" if check else str(out / name) for name in files))


@click.command(cls=Command)
@shared.model_options
@click.argument("samples", type=shared.PATH)
@shared.column_options
@click.option("--scores", is_flag=True, help="Add each class's score.")
@click.option("--probabilities", is_flag=True, help="Add each class's probability, or the anomaly score.")
@click.option(
    "--numbers",
    metavar="FORMAT",
    help="float64 (the default without encodings), float32, qI.F, int8, uint8, int16, uint16 or int32.",
)
@shared.leaf_bits_option
@click.option(
    "--time-column", metavar="NAME", help="Apply the sampling time, taking seconds from this column."
)
def predict(samples: Path, scores: bool, probabilities: bool, **options: Any) -> None:
    """Print the model's answers for a file of samples, as CSV."""
    from rfverify.common.writing import naming
    from rfverify.front.cli.predictions import write_predictions

    with progress_display("reading the model"):
        model = read_model(options["model"], options, samples)
    chosen = one_format(shared.keywords(options), model.forest)
    shared.tell(model.notes)
    with progress_display("reading the samples"):
        table = read_samples(samples, model, options)
    shared.tell(table.notes)
    out = sys.stdout  # A bar would take it over. In a terminal, the lines themselves show the work.
    with naming(Path("standard output")), nullcontext() if out.isatty() else progress_display("predicting"):
        notes = write_predictions(
            out, model.forest, table, chosen, with_scores=scores, with_probabilities=probabilities
        )
    shared.tell(notes)


@click.command(cls=Command)
@shared.model_options
@click.argument("out", type=shared.PATH)
@click.option("--sampling-time", type=float, metavar="S", help="Set the seconds between calls.")
def convert(out: Path, sampling_time: float | None, **options: Any) -> None:
    """Save any readable model as a forest file."""
    from rfverify.common.writing import write_files
    from rfverify.model.forest_file import dump_forest

    require_forest_path(out, made_from=options["model"])
    with progress_display("converting"):
        model = read_model(options["model"], options)
        forest = model.forest if sampling_time is None else model.forest.replace(sampling_time=sampling_time)
        write_files({out: dump_forest(forest)})
    shared.tell(model.notes)
    click.echo(f"{out}: {forest.summary()}")


@click.command(cls=Command)
@shared.model_options
@click.argument("path", type=shared.PATH, metavar="OUT")
@shared.samples_option
@shared.max_changed_option
@shared.listed("--target", "target", "T", "The language to choose for.  [default: c]")
@shared.listed(
    "--numbers", "numbers", "FORMAT", "int8, uint8, int16, uint16 or int32.  [default: the narrowest]"
)
@shared.keyword("--codes", type=click.Choice(["steps", "ranks"], case_sensitive=False))
@shared.keyword("--scales", type=shared.PATH, metavar="FILE")
@shared.keyword("--exact", is_flag=True)
@shared.keyword("--missing/--no-missing", default=True)
@click.option("--leaf-bits", type=int, metavar="B", help="Try only leaves of so many bits.")
@shared.code_options
@shared.keyword("--flash", type=click.IntRange(1), metavar="BYTES")
@shared.seed_option
@shared.runner_options
@shared.working_options
def quantize(**options: Any) -> None:
    """Save the smallest integer form that keeps a model's answers.

    It tries encodings, leaf bits and shapes, and prints them. With a chip as --runner, it measures each there.
    With any runner, it verifies what it saves.
    """
    try:
        with warnings.catch_warnings(record=True) as caught, progress_display("quantizing") as progress:
            warnings.simplefilter("always", Note)
            result = rfverify.quantize(**shared.keywords(options), progress=progress, status=progress.say)
    except CannotHold as refusal:
        for table in getattr(refusal, "__notes__", ()):
            click.echo(table)
        raise
    finally:
        shared.tell([str(one.message) for one in caught])
    click.echo(result)
    sys.exit(0 if result else 1)


COMMANDS = (emit, predict, convert, quantize)
