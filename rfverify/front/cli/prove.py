"""The command that proves hardware for every input."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from rfverify.front.cli import options as shared


@click.command()
@shared.model_options
@shared.listed("--target", "targets", "T", "vhdl, verilog, sv or `all`.  [default: those installed]")
@shared.listed(
    "--numbers", "numbers", "FORMAT", "qI.F or an integer format.  [default: as in --source, or q16.16]"
)
@shared.leaf_bits_option
@shared.code_options
@click.option(
    "--source", type=shared.PATH, metavar="FILE", help="Prove this file instead of the emitted one."
)
@click.option("--area", is_flag=True, help="Give the cells and the clock rate too, on iCE40 and ECP5.")
@shared.verdict_options
def prove(source: Path | None, area: bool, **options: Any) -> None:
    """Synthesize the hardware and prove it for all inputs."""
    from rfverify.harness.proof.prove import prove

    given, context = shared.arguments(options), click.get_current_context()
    model = given.model(options["model"])
    stated = {name for name in options if context.get_parameter_source(name) != ParameterSource.DEFAULT}
    shared.conclude(
        lambda settings: prove(model, settings, source=source, stated=stated, area=area), options, given
    )


COMMANDS = (prove,)
