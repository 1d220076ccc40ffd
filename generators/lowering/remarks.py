"""Comments that tell a reviewer what the bare indices and integers in the code stand for."""

import math
import re
from decimal import Context, Decimal
from functools import cached_property, lru_cache

from rfverify.generators.lowering.program import Constant, Program, Terms

_LONGEST_NAME, _LONGEST_LIST = 60, 4
# All but plain characters, and the word that completes a command such as translate_off or full_case, which
# some tools obey anywhere in a comment.
_UNSAFE = re.compile(
    r"[^A-Za-z0-9 _.,:+=<>\[\]()-]"
    r"|(?i:(?<=translat)e|(?<=synthesi)s|(?<=synopsy)s|(?<=compil)e|(?<=pragm)a|(?<=_as_hd)l|(?<=black_bo)x"
    r"|((?<=ful)|(?<=paralle))l(?=[\W_]*case))"
)


def quoted(text: object) -> str:
    """A user's text as part of a comment that has begun with other words. What is unsafe becomes %XX."""
    whole = str(text)
    shown = _UNSAFE.sub(
        lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode(errors="replace")),
        whole[:_LONGEST_NAME],
    )
    return f'"{shown}..."' if whole[_LONGEST_NAME:] else f'"{shown}"'


_quoted_name = lru_cache(1 << 12)(quoted)  # Every split names its feature.


class Remarks:
    def __init__(self, program: Program) -> None:
        self._program, self._numbers = program, program.types.inputs

    def feature(self, index: int) -> str:
        names = self._program.forest.feature_names
        return f"feature {_quoted_name(names[index])} ({index})" if names else f"feature {index}"

    def test(self, node: int) -> str:
        program = self._program
        if program.encoder:
            return self.model_test(node)
        feature, intervals = self.feature(program.feature[node]), program.intervals[node]
        if intervals is None:
            return f"{feature} {program.comparison[node].operator} {self._input(program.threshold[node])}"
        spans = [f"[{self._input(low)}, {self._input(high)}]" for low, high in intervals]
        return f"{feature} in {_listed(spans, 'or')}"

    def at_most(self, feature: int, threshold: Constant) -> str:
        if not self._program.encoder:
            return f"{self.feature(feature)} <= {self._input(threshold)}"
        real = self._real_thresholds.get((feature, threshold))
        if real is None:  # It is the end of a set.
            return f"the code of {self.feature(feature)} <= {threshold}"
        return f"{self.feature(feature)} <= {_listed(list(map(repr, sorted(real))), 'or')}"

    @cached_property
    def _real_thresholds(self) -> dict[tuple[int, Constant], set[float]]:
        """By feature and code, the model's thresholds that became it."""
        program, found = self._program, dict[tuple[int, Constant], set[float]]()
        for node in program.splits:
            if program.intervals[node] is None and node not in program.forest.set_splits:
                real = float(program.forest.threshold[node])
                found.setdefault((program.feature[node], program.threshold[node]), set()).add(real)
        return found

    def model_test(self, node: int) -> str:
        """For software, whose whole thresholds are the model's rounded down. Others are the model's own."""
        program = self._program
        feature = self.feature(program.feature[node])
        if node in program.forest.set_splits if program.encoder else program.intervals[node] is not None:
            return f"{feature} in a set"
        is_whole = not self._numbers.is_float
        return f"{feature} <= {float(program.forest.threshold[node])!r}" if is_whole else feature

    def amount(self, value: Constant) -> str:
        """A leaf, a start or a cut-off."""
        return str(value) if self._program.adds == "class" else _real(value, self._program.scale_shift)

    def choice(self, terms: Terms) -> str:
        if self._program.adds == "class":
            return self.label(terms[0][0])
        owner = self.label if self._program.forest.class_count else "output {}".format
        return _listed([f"{self.amount(amount)} for {owner(index)}" for index, amount in terms], "and") or "0"

    def label(self, index: int) -> str:
        labels = self._program.forest.class_labels
        return f"class {quoted(labels[index])} ({index})" if labels else f"class {index}"

    def _input(self, value: Constant) -> str:
        assert not self._numbers.is_float
        return _real(value, self._numbers.fraction_bits)


def _listed(parts: list[str], word: str) -> str:
    rest = len(parts) - _LONGEST_LIST
    return f" {word} ".join([*parts[:_LONGEST_LIST], f"{rest} more"] if rest > 0 else parts)


@lru_cache(1 << 16, typed=True)  # Thresholds and leaves repeat, and three languages print each.
def _real(whole: Constant, shift: int) -> str:
    """whole / 2^shift, with enough digits to tell it from its neighbours."""
    if math.isinf(whole):
        return str(whole)
    digits = len(str(abs(whole))) + 1
    return f"{Context(prec=digits).divide(Decimal(whole), Decimal(2) ** shift):.{digits}g}"
