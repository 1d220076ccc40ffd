import base64
import hashlib
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from functools import partial
from html.parser import HTMLParser
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import joblib
import numpy as np
import pytest
import sklearn
from sklearn.tree import DecisionTreeRegressor

import rfverify
from rfverify.front.cli.main import cli
from rfverify.front.reports.cost_plot import error_bars
from rfverify.front.reports.html import html_text
from rfverify.front.reports.path_drawing import draw_paths
from rfverify.harness.commands.verify import verify
from rfverify.harness.engine.trials import Trial
from rfverify.harness.provenance import without_own_folders
from rfverify.harness.report import Cost, Divergence, Failure, Report, Result, describe_model
from rfverify.harness.settings import Settings
from rfverify.importers.loading import load_model
from rfverify.oracle.reference import path
from rfverify.runners.footprint import Footprint
from tests import support

FOOTPRINT = Footprint("ATmega328P", 4321, 0, 20, "cycles", 900, 800.0)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source.encode().decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data + " "

    def classes(self, wanted):
        return [attributes.get("class") for tag, attributes in self.tags if tag == wanted]


def test_a_passing_page_has_the_evidence_and_needs_nothing_else():
    forest = support.grown("average", trees=3)
    np.save("rows.npy", np.random.default_rng(0).normal(0, 300, (50, 3)))
    options = ["--samples=rows.npy", "--target=python,st", "--numbers=float32", "--html=page.html"]
    report = support.checked("verify", support.saved(forest), *options)
    page = Page(Path("page.html").read_text())

    assert page.classes("p") == ["verdict pass"]
    for result in report["results"]:
        assert all(fact in page.text for fact in [*result["files"].values(), *result["tools"].values()])
    assert forest.digest in page.text
    assert "21 of 21 splits tested" in page.text
    [address] = [value for _, some in page.tags for key, value in some.items() if key in ("src", "href")]
    picture = base64.b64decode(address.removeprefix("data:image/svg+xml;base64,"))
    assert ElementTree.fromstring(picture).tag.endswith("svg")
    assert not page.classes("script")

    first = Path("page.html").read_bytes()
    again = [*options[:-1], "--html", "again.html", "--jobs", "1"]
    assert support.rfverify("verify", "model.json", *again).exit_code == 0
    assert Path("again.html").read_bytes() == first


def test_a_report_names_what_it_was_given_and_how_the_code_was_built():
    rows = np.random.default_rng(0).normal(size=(30, 3))
    joblib.dump(DecisionTreeRegressor(max_depth=2).fit(rows, rows[:, 0]), "my model.joblib")
    np.save("rows.npy", rows)
    options = ["--trust-pickle", "--samples", "rows.npy", "--target", "c", "--cflags=-O2"]
    report = support.checked("verify", "my model.joblib", *options, "--html", "page.html")
    page = Page(Path("page.html").read_text())

    inputs = [
        {"role": role, "name": name, "sha256": hashlib.sha256(Path(name).read_bytes()).hexdigest()}
        for role, name in (("model", "my model.joblib"), ("samples", "rows.npy"))
    ]
    build, run = report["results"][0]["commands"]
    assert (report["inputs"], report["library"]) == (inputs, f"scikit-learn {sklearn.__version__}")
    assert report["command_line"] == f"rfverify verify 'my model.joblib' {' '.join(options)}"
    assert (build.split()[-3:], run) == (["-O2", "-o", "driver"], "./driver")
    facts = [report["library"], report["command_line"], build, *(file["sha256"] for file in inputs)]
    assert all(fact in page.text for fact in [*facts, "Acceptance criteria"])

    from_python = rfverify.verify(
        "my model.joblib", "python", samples="rows.npy", trust_pickle=True
    ).to_json()
    assert (from_python["inputs"], from_python["library"]) == (inputs, report["library"])


def test_commands_name_no_folder_of_the_user(monkeypatch):
    monkeypatch.setenv("HOME", "/home/a")
    monkeypatch.setenv("PATH", "/home/a/bin:/bin")
    command = "PATH=/home/a/bin:/bin:/opt /home/a/bin/cc -I/x/home/a /home/ab"
    assert without_own_folders(command) == "PATH=$PATH:/opt $HOME/bin/cc -I/x/home/a /home/ab"

    words = ["/home/a/x;/home/a/y", "it's /home/a"]
    shown = without_own_folders(shlex.join(["/bin/echo", *words]))
    assert "/home/a" not in shown
    assert subprocess.check_output(shown, shell=True, text=True) == " ".join(words) + "\n"


def test_a_page_tells_of_no_work_that_was_not_done():
    model = support.saved(support.grown("average"))
    support.checked("verify", model, "--target", "python", "--shipped", ".", "--html", "page.html")
    assert "a file is missing" in (page := Path("page.html").read_text()) and "What was done" not in page
    support.checked("audit", model, "--command", "false", "--html", "page.html")
    assert "$ false" in (page := Path("page.html").read_text()) and "fresh folder" not in page


def test_the_page_of_a_crash_is_the_same_each_time():
    model = support.saved(support.grown("average"))
    Path("forest.py").write_text("raise ValueError")
    for page in ("one.html", "two.html"):
        support.checked("audit", model, "--generator", "rfverify", "--source", "forest.py", "--html", page)
        shutil.rmtree("rfverify-out")
    assert "Traceback" in Path("one.html").read_text()
    assert Path("one.html").read_text() == Path("two.html").read_text()


def test_a_real_mismatch_is_drawn_with_both_paths(monkeypatch):
    forest = support.grown("average")
    threshold = float(forest.threshold[1])
    code = rfverify.emit(forest, "python")["forest.py"].replace(repr(threshold), repr(threshold - 1))
    monkeypatch.setattr("rfverify.harness.commands.verify.Trial", partial(Trial, sources={"forest.py": code}))
    report = verify(load_model(forest), Settings(targets=["python"]))
    page = Page(html_text(report))
    assert page.classes("p") == ["verdict fail"]
    assert {"parting", "reference", "code"} <= set(page.classes("g"))
    for fact in ("reference goes left", "code goes right", f"≤ {threshold!r}", "node 1 of tree 0"):
        assert fact in page.text


@pytest.mark.parametrize("shape", [{"chain": True, "splits": 1500}, {"splits": 2047}])
@pytest.mark.parametrize("depth", [0, 7])
def test_a_large_tree_stays_legible(shape, depth):
    forest, sample = support.grown("soft_vote", **shape), np.full(3, 999.0)
    reference = path(forest, sample, 0)
    code = reference[: depth + 1] + path(forest, sample, int(forest.left_child[reference[depth]]))
    parting = Divergence(0, reference[depth], reference, code)
    drawing = draw_paths(Failure("", sample=["999.0"] * 3, parting=parting, forest=forest))

    assert drawing.height < 900
    titles = {box.lines[0].split(":")[0]: box.kind for box in drawing.boxes}
    ends = [titles[f"node {row}"] for row in (reference[depth], reference[-1], code[-1])]
    assert ends == ["parting", "reference", "code"]
    assert all(box.width / 2 <= box.x <= drawing.width - box.width / 2 for box in drawing.boxes)
    for one, other in combinations(drawing.boxes, 2):
        assert one.y != other.y or abs(one.x - other.x) > (one.width + other.width) / 2


def test_text_stays_text():
    def page_with(text):
        forest = support.grown("vote", splits=1, features=1).replace(feature_names=[text[:9]])
        result = Result(
            text, text, text, text, faults=1, note=text, flags=[text], footprint=replace(FOOTPRINT, chip=text)
        )
        failure = Failure(text, sample=[text], log=text, case=text, parting=Divergence(0, 0, [0, 1], [0, 2]))
        results = [replace(result, tools={text: text}, files={text: text})]
        report = Report(text, 0, describe_model(forest), results, [replace(failure, forest=forest)])
        report.notes = report.findings = report.near_ties = [text]
        report.sections = {text: text}
        return Page(html_text(report))

    page = page_with('<script>"></pre>--><b x="\0\x1b\ud800\u202e')
    assert [(tag, list(some)) for tag, some in page.tags] == [
        (tag, list(some)) for tag, some in page_with("plain").tags
    ]
    assert r'<script>"></pre>--><b x="\x00\x1b\ud800\u202e' in page.text


def test_every_part_of_another_command_is_shown():
    counts = {"planted": 1200, "killed": 1199, "equivalent": 1, "survived": 0}
    report = Report(
        "mutate",
        results=[
            Result("c", "avr", "vote", "float32", samples=5, flags=["-Os"], footprint=FOOTPRINT),
            Result("rust", "rustc", "average", "float64", required=False, note="rustc is not installed"),
        ],
        costs=[Cost("q8.8", 0, 7, 0.0, 0, np.zeros(0))],
        near_ties=["a near-tie"],
        findings=["a finding"],
        conclusion="a conclusion",
        sections={"mutants": counts | {"kinds": {"wrong leaf": counts}}, "novel": {"cells": 987}},
    )
    page = Page(html_text(report))
    for fact in (
        "PASS: a conclusion",
        "a finding",
        "a near-tie",
        "4,321 bytes",
        "-Os",
        "7 of them since",
        "987",
    ):
        assert fact in page.text
    assert re.search(r"wrong leaf\s+1,200\s+1,199", page.text)
    assert "status optional" in page.classes("span")


def test_a_report_of_nothing_is_no_pass():
    assert Page(html_text(Report("prove"))).classes("p") == ["verdict fail"]


def test_the_plot_counts_every_error_once():
    bars = error_bars(np.array([0, 0, 5e-324, 2e-5, 1e-4, 0.3, np.inf, np.nan]))
    assert len(bars) == 10
    shown = {label: count for label, count in bars if count}
    assert shown == {"exact": 2, "≤ 1e-7": 1, "≤ 1e-4": 2, "≤ 1e0": 1, "not finite": 2}


def test_every_verdict_can_be_written_in_every_form():
    flags = [{flag for option in command.params for flag in option.opts} for command in cli.commands.values()]
    verdicts = [some for some in flags if "--json" in some]
    assert len(verdicts) >= 5
    assert all({"--html", "--junit"} <= some for some in verdicts)


def test_a_bad_destination_is_refused_before_the_work():
    Path("mine.html").write_text("<p>Mine</p>")
    for options, complaint in (
        (["--html", "mine.html"], "did not write it"),
        (["--html", "same", "--junit", Path("same").absolute()], "the same file"),
    ):
        result = support.rfverify("verify", support.saved(support.grown("vote")), *options)
        assert (result.exit_code, result.stdout) == (2, "")
        assert complaint in result.stderr
    assert Path("mine.html").read_text() == "<p>Mine</p>"
