"""Lay out the tree of a failure: the path that both took, then the reference's and the code's side by side.

A subtree that neither entered is one small box and a long path loses its middle, so that the drawing of any
tree fits a page.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rfverify.common.text import counted
from rfverify.harness.failures.turns import condition
from rfverify.harness.report import Failure
from rfverify.model.forest import Forest
from rfverify.oracle.petri.text import leaf_text

_WIDTH, _LEVEL, _BOX_HEIGHT = 1040, 84, 48
_PATH_WIDTH, _ASIDE_WIDTH, _ASIDE_OFFSET, _BRANCH_OFFSET = 300, 140, 245, 195
_ENDS_KEPT, _LINE_LENGTH, _NAME_LENGTH = 2, 42, 16


class Rectangle(NamedTuple):
    x: int
    """Of its middle; `y` is of its top."""
    y: int
    width: int
    kind: str
    """both, parting, reference, code or aside."""
    lines: list[str]
    height: int = _BOX_HEIGHT


class Edge(NamedTuple):
    start: Rectangle
    end: Rectangle
    label: str


@dataclass
class Drawing:
    forest: Forest
    sample: Sequence[str]
    boxes: list[Rectangle] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    width: int = _WIDTH

    @property
    def height(self) -> int:
        return max(box.y + box.height for box in self.boxes) + 2

    def add_path(
        self, nodes: list[int], kind: str, x: int, above: Rectangle | None = None, turn: str = ""
    ) -> Rectangle:
        """Draw the nodes in a column under `above`, and return the last one's box."""
        hidden = nodes[_ENDS_KEPT:-_ENDS_KEPT] if len(nodes) > 2 * _ENDS_KEPT + 1 else []
        for place, node in enumerate(nodes):
            if hidden and place == _ENDS_KEPT:
                above, turn = self._add(above, turn, x, kind, [f"⋮ {counted(len(hidden), 'more split')}"]), ""
            if _ENDS_KEPT <= place < _ENDS_KEPT + len(hidden):
                continue
            last = place == len(nodes) - 1
            parts_here = last and kind == "both"
            above = self._add(above, turn, x, "parting" if parts_here else kind, self._lines(node))
            if not last:
                turn = self.turn(node, nodes[place + 1])
                self._add_aside(above, node, nodes[place + 1])
        assert above
        return above

    def turn(self, node: int, child: int) -> str:
        return "left" if self.forest.left_child[node] == child else "right"

    def _add(self, above: Rectangle | None, turn: str, x: int, kind: str, lines: list[str]) -> Rectangle:
        width = _ASIDE_WIDTH if kind == "aside" else _PATH_WIDTH
        box = Rectangle(
            x, above.y + _LEVEL if above else 2, width, kind, [_cut(one, _LINE_LENGTH) for one in lines]
        )
        self.boxes.append(box)
        if above:
            self.edges.append(Edge(above, box, turn))
        return box

    def _add_aside(self, above: Rectangle, node: int, taken: int) -> None:
        forest = self.forest
        other = int(forest.left_child[node] + forest.right_child[node]) - taken
        below = [other]
        for one in below:
            if forest.left_child[one] >= 0:
                below += int(forest.left_child[one]), int(forest.right_child[one])
        # Beside a branch, the inner side belongs to the other branch.
        outward = above.x - _WIDTH // 2 or (-1 if self.turn(node, other) == "left" else 1)
        x = above.x + (_ASIDE_OFFSET if outward > 0 else -_ASIDE_OFFSET)
        self._add(
            above, "", x, "aside", [f"node {other}", counted(len(below), "node") if below[1:] else "a leaf"]
        )

    def _lines(self, node: int) -> list[str]:
        forest = self.forest
        if forest.left_child[node] < 0:
            return [f"node {node}: leaf", self._leaf(node)]
        feature = int(forest.feature_index[node])
        name = _cut(forest.feature_names[feature], _NAME_LENGTH) if forest.feature_names else f"u[{feature}]"
        lines = [f"node {node}: u[{feature}] {condition(forest, node)}".replace("<=", "≤")]
        return lines + [f"{name} = {value}" for value in self.sample[feature : feature + 1]]

    def _leaf(self, node: int) -> str:
        forest = self.forest
        if forest.combining.leaf != "vector":
            return leaf_text(forest, forest.leaf_cells[node].tolist())
        shares = enumerate(forest.leaf_cells[node].tolist())
        return ", ".join(f"p[{index}] = {share:.3g}" for index, share in shares if share)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def draw_paths(failure: Failure) -> Drawing | None:
    if not (failure.forest and failure.parting):
        return None
    paths = {"reference": failure.parting.reference_path, "code": failure.parting.code_path}
    shared = [first for first, second in zip(*paths.values(), strict=False) if first == second]
    if not shared:
        return None
    drawing = Drawing(failure.forest, failure.sample)
    fork = drawing.add_path(shared, "both", _WIDTH // 2)
    for kind, nodes in paths.items():
        if branch := nodes[len(shared) :]:
            turn = drawing.turn(shared[-1], branch[0])
            x = fork.x + (-_BRANCH_OFFSET if turn == "left" else _BRANCH_OFFSET)
            drawing.add_path(branch, kind, x, fork, f"{kind} goes {turn}")
    return drawing
