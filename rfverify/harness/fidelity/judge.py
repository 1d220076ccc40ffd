"""The rule of `verify` and `emit`: code that changes the user's answers does not pass, unless they accept that."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import product

import numpy as np

from rfverify.common.arrays import Floats, Indices
from rfverify.common.errors import CannotHold
from rfverify.common.options import Allowance
from rfverify.common.text import counted
from rfverify.harness.fidelity.changes import Changes, find_changes
from rfverify.harness.fidelity.coarse import shows_fractions, why_too_coarse
from rfverify.importers.loading import Model
from rfverify.model.capacity import require_room
from rfverify.model.forest import Forest
from rfverify.model.numbers import (
    FLOAT32,
    FLOAT64,
    MAX_FIXED_BITS,
    MAX_LEAF_BITS,
    FixedFormat,
    IntegerFormat,
    NumberFormat,
)
from rfverify.oracle.ports import representable
from rfverify.oracle.reference import Answers, as_model_values, evaluate

_TRIED_FIRST = 200
_VALUES_SHOWN = 8


def _has_room(forest: Forest, numbers: NumberFormat) -> bool:
    try:
        require_room(forest, numbers)
    except CannotHold:
        return False
    return True


class Judge:
    def __init__(
        self, model: Model, samples: Floats | None, allowance: Allowance, *, by_scores: bool = False
    ) -> None:
        """With `by_scores`, a classifier's scores count as its answers too."""
        self.model, self.samples, self.allowance, self._by_scores = model, samples, allowance, by_scores
        # Many targets share a format.
        self.changes, self._advice, self._coarseness = (
            cache(self._changes),
            cache(self._find_advice),
            cache(self._find_coarseness),
        )

    @cached_property
    def exact(self) -> Answers:
        """The model's answers for the samples."""
        assert self.samples is not None
        return evaluate(self.model.given, self.samples)

    @property
    def allowed(self) -> int:
        return 0 if self.samples is None else self.allowance.of(len(self.samples))

    def may_change(self, numbers: NumberFormat) -> bool:
        """Whether there are samples, and the code can answer them otherwise than the model."""
        return self.samples is not None and (numbers != FLOAT64 or self.model.soft_forest is not None)

    def _changes(self, numbers: NumberFormat) -> Changes:
        return self._changes_among(slice(None), self.model.forest, numbers)

    def _changes_among(self, some: Indices | slice, forest: Forest, numbers: NumberFormat) -> Changes:
        assert self.samples is not None
        scores = self.exact.scores[some] if self._by_scores else None
        return find_changes(forest, numbers, self.samples[some], self.exact.y[some], scores)

    def require_fit(self, numbers: NumberFormat, *, hardware: bool) -> None:
        """Raise `CannotHold` if the format has no room for the model, or is plainly too coarse for it."""
        require_room(self.model.forest, numbers)
        if problem := self._coarseness(numbers):
            measure = "give --samples, to be judged by them" if self.samples is None else "give --max-changed"
            advice = self._advice(numbers, hardware=hardware) + self._or_quantize(numbers)
            raise CannotHold(
                f"{numbers.name} is too coarse for this model: {problem}. {advice}; or {measure}"
            )

    def objection(self, numbers: NumberFormat, *, hardware: bool) -> str | None:
        """What is wrong and what to do, if more of the samples change than the user accepts."""
        if not self.may_change(numbers) or len(changed := self.changes(numbers).changed) <= self.allowed:
            return None
        cause = f"the hard vote in {numbers.name}" if self.model.soft_forest else numbers.name
        limit = f", and --max-changed accepts {self.allowed:,}" if self.allowed else ""
        return (
            f"{cause} changes {len(changed):,} of your {counted(len(self.exact.y), 'sample')}{limit}. "
            f"{self.example(self.changes(numbers), numbers)}. {self._advice(numbers, hardware=hardware)}"
            f"{self._or_quantize(numbers)}; or accept this with --max-changed {len(changed)}"
        )

    def _or_quantize(self, numbers: NumberFormat) -> str:
        helps = not (numbers.is_float or self.model.soft_forest or self.model.forest.feature_encodings)
        return "; or let `rfverify quantize` give each feature integer codes of its own" * helps

    def _find_coarseness(self, numbers: NumberFormat) -> str | None:
        """Samples speak for themselves, except that fractions confirm that an integer format is a mistake."""
        if self.samples is None:
            return None if self.allowance.is_everything else why_too_coarse(self.model, numbers)
        if (
            isinstance(numbers, IntegerFormat)
            and not (self.allowed or self.model.forest.feature_encodings)
            and (np.floor(self.samples) < self.samples).any()
        ):
            return shows_fractions(self.model)
        return None

    def example(self, changes: Changes, numbers: NumberFormat) -> str:
        """The first changed sample, and what becomes of it."""
        assert self.samples is not None
        forest, place = self.model.forest, int(changes.changed[0])
        sample = self.samples[place]
        if not changes.fits[place]:
            feature = int(representable(sample[:, None], numbers).argmin())
            name = repr(forest.feature_names[feature]) if forest.feature_names else feature
            return f"Sample {place + 1:,} has {sample[feature]} in feature {name}, which {numbers.name} cannot carry"
        at = np.count_nonzero(changes.fits[:place])
        ours, theirs = changes.answers.y[at], self.exact.y[place]
        if forest.combining.gives_class and ours != theirs:
            ours, theirs = (f"class {label(forest, y)}" for y in (ours, theirs))
        else:
            if forest.combining.gives_class:
                ours, theirs = changes.answers.scores[at], self.exact.scores[place]
            ours, theirs = as_model_values(np.asarray(ours), forest, numbers).tolist(), theirs.tolist()
        values = ", ".join(map(repr, sample[:_VALUES_SHOWN].tolist())) + ", ..." * (
            len(sample) > _VALUES_SHOWN
        )
        return f"Sample {place + 1:,} ({values}) gets {ours} from the code and {theirs} from the model"

    def _find_advice(self, numbers: NumberFormat, *, hardware: bool) -> str:
        """Options that were tried, and found to change no sample or to show no sign of being too coarse."""
        forests = [self.model.forest, *([self.model.given] if self.model.soft_forest else [])]
        for forest, other in product(forests, self._candidates(numbers, hardware=hardware)):
            if (forest, other) != (self.model.forest, numbers) and self._suits(forest, other, numbers):
                options = f"--numbers {other.name}"
                if forest.default_numbers and isinstance(other, IntegerFormat):
                    options = f"--numbers {other.type_name} --leaf-bits {other.leaf_bits}"
                elif isinstance(numbers, IntegerFormat) and numbers.name != numbers.type_name:
                    options += " without --leaf-bits"
                if forest != self.model.forest:
                    options += " without --mode vote"
                return f"Use {options}" + ("" if self.samples is None else ", which changes none")
        if self.model.forest.feature_encodings:
            return "Run `rfverify quantize` again, with your samples, to find codes that suit them"
        if self.samples is not None and not np.isfinite(self.samples).all():
            return (
                "Hardware has no NaN or infinity, so fit the model on a number that marks a gap, such as -999"
            )
        return (
            f"No fixed-point format of up to {MAX_FIXED_BITS} bits was found to suit it, so rescale the data"
        )

    def _suits(self, forest: Forest, numbers: NumberFormat, failed: NumberFormat) -> bool:
        # `emit` would refuse a coarse one without samples.
        if not _has_room(forest, numbers) or why_too_coarse(replace(self.model, forest=forest), numbers):
            return False
        if self.samples is None:
            return True
        # Most formats fail again on the samples that changed, which is quick to see.
        return not any(
            len(self._changes_among(some, forest, numbers).changed)
            for some in (self.changes(failed).changed[:_TRIED_FIRST], slice(None))
        )

    def _candidates(self, numbers: NumberFormat, *, hardware: bool) -> list[NumberFormat]:
        """The formats to try, from the nearest to the given one."""
        formats = [numbers]
        if isinstance(numbers, IntegerFormat):
            types = [numbers, *(IntegerFormat(integer_bits=bits) for bits in (16, 32) if bits > numbers.bits)]
            leaves = [bits for bits in (numbers.leaf_bits, 16, MAX_LEAF_BITS) if bits >= numbers.leaf_bits]
            formats += [replace(one, leaf_bits=bits) for one in types for bits in leaves]
        formats += self._fixed_formats(numbers) if hardware else [FLOAT32, FLOAT64]
        return list(dict.fromkeys(formats))

    def _fixed_formats(self, numbers: NumberFormat) -> Iterator[FixedFormat]:
        """First with the user's integer bits, then with as few as hold the model, which leaves more for fractions."""
        assert not numbers.is_float
        # Without samples nothing shows that fewer would do, so the advice has the default's 16 fraction bits or more.
        first = max(numbers.fraction_bits, 16 if self.samples is None else 0)
        least = next((bits for bits in range(2, MAX_FIXED_BITS) if self._has_range(bits)), MAX_FIXED_BITS)
        own = max(least, 16 if isinstance(numbers, IntegerFormat) else numbers.integer_bits)
        for integer_bits in [own] if self.samples is None else [own, least]:
            most = MAX_FIXED_BITS - integer_bits
            yield from (FixedFormat(integer_bits, bits) for bits in (*range(first, most, 4), most))

    def _has_range(self, integer_bits: int) -> bool:
        numbers = FixedFormat(integer_bits, MAX_FIXED_BITS - integer_bits)
        if self.samples is not None and not representable(self._extremes, numbers).all():
            return False
        return _has_room(self.model.forest, numbers)

    @cached_property
    def _extremes(self) -> Floats:
        assert self.samples is not None
        return np.array([[self.samples.min(), self.samples.max()]])


def label(forest: Forest, y: float) -> str:
    return repr(forest.class_labels[int(y)]) if forest.class_labels else str(int(y))
