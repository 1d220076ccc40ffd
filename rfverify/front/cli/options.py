"""Options that several commands share, and the steps that every verdict goes through."""

import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rfverify.common.options import FLAG_OPTIONS, INPUT_TYPES, MODES, SHAPES, VOTE_LAYOUTS, split_flags

if TYPE_CHECKING:
    from rfverify.harness.report import Report

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
ARGUMENTS = "rfverify.arguments"
"""The key in click's `Context.meta` of the arguments as they were typed."""
_NO_BEARING = ("--json", "--html", "--junit", "--jobs")


def group(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def listed(flag: str, name: str, metavar: str, help: str) -> Callable[[F], F]:
    """An option that may be repeated or take a comma list."""

    def split(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> list[str]:
        parts = [part.strip() for value in values for part in value.split(",")]
        if "" in parts:  # Often an unset variable, which must not quietly mean "the default".
            raise click.BadParameter("a name is empty")
        return parts

    return click.option(flag, name, multiple=True, metavar=metavar, callback=split, help=help)


def _split_flags(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> list[str]:
    return [flag for value in values for flag in split_flags(value)]


model_options = group(
    click.argument("model", type=PATH),
    click.option(
        "--mode",
        type=click.Choice(MODES, case_sensitive=False),
        help="A node table's mode; `vote` also turns a soft vote into a hard one.",
    ),
    click.option("--class-count", type=int, metavar="C", help="A node table's number of classes."),
    click.option("--scaler", type=PATH, metavar="FILE", help="A fitted scaler, or other steps, to fold in."),
    click.option(
        "--input-type",
        type=click.Choice(INPUT_TYPES, case_sensitive=False),
        help="The type of the arrays that you feed the model in Python. Scalers round in it.  [default: float64]",
    ),
    click.option(
        "--rounds",
        metavar="best|all|N",
        help="The boosting rounds that you predict with, after early stopping.",
    ),
    click.option(
        "--missing-value",
        type=float,
        metavar="V",
        help="XGBoost's `missing=`, which its files leave out; 0 if it was fitted on a sparse matrix.",
    ),
    click.option(
        "--categories",
        metavar="NAMES|FILE.json",
        help="The columns that had pandas' type category, or a file of their categories, if the model lost them.",
    ),
    click.option(
        "--as-base-class",
        is_flag=True,
        help="Read a subclass that overrides prediction as the class under it.",
    ),
    click.option("--trust-pickle", is_flag=True, help="Read pickle and joblib files, which can run code."),
    click.option("--encoding", help="The encoding of text files, if it is not UTF-8, UTF-16 or cp1252."),
)
leaf_bits_option = click.option(
    "--leaf-bits", type=int, metavar="B", help="The bits of a leaf, in an integer format.  [default: 16]"
)
dialect_option = click.option(
    "--dialect", metavar="NAME", help="Structured Text as a file to import: plcopen, codesys or scl."
)
target_options = group(
    listed("--target", "targets", "T", "Target languages, or `all`."),
    listed(
        "--numbers",
        "numbers",
        "FORMAT",
        "float64 (default) or float32 for software; qI.F for hardware (q16.16); "
        "int8, uint8, int16, uint16 or int32 for both.",
    ),
    leaf_bits_option,
)
code_options = group(
    click.option("--name", help="The name of the files and entry points.  [default: forest]"),
    click.option(
        "--vote-layout",
        type=click.Choice(VOTE_LAYOUTS),
        help="Nested ifs for each tree, or for each tree and class. Both give the same bits.  [default: per-tree]",
    ),
    click.option(
        "--shape",
        type=click.Choice(SHAPES, case_sensitive=False),
        help="Nested ifs, the smallest code or the fastest. All give the same bits.  [default: nested]",
    ),
    dialect_option,
    click.option("--package", metavar="NAME", help="The package of Java code."),
)
runner_options = group(
    listed("--runner", "runners", "R", "Toolchains; `rfverify doctor` lists them."),
    *(
        click.option(
            f"--{option}",
            multiple=True,
            metavar="FLAGS",
            callback=_split_flags,
            help=f"Your flags for {tool}.",
        )
        for option, tool in FLAG_OPTIONS.items()
    ),
)
report_options = group(
    click.option("--json", "json_file", type=PATH, metavar="FILE", help="Write the report as JSON."),
    click.option("--html", "html_file", type=PATH, metavar="FILE", help="Write it as a page to sign off."),
    click.option("--junit", "junit_file", type=PATH, metavar="FILE", help="Write it as JUnit XML."),
)
verdict_options = group(
    report_options,
    click.option(
        "--out", type=PATH, metavar="DIR", help="Where failures are saved.  [default: rfverify-out]"
    ),
    click.option(
        "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Builds side by side.  [default: the cores]"
    ),
    click.option(
        "--timeout",
        type=float,
        metavar="S",
        help="Seconds for each tool.  [default: 120, more for large builds]",
    ),
)
column_options = group(
    listed("--columns", "columns", "NAMES", "The features' columns in the model's order, by name or from 1."),
    listed("--drop-columns", "drop_columns", "NAMES", "Columns that are not features, such as the label."),
    click.option("--table", metavar="NAME", help="The sheet or variable that holds the samples."),
)
samples_option = group(
    click.option(
        "--samples",
        type=PATH,
        metavar="FILE",
        help="Your own samples: CSV, Parquet, .xlsx, .npy, .npz or .mat.",
    ),
    column_options,
)
seed_option = click.option("--seed", type=click.IntRange(0), help="Picks the random samples.  [default: 0]")
max_changed_option = click.option(
    "--max-changed",
    metavar="N|P%",
    help="Accept that so many of your samples get another answer than your model gives.  [default: 0]",
)


def keywords(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as the API takes them. Those that were not given are left to its defaults."""
    given = {name: value for name, value in options.items() if value is not None}
    flags = {option: some for option in FLAG_OPTIONS if (some := given.pop(option, None))}
    return given | ({"flags": flags} if flags else {})


def tell(notes: Sequence[str]) -> None:
    for note in notes:
        click.echo(f"note: {note}", err=True)


def _command_line(arguments: Sequence[str]) -> str:
    """Without the options that cannot change the report, so that its bytes do not depend on them."""
    kept = [
        argument
        for before, argument in zip(["", *arguments], arguments, strict=False)
        if before not in _NO_BEARING and argument.partition("=")[0] not in _NO_BEARING
    ]
    return shlex.join(["rfverify", *kept])


def gives_verdict(command: Callable[..., "Report"]) -> Callable[..., None]:
    """Call the command with `keywords` under a progress bar, print and write its report, and exit with its code."""

    @wraps(command)
    def conclude(
        json_file: Path | None, html_file: Path | None, junit_file: Path | None, **options: Any
    ) -> None:
        from rfverify.front.reports.files import report_writer
        from rfverify.front.reports.terminal import print_report, progress_bar

        write_report = report_writer(json=json_file, html=html_file, junit=junit_file)
        with progress_bar() as progress:
            report = command(**keywords(options), progress=progress)
        report.command_line = _command_line(click.get_current_context().meta[ARGUMENTS])
        print_report(report)
        write_report(report)
        sys.exit(report.exit_code)

    return conclude
