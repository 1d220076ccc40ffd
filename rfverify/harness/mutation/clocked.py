"""Faults in the stages and the handshake of a clocked core. They are edits of its text, on a small forest."""

import re
from dataclasses import replace
from typing import NamedTuple

from rfverify.generators.languages import Language
from rfverify.harness.engine.trials import Trial

MISSING_STAGE, BROKEN_HANDSHAKE = "missing register stage", "broken handshake"


class ClockedFault(NamedTuple):
    kind: str
    place: str
    pattern: str
    """One for the three languages."""
    replacement: str

    def planted(self, trial: Trial, language: Language) -> Trial:
        ((file, text),) = trial.files(language).items()
        edited, count = re.subn(self.pattern, self.replacement, text, count=1)
        assert count, f"{file} has no place for a {self.kind} at {self.place}"
        return replace(trial, sources={file: edited})


CLOCKED_FAULTS = {
    "fast": (
        ClockedFault(MISSING_STAGE, "one comparison", r"(?s)((u_\d+_test_0) <= (.*?);.*?if \(?)\2", r"\1\3"),
        ClockedFault(MISSING_STAGE, "one score", r"<= (sum_\d+)_delay_1;", r"<= \1;"),
        ClockedFault(
            BROKEN_HANDSHAKE,
            "m_axis_tready, which is ignored",
            r"advance <= m_axis_tready",
            "advance <= aresetn",
        ),
        ClockedFault(
            BROKEN_HANDSHAKE, "a stalled result, which is not held", r"(else|:) held_word", r"\1 result_word"
        ),
    ),
    "compact": (
        ClockedFault(
            MISSING_STAGE,
            "a child's feature, which is not fetched",
            r"(ADD : |COMPARE then\s+state <= )FETCH",
            r"\1COMPARE",
        ),
        ClockedFault(
            BROKEN_HANDSHAKE, "m_axis_tready, which is ignored", r"m_axis_tready( \?| = '1')", r"aresetn\1"
        ),
        ClockedFault(
            BROKEN_HANDSHAKE,
            "s_axis_tready, which rises early",
            r"(s_axis_tready .*state =+ )TAKE",
            r"\1READ_ROOT",
        ),
    ),
}
