"""Options that several commands share, and the steps that every verdict goes through."""

import inspect
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rfverify.common.options import FLAG_OPTIONS, INPUT_TYPES, MODES, SHAPES, VOTE_LAYOUTS, split_flags
from rfverify.front import keywords as api_keywords

if TYPE_CHECKING:
    from rfverify.harness.report import Report

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
ARGUMENTS = "rfverify.arguments"
"""The key in click's `Context.meta` of the arguments as they were typed."""
_NO_BEARING = ("--json", "--html", "--junit", "--jobs")
# Each keyword's docstring, which Python does not keep.
_HELP = dict(re.findall(r'(\w+): .*\n +"""(.*)"""', inspect.getsource(api_keywords)))


def group(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def keyword(flag: str, **settings: Any) -> Callable[[F], F]:
    """The option that stands for one of the API's keywords."""
    return click.option(
        flag, help=_HELP[flag.removeprefix("--").partition("/")[0].replace("-", "_")], **settings
    )


def listed(flag: str, name: str, metavar: str, help: str = "") -> Callable[[F], F]:
    """An option that may be repeated or take a comma list."""

    def split(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> list[str]:
        parts = [part.strip() for value in values for part in value.split(",")]
        if "" in parts:  # Often an unset variable, which must not quietly mean "the default".
            raise click.BadParameter("a name is empty")
        return parts

    return click.option(flag, name, multiple=True, metavar=metavar, callback=split, help=help or _HELP[name])


def _split_flags(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> list[str]:
    return [flag for value in values for flag in split_flags(value)]


model_options = group(
    click.argument("model", type=PATH),
    keyword("--mode", type=click.Choice(MODES, case_sensitive=False)),
    keyword("--class-count", type=int, metavar="C"),
    keyword("--scaler", type=PATH, metavar="FILE"),
    keyword("--input-type", type=click.Choice(INPUT_TYPES, case_sensitive=False)),
    keyword("--rounds", metavar="best|all|N"),
    keyword("--missing-value", type=float, metavar="V"),
    keyword("--categories", metavar="NAMES|FILE"),
    keyword("--as-base-class", is_flag=True),
    keyword("--trust-pickle", is_flag=True),
    keyword("--encoding", metavar="NAME"),
)
leaf_bits_option = keyword("--leaf-bits", type=int, metavar="B")
dialect_option = keyword("--dialect", metavar="NAME")
target_options = group(
    listed(
        "--target",
        "targets",
        "T",
        "Languages: python, matlab, java, rust, c, cpp, vhdl, verilog, sv, st, or `all`.",
    ),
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
    keyword("--name"),
    keyword("--vote-layout", type=click.Choice(VOTE_LAYOUTS)),
    keyword("--shape", type=click.Choice(SHAPES, case_sensitive=False)),
    dialect_option,
    keyword("--package", metavar="NAME"),
    keyword("--result", type=click.Choice(["class"])),
    keyword("--sideband", metavar="SIGNALS"),
)
_FLAGS = {
    option: click.option(
        f"--{option}", multiple=True, metavar="FLAGS", callback=_split_flags, help=f"Your flags for {tool}."
    )
    for option, tool in FLAG_OPTIONS.items()
}
_runner_option = listed("--runner", "runners", "R")
runner_options = group(_runner_option, *_FLAGS.values())
compiler_options = group(_runner_option, _FLAGS["cflags"], _FLAGS["cxxflags"], _FLAGS["rustflags"])
report_options = group(
    click.option("--json", "json_file", type=PATH, metavar="FILE", help="Write the report as JSON."),
    click.option(
        "--html", "html_file", type=PATH, metavar="FILE", help="Write the report as a page to sign off."
    ),
    click.option("--junit", "junit_file", type=PATH, metavar="FILE", help="Write the report as JUnit XML."),
)
working_options = group(
    keyword("--out", type=PATH, metavar="DIR"),
    keyword("--jobs", type=click.IntRange(1, 1024), metavar="N"),
    keyword("--timeout", type=float, metavar="S"),
)
verdict_options = group(report_options, working_options)
column_options = group(
    listed("--columns", "columns", "NAMES"),
    listed("--drop-columns", "drop_columns", "NAMES"),
    keyword("--table", metavar="NAME"),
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
seed_option = keyword("--seed", type=click.IntRange(0), metavar="N")
max_changed_option = keyword("--max-changed", metavar="N|P%")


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
        from rfverify.front.reports.progress import progress_display
        from rfverify.front.reports.terminal import print_report

        write_report = report_writer(json=json_file, html=html_file, junit=junit_file)
        with progress_display(click.get_current_context().command_path) as progress:
            report = command(**keywords(options), progress=progress, status=progress.say)
        report.command_line = _command_line(click.get_current_context().meta[ARGUMENTS])
        print_report(report)
        write_report(report)
        sys.exit(report.exit_code)

    return conclude
