from math import inf, nextafter
from pathlib import Path

import pytest

from rfverify.harness.engine.stumps import stumps
from rfverify.oracle.petri.guards import at_most
from rfverify.oracle.petri.net import build_net
from tests.petri.nets import THREE_TREES, TWO_TREES, chain, edited
from tests.support import checked, grown, rfverify, saved

RUN = ("run", "--target", "python", "--examples", 3, "--seed", 1)


def plant(monkeypatch, fault):
    """Put `fault(transition)`, a list, in the place of each net's first transition."""

    def faulty(forest):
        net = build_net(forest)
        return edited(net, 0, *fault(net.transitions[0]))

    # In this order, or the harness could import the fault and keep it.
    monkeypatch.setattr("rfverify.harness.commands.net.build_net", faulty)
    monkeypatch.setattr("rfverify.oracle.petri.net.build_net", faulty)


@pytest.mark.parametrize(
    ("forest", "steps", "scores"),
    [
        (TWO_TREES, {1: [0.8, 0.2], 5: [0.6, 0.4]}, [0.7, 0.30000000000000004]),
        (
            THREE_TREES,
            {1: [0.8, 0.2], 5: [0.6, 0.4], 9: [0.3, 0.7]},
            [0.5666666666666667, 0.43333333333333335],
        ),
    ],
)
def test_soft_votes_are_traced(forest, steps, scores):
    Path("in.csv").write_text("3,7\n")
    report = checked("net", saved(forest), "--samples", "in.csv")
    assert report["exit_code"] == 0
    fired = [{"tree": tree, "row": row, "token": token} for tree, (row, token) in enumerate(steps.items())]
    assert report["net"]["traces"] == [{"sample": [3, 7], "steps": fired, "y": 0, "scores": scores}]
    assert "2. tree 1, node 5 [(u[1] > 4.0 or NaN)] puts (1, [0.6, 0.4]) in the collector" in report["output"]
    assert f"puts out class 0, scores {scores}" in report["output"]


@pytest.mark.parametrize(
    ("split", "red", "green"),
    [
        (
            [(0, 0), (2, nextafter(3, 0))],
            "colour in {'red', 'blue'}",
            "(colour not in {'red', 'blue'} or NaN)",
        ),
        ([(-inf, 0.5)], "colour not in {'green', 'blue'}", "(colour not in {'red'} or NaN)"),
    ],
)
def test_a_trace_names_categories(split, red, green):
    forest = stumps("average", [(1, 2)]).replace(
        left_intervals=[split, None, None],
        missing_left=[False] * 3,
        feature_names=["colour"],
        feature_categories=[["red", "green", "blue"]],
    )
    Path("in.csv").write_text("colour\nred\ngreen\n")
    output = checked("net", saved(forest), "--samples", "in.csv")["output"]
    assert f"node 1 [{red}]" in output
    assert f"node 2 [{green}]" in output


@pytest.mark.parametrize("mode", ["average", "vote", "soft_vote"])
def test_all_samples_are_compared_and_the_first_are_traced(mode):
    model = saved(grown(mode, trees=4))
    Path("in.csv").write_text("nan,inf,-inf\n" * 5)
    plain, report = checked("net", model), checked("net", model, "--samples", "in.csv", "--traces", 2)
    assert (report["verdict"], report["net"]["trees_proved"], report["net"]["transitions"]) == ("pass", 4, 32)
    assert report["results"][0]["samples"] == plain["results"][0]["samples"] + 5
    assert [trace["sample"] for trace in report["net"]["traces"]] == [["nan", "inf", "-inf"]] * 2
    assert "traced 2 of your 5 samples" in report["output"]


def test_rules_that_never_fire_are_listed_and_do_not_fail():
    report = checked("net", saved(chain(2.0, 1.0)))
    assert (report["exit_code"], report["net"]["never_fire"]) == (0, [{"tree": 0, "row": 3}])
    assert "tree 0, node 3 [u[0] has no possible value]" in report["output"]


@pytest.mark.parametrize(
    ("fault", "cause", "value"),
    [
        (lambda one: [], "a guard is missing", "0.0"),
        (
            lambda one: [one._replace(guard={0: at_most(nextafter(5.0, inf), False)})],
            "guards overlap: nodes 1, 2 of tree 0",
            "5.000000000000001",
        ),
    ],
)
def test_broken_guards_fail_with_an_input_and_nothing_is_written(monkeypatch, fault, cause, value):
    plant(monkeypatch, fault)
    report = checked("net", saved(TWO_TREES), "--out", "net.cpn")
    [failure] = report["failures"]
    assert (report["exit_code"], report["results"][0]["status"]) == (1, "fail")
    assert cause in failure["cause"]
    assert failure["sample"] == [value, "0.0"]
    assert not Path("net.cpn").exists()


def test_an_answer_that_is_off_by_one_bit_fails(monkeypatch):
    plant(monkeypatch, lambda one: [one._replace(colour=(5e-324,))])
    report = checked("net", saved(chain(1.0)))
    [difference] = report["failures"][0]["differences"]
    assert report["exit_code"] == 1
    assert (int(difference["expected_bits"], 16), int(difference["got_bits"], 16)) == (0, 1)


def test_run_holds_every_binary64_forest_against_its_net():
    report = checked(*RUN)
    samples = sum(result["samples"] for result in report["results"] if result["numbers"] == "float64")
    assert (report["verdict"], report["net"]) == (
        "pass",
        {"forests": 13, "samples": samples, "mismatches": 0},
    )
    assert f"0 mismatches in {samples:,} samples of 13 forests" in report["output"]


@pytest.mark.parametrize("fault", [lambda one: [], lambda one: [one._replace(colour=(1e300,))]])
def test_run_fails_when_the_net_disagrees_though_the_target_passes(monkeypatch, fault):
    plant(monkeypatch, fault)
    report = checked(*RUN, "--mode", "average")
    assert (report["exit_code"], report["results"][0]["status"]) == (1, "pass")
    assert report["net"]["mismatches"] > 0
    assert {failure["target"] for failure in report["failures"]} == {"net"}


@pytest.mark.parametrize(
    ("splits", "arguments", "message"),
    [
        (1, ["--out", "net.pdf"], "must end in .cpn"),
        (1, ["--out", "mine.svg"], "rfverify did not write it"),
        (1, ["--out", "net.svg", "--json", "net.svg"], "the same file"),
        (1, ["--samples", "absent.csv"], "absent.csv"),
        (500, ["--out", "net.svg"], "501 transitions, and a .svg file takes 500"),
        (10_000, ["--out", "net.cpn"], "10,001 transitions"),
    ],
)
def test_bad_input_gets_one_line(splits, arguments, message):
    Path("mine.svg").write_text("<svg/>")
    result = rfverify("net", saved(grown("vote", splits=splits)), *arguments)
    [line] = result.output.splitlines()
    assert result.exit_code == 2
    assert message in line
    assert sorted(path.name for path in Path().iterdir()) == ["mine.svg", "model.json"]
    assert Path("mine.svg").read_text() == "<svg/>"
