"""`rfverify net`: the forest as a coloured Petri net."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rfverify.common.errors import InputError
from rfverify.front.arguments import Inputs, settings_of
from rfverify.front.cli import options as shared

if TYPE_CHECKING:
    from rfverify.harness.report import Report


@click.command()
@shared.model_options
@shared.samples_option
@click.option(
    "--traces",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    metavar="N",
    help="How many of your samples to trace step by step.",
)
@click.option(
    "--out",
    "net_file",
    type=shared.PATH,
    metavar="FILE",
    help="Write the net: .cpn for CPN Tools, or .svg for a drawing.",
)
@shared.report_options
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="As elsewhere; the net needs only one.")
@shared.gives_verdict
def net(traces: int, net_file: Path | None = None, **options: Any) -> "Report":
    """Prove the invariants of a model's Petri net; trace, export or draw it."""
    from rfverify.common.writing import write_files
    from rfverify.front.net.files import exporter
    from rfverify.harness.commands.net import check_net
    from rfverify.oracle.petri.net import build_net

    reports = [click.get_current_context().params[f"{kind}_file"] for kind in ("json", "html", "junit")]
    if net_file and any(path and path.resolve() == net_file.resolve() for path in reports):
        raise InputError("the net and the report cannot go to the same file")
    given = Inputs(options["model"], options.get("samples"), options)
    forest, samples = given.model.forest, given.values
    petri_net = build_net(forest)
    export = exporter(net_file, petri_net) if net_file else None
    report = check_net(forest, petri_net, settings_of(options), samples=samples, traced=traces)
    report.notes += given.model.notes
    if net_file and export and report:
        first = samples[0] if samples is not None and len(samples) else None
        write_files({net_file: export(forest, petri_net, first)})
        report.findings.append(f"Wrote {net_file}.")
    return given.named_in(report)
