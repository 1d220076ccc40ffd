"""Any program: samples go in as lines of text, and a line of results comes back for each."""

import re
import tempfile
from pathlib import Path

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.text import counted
from rfverify.model.combining import Outputs
from rfverify.runners.process import LOG_LIMIT, ToolError, excerpt, run_process

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE | re.ASCII)


class Command:
    def __init__(self, line: str, outputs: Outputs, timeout: float) -> None:
        self.line, self.timeout = line, timeout
        self.headings = [
            *(["y"] if outputs.y == 1 else [f"y_{index}" for index in range(outputs.y)]),
            *(f"score_{index}" for index in range(outputs.scores)),
            *(f"probability_{index}" for index in range(outputs.probabilities)),
        ]
        widths = sorted({outputs.y, outputs.y + outputs.scores, outputs.total})
        self.layouts = [list(range(width)) for width in widths]
        """The first line of output settles which outputs show. None can vanish later."""

    def __call__(self, samples: Floats) -> tuple[list[int], Floats]:
        with tempfile.TemporaryDirectory(prefix="rfverify-") as folder:
            lines = Path(folder, "samples.csv")
            with lines.open("w") as file:
                file.writelines(",".join(map(repr, sample.tolist())) + "\n" for sample in samples)
            limit = LOG_LIMIT + 64 * len(samples) * len(self.headings)
            output = run_process(self.line, stdin=lines, timeout=self.timeout, stdout_limit=limit)
        try:
            table = self._table(output.stdout.decode(errors="replace").splitlines(), len(samples))
        except ValueError as error:
            raise ToolError(str(error), excerpt(output.stdout) + excerpt(output.stderr)) from None
        return self.layouts[0], table

    def _named(self, names: list[str]) -> list[int]:
        """The columns under a line of headings, which must not leave out part of an array."""
        kinds = {name.partition("_")[0] for name in names}
        whole = [name for name in self.headings if name.partition("_")[0] in kinds]
        # Of two classes with one margin, the second's probability says it all.
        short = whole if "score_1" in self.headings else [name for name in whole if name != "probability_0"]
        if names not in (whole, short) or (len(self.layouts) == 1 and len(names) != len(self.layouts[0])):
            raise ValueError(
                f"the headings are {','.join(names)}; use whole arrays of {','.join(self.headings)}"
            )
        return list(map(self.headings.index, names))

    def _table(self, lines: list[str], count: int) -> Floats:
        rows = []
        for number, line in enumerate(lines, start=1):
            cells = re.split(r"\s*,\s*|\s+", line.strip())
            if number == 1 and cells[0] in self.headings:
                self.layouts = [self._named(cells)]
                continue
            if not all(map(_NUMBER.fullmatch, cells)):
                raise ValueError(
                    f"line {number} of the output is not numbers (a class is its index): {line[:60]!r}"
                )
            if not (fitting := [layout for layout in self.layouts if len(layout) == len(cells)]):
                wanted = " or ".join(str(len(layout)) for layout in self.layouts)
                raise ValueError(
                    f"line {number} of the output has {counted(len(cells), 'value')}, not {wanted}"
                )
            self.layouts = fitting
            rows.append(list(map(float, cells)))
        if len(rows) != count:
            raise ValueError(f"expected {counted(count, 'line')} of output and got {len(rows)}")
        return np.array(rows)
