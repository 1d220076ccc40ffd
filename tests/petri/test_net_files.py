"""The exported net, as an independent checker reads it, and the drawing."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from cpncheck.coloured import ColouredNet
from cpncheck.net import CPNNet
from cpncheck.statespace import build_state_space
from hypothesis import given, settings
from hypothesis import strategies as st

from rfverify.front.net.cpn import cpn_file
from rfverify.front.net.ml import real
from rfverify.harness.engine.stumps import stumps
from rfverify.model.numbers import FLOAT64
from rfverify.oracle.drawing.strategies import forests, formula_forests, samples
from rfverify.oracle.petri.net import build_net
from rfverify.oracle.reference import evaluate
from tests.petri.nets import EDGES, THREE_TREES, bits, chain, edge_inputs
from tests.support import rfverify, saved

SVG = "{http://www.w3.org/2000/svg}"


def explore(path):
    """The state space, and the tokens that each place has when nothing more can fire."""
    net = ColouredNet(CPNNet(path))
    space = build_state_space(net)
    assert space.complete
    [end] = space.dead
    return space, {
        place["name"]: tokens for place, tokens in zip(net.places, space.markings[end], strict=True)
    }


def assert_explores_to_the_references_answer(forest, sample):
    Path("net.cpn").write_text(cpn_file(forest, build_net(forest), sample))
    space, end = explore("net.cpn")
    # Each set of trees that have fired, and the end. An overlap would add arcs, and a gap would lose some.
    trees = forest.tree_count
    assert (len(space.markings), sum(map(len, space.succ))) == (2**trees + 1, trees * 2 ** (trees - 1) + 1)
    assert {name for name, tokens in end.items() if tokens} == {"Input", "Output"}
    [answer] = end["Output"]
    got = [answer[0], *answer[1]] if forest.class_count else np.ravel(answer)
    expected = evaluate(forest, sample[None])
    assert bits(got) == bits(np.append(expected.y, expected.scores))


@pytest.mark.parametrize(("sum_type", "margins"), [("float64", (-707, 709, 711)), ("float32", (-86, 88, 90))])
def test_exp_at_the_ends_of_its_range(sum_type, margins):
    for margin in margins:
        forest = stumps("sum", [(margin, margin)]).replace(
            link="exp", sum_type=sum_type, class_count=0, cutoff=None
        )
        assert_explores_to_the_references_answer(forest, np.full(forest.feature_count, -np.inf))


def test_cpncheck_explores_the_file_that_the_command_writes():
    Path("in.csv").write_text("3,7\n9,9\n")
    assert rfverify("net", saved(THREE_TREES), "--samples", "in.csv", "--out", "net.cpn").exit_code == 0
    space, end = explore("net.cpn")
    assert len(space.markings) == 9
    assert end["Output"] == ((0, (0.5666666666666667, 0.43333333333333335)),)


@settings(max_examples=60)
@given(
    (forests("sum", max_splits=3) | forests(max_splits=3, version=2) | formula_forests(FLOAT64)).filter(
        lambda f: f.tree_count < 5
    ),
    st.data(),
)
def test_cpncheck_reaches_the_references_answer_in_every_order(forest, data):
    assert_explores_to_the_references_answer(
        forest, data.draw(st.sampled_from(list(data.draw(samples(forest)))))
    )


@pytest.mark.parametrize("missing_left", [False, True])
def test_exported_guards_at_the_edges_of_binary64(missing_left):
    for sample in edge_inputs(1):
        assert_explores_to_the_references_answer(chain(*EDGES, missing_left=missing_left), sample)


@pytest.mark.parametrize(
    ("value", "literal"),
    [
        (5.0, "5.0"),
        (-0.25, "~0.25"),
        (1e-7, "1.0E~7"),
        (-1.5e300, "~1.5E300"),
        (0.1, "0.1"),
        (5.781363187761282e-241, "5.781363187761282327E~241"),
        (-np.inf, "(~ infinity)"),
    ],
)
def test_reals_are_standard_ml(value, literal):
    assert real(value) == literal


def test_every_reference_in_the_file_has_a_target_and_ports_meet_their_sockets():
    root = ElementTree.fromstring(cpn_file(THREE_TREES, build_net(THREE_TREES), None))
    named = {element.get("id"): element for element in root.iterfind(".//*[@id]")}
    assert len(named) == len(root.findall(".//*[@id]"))
    for attribute in ("idref", "subpage", "page", "trans", "instance"):
        assert {element.get(attribute) for element in root.iterfind(f".//*[@{attribute}]")} < named.keys()
    assert [named[member.get("idref")].findtext("text") for member in root.iter("fusion_elm")] == [
        "Input"
    ] * 4
    pairs = [
        pair for subst in root.iter("subst") for pair in re.findall(r"(\w+),(\w+)", subst.get("portsock"))
    ]
    assert [named[port].find("port").get("type") for port, _ in pairs] == ["In", "Out"] * 3
    assert all(
        named[port].findtext("type/text") == named[socket].findtext("type/text") for port, socket in pairs
    )


@pytest.mark.parametrize("name", ["net.cpn", "net.SVG"])
def test_names_stay_text_and_a_file_can_be_written_again(name):
    forest = THREE_TREES.replace(
        aggregation="vote",
        leaf_value=[0, 0, 1, 0, 0, 1, 0, 0, 0, 1, 1],
        feature_names=["<script>-->&", "µ温\x00\n\x1b"],
        class_labels=['*) "', "]]>"],
    )
    for _ in range(2):
        assert rfverify("net", saved(forest), "--out", name).exit_code == 0
    assert b"Generated by rfverify" in Path(name).read_bytes()[:600]
    root = ElementTree.parse(name).getroot()
    texts = root.iterfind(".//Aux/text") if name == "net.cpn" else root.iter(f"{SVG}text")
    shown = "\n".join(element.text for element in texts)
    for text in ("<script>-->&", r"µ温\x00\n\x1b", '*) "', "]]>"):
        assert "".join(root.itertext()).count(text) == shown.count(text) > 0


def test_the_drawing_has_every_transition_and_marks_those_that_fire_or_never_can():
    Path("in.csv").write_text("2.5\n")
    assert (
        rfverify("net", saved(chain(2.0, 1.0, 3.0)), "--samples", "in.csv", "--out", "n.svg").exit_code == 0
    )
    shapes = list(ElementTree.parse("n.svg").getroot())
    boxes = {
        shapes[index + 1].text: (shape.get("class").split()[1:], shapes[index + 2].text)
        for index, shape in enumerate(shapes)
        if shape.get("class", "").startswith("transition")
    }
    assert boxes == {
        "node 1": ([], "u[0] <= 2.0"),
        "node 3": (["dead"], "u[0] has no possible value"),
        "node 5": (["fired"], "2.0 < u[0] <= 3.0"),
        "node 6": ([], "(u[0] > 3.0 or NaN)"),
        "Combine": (["fired"], "add in tree order,"),
    }
