"""The commands that give a verdict."""

import re
import secrets
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rfverify
from rfverify.common.errors import InputError
from rfverify.common.options import MODES, SHAPES
from rfverify.front.arguments import Inputs, settings_of
from rfverify.front.cli import options as shared
from rfverify.front.cli.headings import Command

if TYPE_CHECKING:
    from rfverify.harness.report import Report

GENERATORS = ("m2cgen", "emlearn", "micromlgen", "tl2cgen", "onnx", "skl2onnx", "rfverify")
_model_check_options = shared.group(
    shared.model_options,
    shared.samples_option,
    shared.target_options,
    shared.code_options,
    shared.seed_option,
    shared.runner_options,
    shared.verdict_options,
)
_binary_options = shared.group(
    click.option(
        "--binary",
        type=shared.PATH,
        metavar="FILE",
        help="An ELF file with the entry points of rfverify's C.",
    ),
    shared.listed(
        "--function",
        "functions",
        "[ROLE=]NAME",
        "Its entry points, if they have other names. ROLE is predict, scores or probabilities.",
    ),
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


@click.command(cls=Command)
@shared.target_options
@shared.listed("--mode", "modes", "MODE", f"{', '.join(MODES)}.  [default: all]")
@shared.listed("--shape", "shapes", "SHAPE", f"{', '.join(SHAPES)}.  [default: each target's, by turns]")
@shared.dialect_option
@click.option(
    "--examples",
    type=click.IntRange(1),
    default=100,
    metavar="N",
    show_default=True,
    help="Well-formed forests for each mode.",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    metavar="N",
    help="The same seed gives the same forests.  [default: a fresh one]",
)
@click.option(
    "--shard", default="1/1", metavar="I/N", callback=parse_shard, help="Run the I-th of N equal shares."
)
@click.option(
    "--batch-size", type=click.IntRange(1), metavar="B", help="Forests in each build.  [default: by size]"
)
@shared.runner_options
@shared.verdict_options
@shared.gives_verdict
def run(
    modes: list[str], shapes: list[str], examples: int, shard: tuple[int, int], **options: Any
) -> "Report":
    """Check the code generators on forests drawn at random."""
    from rfverify.harness.commands.run import run

    modes, shapes = _chosen("mode", modes, MODES), _chosen("shape", shapes, SHAPES)
    if "seed" not in options:
        options["seed"] = secrets.randbelow(10**9)
        # At once, so that an interrupted run can be repeated.
        print("seed", options["seed"], file=sys.stderr)
    settings = settings_of(options, options["targets"])
    return run(settings, examples=examples, modes=modes, shapes=shapes, shard=shard)


@click.command(cls=Command)
@_model_check_options
@shared.max_changed_option
@shared.keyword("--expected", metavar="COLUMNS")
@click.option(
    "--shipped",
    type=shared.PATH,
    metavar="DIR",
    help="A folder that must hold the very code that is checked.",
)
@shared.gives_verdict
def verify(**options: Any) -> "Report":
    """Test a model's code on every split and on your samples."""
    if "expected" in options and "samples" not in options:
        raise click.UsageError("--expected names columns of --samples")
    return rfverify.verify(**options)


@click.command(cls=Command)
@click.option(
    "--mutants",
    type=click.IntRange(1),
    metavar="N",
    help="Faults in nodes and trees for each target.  [default: 100]",
)
@_model_check_options
@shared.gives_verdict
def mutate(**options: Any) -> "Report":
    """Plant faults in a model's code and count those caught."""
    return rfverify.mutate(**options)


@click.command(cls=Command)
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
@_binary_options
@shared.keyword("--name")
@shared.samples_option
@shared.max_changed_option
@shared.listed(
    "--target", "target", "T", "The code's language, where the tool has several; cpp builds C as C++."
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
@shared.seed_option
@shared.runner_options
@shared.verdict_options
@shared.gives_verdict
def audit(no_missing: bool, **options: Any) -> "Report":
    """Test code that someone else wrote, and name its faults."""
    return rfverify.audit(missing=not no_missing, **options)


@click.command(cls=Command)
@shared.model_options
@shared.listed(
    "--target", "targets", "T", "c, cpp or rust; or vhdl, verilog, sv or `all` three.  [default: those three]"
)
@shared.listed(
    "--numbers",
    "numbers",
    "FORMAT",
    "As for emit.  [default: as in --source, or float64 for software and q16.16 for hardware]",
)
@shared.leaf_bits_option
@shared.code_options
@click.option(
    "--source", type=shared.PATH, metavar="FILE", help="Prove this file instead of the emitted one."
)
@click.option(
    "--generator",
    metavar="TOOL",
    help="The tool that wrote the C or C++: m2cgen, emlearn, micromlgen or tl2cgen. Without --source, it is called.",
)
@_binary_options
@click.option("--no-missing", is_flag=True, help="Prove software only for inputs without NaN.")
@click.option("--area", is_flag=True, help="Give a core's cells and clock rate too, on iCE40 and ECP5.")
@shared.compiler_options
@shared.verdict_options
@shared.gives_verdict
def prove(no_missing: bool, **options: Any) -> "Report":
    """Prove compiled code, or synthesized hardware, for all inputs."""
    return rfverify.prove(missing=not no_missing, **options)


@click.command(cls=Command)
@click.argument("case", type=shared.PATH)
@click.option(
    "--saved-sources", is_flag=True, help="Run the sources in the case instead of emitting them again."
)
@click.option("--command", metavar="CMD", help="For a case of `audit --command`: the command, given again.")
@shared.runner_options
@shared.verdict_options
@shared.gives_verdict
def replay(case: Path, saved_sources: bool, command: str | None = None, **options: Any) -> "Report":
    """Run a saved failure again."""
    from rfverify.harness.commands.replay import replay
    from rfverify.harness.failures.cases import load_case

    return replay(load_case(case), settings_of(options), saved_sources=saved_sources, command=command)


@click.command(cls=Command)
@shared.listed("--target", "targets", "T", "Only these targets; it is then an error if one has no runner.")
@shared.listed("--runner", "runners", "R", "Only these runners; it is then an error if one is missing.")
@shared.verdict_options
@shared.gives_verdict
def doctor(**options: Any) -> "Report":
    """List the toolchains, and try each that is installed."""
    from rfverify.harness.commands.doctor import doctor

    return doctor(settings_of(options, options["targets"]))


@click.command(cls=Command)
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
    """Show why a sample got its answer, or draw the model.

    With --samples, it prints the leaf that each tree chose and the conditions that led there.
    It does so on the model's Petri net, whose invariants it proves first.
    """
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


COMMANDS = (run, verify, mutate, audit, prove, replay, doctor, net)
