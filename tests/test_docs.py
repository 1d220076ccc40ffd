"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from rfverify.front.cli.main import cli
from rfverify.model.forest_file import parse_forest
from tests.support import ROOT, checked, need

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *kinds):
    return re.findall(rf"(?ms)^```({'|'.join(kinds)})\n(.*?)^```$", (ROOT / page).read_text())


def execute(kind, text):
    command = [sys.executable, "-c", text] if kind == "python" else ["bash", "-euo", "pipefail", "-c", text]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PATH": path}, timeout=300
    )
    assert done.returncode == 0, f"{text}\n{done.stdout}{done.stderr}"


def test_the_walkthrough():
    need("gcc")
    for block in blocks("docs/walkthrough.md", "python", "sh"):
        execute(*block)
    assert Path("answers.csv").read_text().startswith("y,label,score_0,score_1\n0,sound,")


def test_the_python_page():
    Path("page.py").write_text("\n".join(text for _, text in blocks("docs/python.md", "python")))
    execute("sh", "python page.py")
    assert Path("ship/iris.c").exists()


def test_the_emitted_examples_are_current():
    """If this fails, run examples/emit.py."""
    execute("sh", shlex.join(["python", str(ROOT / "examples/emit.py"), "--check"]))


def test_the_example_runner(monkeypatch):
    ((_, source),) = blocks("docs/development.md", "python")
    namespace = {}
    exec(source, namespace)
    monkeypatch.setattr("rfverify.runners.registry._BUILT_IN", [namespace["OptimisedPython"]()])
    assert checked("verify", ROOT / "examples/wine.json", "--runner", "python-O")["verdict"] == "pass"


def test_the_files_named_for_developers_exist():
    paths = re.findall(r"`(\w+/[a-z0-9_./]*)`", (ROOT / "docs/development.md").read_text())
    assert len(paths) > 50
    homes = ROOT, ROOT / "rfverify", ROOT / "runners"
    assert [path for path in paths if not any((home / path).exists() for home in homes)] == []


def test_the_example_forest_file():
    (_, text), *_, (_, encodings) = blocks("docs/semantics.md", "json")
    encoded = parse_forest(f'{{"feature_count": 2, "feature_encodings": {encodings}, {text.strip()[1:]}')
    assert [one.highest for one in encoded.feature_encodings] == [100, 3]
    assert parse_forest(text).leaf_value.tolist() == [0, 10, 20]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for _, text in blocks(page, "sh", "console"):
        for line in re.findall(r"(?m)^(?:\$ )?(?:ci/)?rfverify (.*)", text.replace("\\\n", " ")):
            name, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
            command = cli.commands[name]
            assert command.make_parser(click.Context(command)).parse_args(arguments)[1] == []
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
