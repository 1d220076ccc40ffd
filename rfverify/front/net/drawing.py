"""The net as an SVG drawing, with each tree's subnet opened up inside its substitution transition."""

from collections.abc import Iterable, Sequence
from textwrap import wrap
from unicodedata import east_asian_width
from xml.etree.ElementTree import Element

from rfverify.common.arrays import Floats
from rfverify.common.text import counted
from rfverify.front.net.xml import add, document
from rfverify.harness.commands.net import trace
from rfverify.model.forest import Forest
from rfverify.model.formula import Formula
from rfverify.model.steps import Argmax, Cutoff, Divide, Link, Step
from rfverify.oracle.petri.game import Game
from rfverify.oracle.petri.guards import can_hold
from rfverify.oracle.petri.net import Net, Transition
from rfverify.oracle.petri.text import conditions_text, output_text, token_text

_STYLE = """
text { font: 12px monospace; fill: #1c2430; white-space: pre }
.centred { text-anchor: middle } .title { font-weight: bold }
path, ellipse, rect { fill: none; stroke: #4a5568 }
.paper { fill: white; stroke: none } .tree { fill: #f6f8fa; stroke-dasharray: 6 3 }
ellipse, .transition { fill: white } marker path, circle { fill: #4a5568; stroke: none }
.arc { marker-end: url(#head) } .read { stroke: #2b6cb0; stroke-dasharray: 3 3 }
.fired { fill: #d4f4dd; stroke: #1a7f37; stroke-width: 2 } .dead { fill: #e2e2e2; stroke-dasharray: 2 2 }
"""
_LINE, _LETTER, _GAP, _RADIUS, _WRAP = 16, 7.3, 10, 42, 48
# Left to right: the input's line, a tree's frame, its ready place, that place's line, its transitions.
_INPUT, _FRAME, _READY, _READY_LINE, _READ_LINE, _BOX = 62, 120, 176, 236, 256, 290


def drawing(forest: Forest, net: Net, sample: Floats | None) -> str:
    """With a sample, the transitions that it fires are marked and the output place has its answer."""
    played = None if sample is None else trace(Game(net), sample)
    sheet = _Sheet(forest, net, {transition.node for transition in played.fired} if played else set())
    key = "Blue arcs read the input and leave it in place. Grey transitions can never fire."
    heading = [forest.summary(), key, *(["Green ones fire for the first sample."] if played else [])]
    sheet.write(heading, 20, 26, first="title")
    sheet.place("Input", _INPUT, 100, marked=True)
    y, exits = 140.0, []
    for tree, subnet in enumerate(net.subnets()):
        y, last_exit = sheet.subnet(tree, subnet, y)
        exits.append(last_exit)
    sheet.line("read", _INPUT, 100 + _RADIUS / 2, "V", sheet.last_read)
    combining = net.combining
    adding = f"count {counted(net.tree_count, 'vote')}" if combining.leaf == "class" else "add in tree order"
    rule = wrap(adding + "".join(map(_step_text, combining.steps)), 22)
    answer = wrap(output_text(forest, played.output), 30) if played else []
    right, bottom = sheet.combining(exits[-1], rule, answer)
    width, height = round(max(right, 40 + _width(heading))), round(max(y, bottom))
    sheet.svg.attrib |= {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
    return document(sheet.svg, forest)


def _step_text(step: Step) -> str:
    match step:
        case Divide(count):
            return f", divide by {count}"
        case Argmax():
            return "; first highest wins"
        case Cutoff():
            return "; compare with the cut-off"
        case Link(function):
            return f"; {function}"
        case Formula(operations, _, ranks):
            return f"; a formula of {counted(len(operations), 'operation')}" + "; first highest wins" * bool(
                ranks
            )


def _width(lines: Iterable[str]) -> float:
    return _LETTER * max((sum(1 + (east_asian_width(c) in "WF") for c in line) for line in lines), default=0)


class _Sheet:
    def __init__(self, forest: Forest, net: Net, fired: set[int]) -> None:
        self.fired, self.last_read = fired, 0.0
        self.guards = {
            one.node: [f"node {one.node}", *conditions_text(forest, one.guard)] for one in net.transitions
        }
        self.tokens = {one.node: wrap(token_text(forest, one), _WRAP) for one in net.transitions}
        self.box_end = _BOX + max(map(_width, self.guards.values())) + 2 * _GAP
        self.frame_end = self.box_end + max(map(_width, self.tokens.values())) + 2 * _GAP
        self.collecting_line = self.frame_end + 2 * _GAP
        self.svg = Element("svg", xmlns="http://www.w3.org/2000/svg")
        add(self.svg, "style", _STYLE)
        head = add(
            self.svg, "marker", id="head", markerWidth=8, markerHeight=8, refX=8, refY=4, orient="auto"
        )
        add(head, "path", d="M0 0L8 4L0 8z")
        self._shape("rect", "paper", width="100%", height="100%")

    def subnet(self, tree: int, transitions: Sequence[Transition], top: float) -> tuple[float, float]:
        """Returns where the next tree starts, and the height of the last arc toward the collector."""
        frame = self._shape("rect", "tree", x=_FRAME, y=top, width=self.frame_end - _FRAME)
        self.write([f"Tree {tree}"], _FRAME + _GAP, top + 18, first="title")
        self.last_read, y = top + 28, top + 40
        ready = y + _RADIUS / 2
        self.place("Ready", _READY, ready, marked=True)
        for transition in transitions:
            guard, token = self.guards[transition.node], self.tokens[transition.node]
            height = _LINE * max(len(guard), len(token) + 1) + _GAP
            state = "fired" if transition.node in self.fired else "" if can_hold(transition.guard) else "dead"
            self._shape("rect", f"transition {state}", x=_BOX, y=y, width=self.box_end - _BOX, height=height)
            self.write(guard, _BOX + _GAP, y + _LINE + 1, first="title")
            self.write(token, self.box_end + _GAP, y + _LINE)
            read, take, put = y + _GAP, y + _RADIUS / 2, y + _LINE * len(token) + _GAP
            self.line("read arc", _READ_LINE, read, "H", _BOX)
            self.line("arc", _READY_LINE, take, "H", _BOX)
            self.line("", self.box_end, put, "H", self.collecting_line)
            y += height + _GAP
        self.line("read", _INPUT, self.last_read, "H", _READ_LINE, "V", read)
        self.line("", _READY + _RADIUS, ready, "H", _READY_LINE, "V", take)
        frame.set("height", str(y - top))
        return y + 2 * _GAP, put

    def combining(self, last_exit: float, rule: list[str], answer: list[str]) -> tuple[float, float]:
        """From the collector to the output, level with the input. Returns their right and bottom edges."""
        y, collector = 100, self.collecting_line + 40 + _RADIUS
        box, width = collector + _RADIUS + 40, _width(rule) + 2 * _GAP
        output = box + width + 40 + _RADIUS
        self.line("arc", self.collecting_line, last_exit, "V", y, "H", collector - _RADIUS)
        self.place("Collector", collector, y)
        self.line("arc", collector + _RADIUS, y, "H", box)
        kind, height = "transition fired" if answer else "transition", _LINE * (len(rule) + 1) + _GAP
        self._shape("rect", kind, x=box, y=y - height / 2, width=width, height=height)
        self.write(["Combine", *rule], box + _GAP, y - height / 2 + _LINE + 1, first="title")
        self.line("arc", box + width, y, "H", output - _RADIUS)
        self.place("Output", output, y)
        self.write(answer, output - _RADIUS, y + _RADIUS)
        return output - _RADIUS + max(2 * _RADIUS, _width(answer)) + 20, y + _RADIUS + _LINE * len(answer)

    def place(self, name: str, x: float, y: float, *, marked: bool = False) -> None:
        add(self.svg, "ellipse", cx=x, cy=y, rx=_RADIUS, ry=_RADIUS / 2)
        self.write([name], x, y + (0 if marked else 4), first="centred")
        if marked:
            add(self.svg, "circle", cx=x, cy=y + 11, r=4)

    def write(self, lines: Sequence[str], x: float, y: float, *, first: str = "") -> None:
        for index, line in enumerate(lines):
            self._shape("text", "" if index else first, x=x, y=y + _LINE * index).text = line

    def line(self, kind: str, *path: float | str) -> None:
        self._shape("path", kind, d="M" + " ".join(map(str, path)))

    def _shape(self, tag: str, kind: str, **attributes: object) -> Element:
        return add(self.svg, tag, None, **attributes, **({"class": kind.strip()} if kind else {}))
