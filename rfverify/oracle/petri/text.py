"""Guards and tokens in words, with the user's names. Digits round-trip."""

from collections.abc import Sequence
from math import ceil, floor, inf, nextafter

from rfverify.model.forest import Forest
from rfverify.oracle.petri.guards import Guard, Span
from rfverify.oracle.petri.net import Transition


def visible(name: object) -> str:
    """Control characters are spelled out: they would steer a terminal, and XML cannot hold them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(name))


def feature_text(forest: Forest, feature: int) -> str:
    return visible(forest.feature_names[feature] if forest.feature_names else "") or f"u[{feature}]"


def class_text(forest: Forest, index: int) -> str:
    label = visible(forest.class_labels[index] if forest.class_labels else index)
    return f"class {index}" if label == str(index) else f"class {index} ({label})"


def conditions_text(forest: Forest, guard: Guard) -> list[str]:
    return [_span_text(forest, feature, span) for feature, span in guard.items()] or ["true"]


def leaf_text(forest: Forest, cells: Sequence[float]) -> str:
    match forest.combining.leaf:
        case "number":
            return repr(cells[0])
        case "class":
            return class_text(forest, int(cells[0]))
        case "vector":
            return repr(list(cells))


def token_text(forest: Forest, transition: Transition) -> str:
    return f"({transition.tree}, {leaf_text(forest, transition.colour)})"


def output_text(forest: Forest, output: Sequence[float]) -> str:
    outputs = forest.combining.outputs()
    if not outputs.scores:
        return repr(output[0] if outputs.y == 1 else list(output))
    scores, probabilities = list(output[1 : 1 + outputs.scores]), list(output[1 + outputs.scores :])
    text = f"{class_text(forest, int(output[0]))}, scores {scores}"
    return f"{text}, probabilities {probabilities}" if probabilities else text


def _span_text(forest: Forest, feature: int, span: Span) -> str:
    name = feature_text(forest, feature)
    if not span.has_numbers:
        return f"{name} is NaN" if span.missing else f"{name} has no possible value"
    labels = forest.feature_categories and forest.feature_categories[feature]
    parts = _categories_text(name, labels, span) if labels else []
    parts = parts or [_interval_text(name, *interval) for interval in span.intervals]
    parts += ["NaN"] * span.missing
    return f"({' or '.join(parts)})" if parts[1:] else parts[0]


def _categories_text(name: str, labels: Sequence[object], span: Span) -> list[str]:
    """The categories in the span, or those outside it if it has unknown ones too. Nothing if there are none."""
    has_unknown = span.low <= -1 or span.high >= len(labels)
    inside = {
        index
        for low, high in span.intervals
        if high >= 0 and low < len(labels)
        for index in range(ceil(max(low, 0)), floor(min(high, len(labels))) + 1)
    }
    listed = [visible(repr(label)) for index, label in enumerate(labels) if (index in inside) != has_unknown]
    return [f"{name} {'not in' if has_unknown else 'in'} {{{', '.join(listed)}}}"] if listed else []


def _interval_text(name: str, low: float, high: float) -> str:
    if low == -inf:
        return f"{name} <= {high}"
    if low == high:
        return f"{name} = {low}"
    above = nextafter(low, -inf)
    if len(repr(low)) < len(repr(above)):  # A set's own end, where a threshold would be the value below.
        return f"{name} >= {low}" if high == inf else f"{low} <= {name} <= {high}"
    return f"{name} > {above}" if high == inf else f"{above} < {name} <= {high}"
