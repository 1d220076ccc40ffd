"""The wheel, the workflows and the nightly matrix."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from packaging.requirements import Requirement

from ci import nightly
from rfverify import load
from rfverify.common.options import MODES, SHAPES
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.commands.run import FULL_TURN
from rfverify.harness.compiled.model import CompiledModel
from rfverify.harness.settings import Settings
from rfverify.runners.registry import all_runners
from rfverify.runners.tools import Tool
from tests.support import HOST_RUNNERS, ROOT, grown, need, need_tools, rfverify, saved


def test_a_wheel_holds_every_file_and_runs_outside_the_checkout():
    folders = ("rfverify", "generators", "runners")
    for name in folders:
        shutil.copytree(
            ROOT / name, f"source/{name}", symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    sources = {
        str(file.relative_to("source")) if name == "rfverify" else f"rfverify/{file.relative_to('source')}"
        for name in folders
        for file in Path("source", name).rglob("*.*")
    }
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd="source", check=True, capture_output=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == sources
        wheel.extractall("installed")
    shutil.rmtree("source")

    # -S leaves out the editable install's hook, so only the wheel can supply rfverify.
    path = os.pathsep.join([str(Path("installed").absolute()), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", "-m", "rfverify", "run", "--target", "python,st", "--examples", "1"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_workflows_pass_actionlint():
    actionlint = Tool("actionlint", "conda-forge's package actionlint")
    need_tools(actionlint)
    workflows = list((ROOT / ".github/workflows").glob("*.yml"))
    done = subprocess.run([actionlint.find().path, *workflows], capture_output=True, text=True)
    assert (len(workflows), done.returncode, done.stdout) == (2, 0, "")


def test_the_matrix_has_every_runner_and_a_thousand_forests_on_the_hosts():
    cells = nightly.matrix()
    assert len({cell.name for cell in cells}) == len(cells)
    assert {cell.runner for cell in cells} == set(all_runners())
    assert {cell.runner for cell in cells if cell.optional} == {"matiec"}  # CI cannot install it.
    assert {cell.runner for cell in cells if cell.scaled(4).examples >= 1000} == set(HOST_RUNNERS) - {
        "verilator"
    }
    assert {
        cell.scaled(0.001).examples for cell in cells if not (cell.mutants or cell.proofs or cell.command)
    } == {FULL_TURN}
    assert {cell.scaled(0.001).proofs for cell in cells if cell.proofs} == {len(SHAPES)}
    assert {cell.scaled(0.001).mutants for cell in cells if cell.mutants} == {1}
    assert {cell.code.dialect for cell in cells} == {"", *LANGUAGES["st"].dialects}
    assert {cell.code.shape for cell in cells if cell.mutants} == set(SHAPES)
    assert {mode for _, mode in nightly._fitted(0)} == set(MODES)


def test_the_matrix_puts_fitted_models_through_each_command():
    cells = [cell for cell in nightly.matrix() if cell.command]
    assert {cell.command for cell in cells} == {"verify", "mutate", "prove", "quantize", "compile"}
    for name in {name for cell in cells for name in cell.models}:
        assert len(load(nightly._model(name, 0)[0]).splits)
    assert load(nightly._model("categories", 0)[0]).set_splits
    assert load(nightly._model("sigmoid", 0)[0]).formula


def test_a_model_that_is_refused_fails_its_cell():
    cell = next(cell for cell in nightly.matrix() if cell.name == "python/float64/verify-nested")
    cell = replace(cell, numbers="int8", models=("sigmoid",))
    reports = nightly._checks(cell, Settings(runners=["python"]), (1, 1), 0)
    assert nightly.merged([report.to_json() for report in reports]).exit_code == 1


def test_a_compiled_model_that_predicts_otherwise_fails_its_cell(monkeypatch):
    need("gcc")
    model, rows = nightly._model("forest", 0)
    assert nightly._compiled(model, rows, runners="gcc", seed=0)
    monkeypatch.setattr(CompiledModel, "predict", lambda self, rows: model.predict(rows[::-1]))
    assert not nightly._compiled(model, rows, runners="gcc", seed=0)


def test_shards_merge_into_the_whole_and_a_missing_one_fails():
    need("gcc")

    def invoke(file, *arguments):
        code = (
            CliRunner()
            .invoke(nightly.nightly, [*arguments, "--json", file], catch_exceptions=False)
            .exit_code
        )
        return code, json.loads(Path(file).read_text())["results"]

    run = (
        "run",
        "--cell",
        "python/float32/default",
        "--cell",
        "gcc/float64/sanitized",
        "--seed",
        "9",
        "--examples",
        "2",
    )
    whole = invoke("whole.json", *run)
    assert [result["status"] for result in whole[1]] == ["pass"] * 2 * len(MODES)
    assert "-fsanitize=address,undefined" in whole[1][-1]["flags"]
    for shard in (1, 2):
        invoke(f"{shard}.json", *run, "--shard", f"{shard}/2")
    assert invoke("merged.json", "merge", "1.json", "2.json") == whole
    assert invoke("merged.json", "merge", "1.json")[0] == 1
    assert invoke("merged.json", "merge", "1.json", "1.json")[0] == 1


@pytest.mark.parametrize("python", ["3.11", "3.14", "3.15"])
def test_cocotb_and_h5py_are_installed_wherever_they_can_be(python):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    requirements = map(Requirement, listed)
    names = {r.name for r in requirements if not r.marker or r.marker.evaluate({"python_version": python})}
    optional = {"cocotb", "find-libpython", "h5py"}
    assert names & optional == (set() if python == "3.15" else optional)


@pytest.mark.parametrize(
    ("version", "problem"), [(None, "is not installed"), ("1.9.2", "is 1.9.2, older than 2.1")]
)
@pytest.mark.parametrize("runner", ["ghdl", "icarus", "verilator"])
def test_a_simulator_without_cocotb_is_missing(runner, version, problem, monkeypatch):
    need(runner)
    installed = metadata.distribution

    def distribution(name):
        if name != "cocotb":
            return installed(name)
        if version is None:
            raise metadata.PackageNotFoundError(name)
        return SimpleNamespace(version=version)

    monkeypatch.setattr(metadata, "distribution", distribution)
    done = rfverify("verify", saved(grown("vote", splits=2)), "--runner", runner, "--json", "report.json")
    results = json.loads(Path("report.json").read_text())["results"]
    assert (done.exit_code, {result["status"] for result in results}) == (3, {"skipped"})
    assert f"cocotb {problem}; it comes with `pip install" in results[0]["note"]
