"""The headings under which `--help` lists the commands and their options."""

import click

from rfverify.common.options import FLAG_OPTIONS

_COMMANDS = {
    "Ship a model": "verify emit quantize prove",
    "Look at a model": "predict net convert",
    "Check other code, or look into a failure": "audit replay",
    "Check rfverify and your toolchains": "doctor run mutate",
}
# An option that is not listed is its command's own, and comes first.
_OPTIONS = {
    "Model": "mode class-count scaler input-type rounds missing-value categories as-base-class trust-pickle encoding",
    "Samples": "samples columns drop-columns table time-column max-changed expected seed",
    "Code": "target numbers leaf-bits name vote-layout shape dialect package result sideband",
    "Toolchains": f"runner {' '.join(FLAG_OPTIONS)} jobs timeout",
    "Output": "out json html junit",
}
_HEADING_OF = {f"--{flag}": heading for heading, flags in _OPTIONS.items() for flag in flags.split()}


def _write(formatter: click.HelpFormatter, sections: dict[str, list[tuple[str, str]]]) -> None:
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows, col_max=24)


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in ("Options", *_OPTIONS)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                sections[_HEADING_OF.get(option.opts[0], "Options")].append(row)
        _write(formatter, sections)


class Group(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Each summary is whole, where click would cut it to the terminal's width."""
        summaries = {name: command.get_short_help_str(200) for name, command in self.commands.items()}
        sections = {
            heading: [(name, summaries[name]) for name in names.split()]
            for heading, names in _COMMANDS.items()
        }
        _write(formatter, sections)
