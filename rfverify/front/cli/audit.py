"""The command that checks code which rfverify did not write."""

from pathlib import Path
from typing import Any

import click

from rfverify.front.cli import options as shared

GENERATORS = ("m2cgen", "emlearn", "micromlgen", "tl2cgen", "onnx", "skl2onnx", "rfverify")


@click.command()
@shared.model_options
@click.option(
    "--generator",
    type=click.Choice(GENERATORS, case_sensitive=False),
    help="The tool that wrote the code. Without --source, it is called.",
)
@click.option(
    "--source",
    type=click.Path(exists=True, path_type=Path),
    metavar="FILE",
    help="Your file from that tool; for tl2cgen, its folder.",
)
@click.option(
    "--command",
    metavar="CMD",
    help="A shell command that reads a sample a line, and prints a line of y and, if it can, the scores.",
)
@shared.samples_option
@shared.max_changed_option
@shared.listed(
    "--target", "targets", "T", "The code's language, where the tool has several; cpp builds C as C++."
)
@shared.listed(
    "--numbers", "numbers", "FORMAT", "The type of its inputs: float64, float32, qI.F, or int8 to uint64."
)
@click.option(
    "--tolerance",
    type=click.FloatRange(0),
    metavar="E",
    help="Accept differences that look like rounding, up to this absolute size. Never another class.",
)
@click.option("--no-missing", is_flag=True, help="Try no NaN beyond what your own samples hold.")
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="Picks the random samples."
)
@shared.runner_options
@shared.verdict_options
def audit(
    generator: str | None,
    source: Path | None,
    command: str | None,
    tolerance: float | None,
    no_missing: bool,
    **options: Any,
) -> None:
    """Check code that another tool or a person wrote, and name its faults."""
    from rfverify.harness.audit.check import audit

    given = shared.arguments(options)
    model = given.model(options["model"])
    samples = given.inputs(options["samples"], model)
    shared.conclude(
        lambda settings: audit(
            model,
            settings,
            generator=generator,
            source=source,
            command=command,
            samples=samples,
            tolerance=tolerance,
            missing=not no_missing,
        ),
        options,
        given,
    )


COMMANDS = (audit,)
