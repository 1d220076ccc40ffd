"""Ask a model's own library for its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rfverify.common.arrays import Flags, Floats
from rfverify.common.errors import InputError
from rfverify.common.reading import one_line
from rfverify.importers.imported import Imported, class_index, quietly, transformed

if TYPE_CHECKING:
    from rfverify.importers.pipelines.front import Front


@dataclass(frozen=True)
class OwnAnswers:
    imported: Imported
    input_type: str
    separate_steps: Sequence[Any] = ()
    """Those that were given apart from the model."""
    own_steps: Sequence[Any] = ()
    whole: Any = None
    """The model as the user gave it, if that is more than its final estimator."""
    swapped: bool = False
    """Whether the forest has the library's two classes the other way round."""

    def __call__(self, samples: Floats) -> tuple[Flags, Floats]:
        """Which samples the library accepts, and its `[y, scores...]` for those rows alone.

        It is fed the model's input type, and labels in place of their indices.
        """
        with np.errstate(over="ignore"):
            inputs = samples.astype(self.input_type)
        accepted = self.front.accepts(inputs)
        unseen = accepted & self.front.has_unseen_category(inputs)
        if unseen.any() and self._whole_refuses(inputs[unseen][:1]):  # XGBoost does, in a data frame.
            accepted &= ~unseen
        if not accepted.any():
            return accepted, np.zeros((0, self.imported.forest.meaning.outputs().total))
        return accepted, self._predict(self.front.table(inputs[accepted]))

    @cached_property
    def front(self) -> "Front":
        from rfverify.importers.pipelines.front import Front

        return Front([*self.separate_steps, *self.own_steps], self.imported, self.input_type)

    def _whole_refuses(self, rows: Floats) -> bool:
        if self.whole is not None:
            try:
                with quietly():
                    self.whole.predict(transformed(self.front.table(rows), self.separate_steps))
            except ValueError:
                return True
        return False

    def _predict(self, table: Any) -> Floats:
        assert self.imported.predict
        try:
            with quietly():
                table = transformed(table, self.separate_steps)
                answers = self.imported.predict(transformed(table, self.own_steps))
                return answers if self.whole is None else self._as_a_whole(table, answers)
        except Exception as error:  # The library's, so it can be anything.
            raise InputError(f"the model's own predict failed ({one_line(error)})") from error

    def _as_a_whole(self, table: Any, answers: Floats) -> Floats:
        """Take from the whole model what it can tell, which also checks how it was taken apart."""
        forest, order = self.imported.forest, slice(None, None, -1 if self.swapped else 1)
        y = np.asarray(self.whole.predict(table.copy()))
        if not forest.class_count:
            answers[:, : forest.meaning.sum_count] = y.reshape(len(answers), -1) + 0.0
            return answers
        classes: Any = getattr(self.whole, "classes_", forest.class_labels)
        answers[:, 0] = y if classes is None else class_index(y, classes[order])
        if forest.meaning.scores_are_probabilities or forest.link in ("sigmoid", "softmax"):
            answers[:, -forest.class_count :] = self.whole.predict_proba(table.copy())[:, order]
        return answers
