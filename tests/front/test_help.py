"""`--help` leaves nothing out, and its advice works."""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from rfverify.front.cli.main import cli
from tests.support import ROOT, need, rfverify


def help_of(*command, width=80):
    return CliRunner().invoke(cli, [*command, "--help"], terminal_width=width).output


def test_each_command_is_listed_with_its_whole_summary():
    text = " ".join(help_of(width=50).split())
    for name, command in cli.commands.items():
        assert text.count(f" {name} {command.help.splitlines()[0]}") == 1


@pytest.mark.parametrize("name", cli.commands)
def test_each_option_is_listed_once(name):
    flags = [one.opts[0] for one in cli.commands[name].params if isinstance(one, click.Option)]
    listing = help_of(name).partition("\nOptions:")[2]
    assert sorted(re.findall(r"(?m)^  (--[\w-]+)", listing)) == sorted(flags)


def test_options_stand_under_their_headings():
    sections = dict(re.findall(r"(?m)^(\w+):\n((?:  .*\n)+)", help_of("verify")))
    flags = "--shipped", "--trust-pickle", "--max-changed", "--shape", "--cflags", "--html"
    assert list(sections) == ["Options", "Model", "Samples", "Code", "Toolchains", "Output"]
    assert all(flag in text for flag, text in zip(flags, sections.values(), strict=True))


def test_the_first_steps_work():
    need("gcc")
    shutil.copy(ROOT / "examples/small.json", "MODEL.json")
    Path("rows.csv").write_text("7,300,1000\n")
    lines = re.findall(r"(?m)^ +rfverify (.*)", help_of().replace("MODEL", "MODEL.json"))
    verified, emitted, traced = (rfverify(*shlex.split(line)) for line in lines)
    assert (verified.exit_code, emitted.exit_code, traced.exit_code) == (0, 0, 0)
    assert Path("ship/forest.c").exists()
    assert "tree 0, node " in traced.output
