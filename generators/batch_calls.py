"""The entry points for many samples, as the drivers and testbenches find and call them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from rfverify.generators.comments import COMMENTS, STRINGS
from rfverify.generators.languages import Language
from rfverify.model.combining import Outputs

LARGEST_BLOCK = 256
"""Every block's size divides this."""
_ALTERNATING = 2 * LARGEST_BLOCK + 1
"""With this count, two samples whose results differ take turns, so that each place in a block must give both."""
CHECKING = {
    "largest_block": LARGEST_BLOCK,
    # Each call is made with these counts, and then with all the samples in whole blocks.
    "short_counts": (0, 1, 37, LARGEST_BLOCK - 1, LARGEST_BLOCK + 1, 2 * LARGEST_BLOCK - 1, _ALTERNATING),
    "alternating": _ALTERNATING,
    "differs": "differs from the single call on sample %s, as number %s of %s (counted from 0)",
    "overruns": "writes outside the results of %s samples",
}
"""For the templates testbench/batches.*.j2."""


class BatchCall(NamedTuple):
    single: str
    first: int
    """Its first column in a row of `y`, the scores and the probabilities."""
    width: int
    gives_class: bool

    @property
    def name(self) -> str:
        return f"{self.single}_many"


def batch_calls_in(texts: Iterable[str], name: str, language: Language, outputs: Outputs) -> list[BatchCall]:
    """Those that the code mentions, whatever its header says. Older code has none, and edited code may lack some."""
    if not language.batch_name:
        return []
    not_code = re.compile(f"(?s){STRINGS[language.name]}|{COMMENTS[language.name]}")
    code = " ".join(not_code.sub(" ", text) for text in texts if "_many" in text or "Many" in text)
    firsts = 0, outputs.y, outputs.y + outputs.scores
    calls = (
        BatchCall(single, first, width, single == "predict" and outputs.scores > 0)
        for single, first, width in zip(("predict", "scores", "probabilities"), firsts, outputs, strict=True)
    )
    # Both "_many" and "Many" hold "any", and few lines do.
    words = {word for line in code.split("\n") if "any" in line for word in re.findall(r"\w+", line)}
    return [one for one in calls if one.width and language.batch_name.format(name, one.single) in words]
