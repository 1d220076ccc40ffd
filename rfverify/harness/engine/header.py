"""A header tells the integrator how to make the codes, where to put them, and what a call costs. No run reads it."""

import re
from collections import defaultdict

from rfverify.runners.plc import stated_comparisons

_LINE_BREAK = re.compile(r"\s*\n\s*(?://|--|[*#%])?\s*")
_STATEMENT = re.compile(
    r"(Feature \d+):( (?:ranks|steps) from .*?The code is .*?| every number .*?NaN .*?)\. "
    r"|(feature \d+) has( offset .*?)\. "
)
_SUBJECT = re.compile(r"(?i)\bfeature \d+ ?(?::|has\b) ?(?:ranks|steps|every|offset)")
_STACK = re.compile(r"(?s)up to (\d+) KiB of stack(?=.*?(\w+(?:_many|Many))\b|)")


def understated(given: str, emitted: str) -> str | None:
    """Samples need not take a block's longest way, and do not measure the stack, so they cannot bear out less."""
    stacks = {call: int(size) for size, call in _STACK.findall(emitted)}
    for stated, call in _STACK.findall(given):
        if int(stated) < (counted := stacks.get(call, min(stacks.values(), default=0))):
            return f"a comment says up to {stated} KiB of stack, and rfverify counts {counted}"
    ours = stated_comparisons(emitted)
    for block, count in stated_comparisons(given).items():
        if count < (most := ours.get(block, 0)):
            return f"the header says at most {count:,} comparisons for {block}, and rfverify counts {most:,}"
    return None


def misstated(given: str, emitted: str) -> str | None:
    """The first feature whose encoding or field is not stated as it was emitted. A header may state none at all."""
    if not _SUBJECT.search(given):
        return None
    theirs, ours = map(_statements, (given, emitted))
    if wrong := [subject for subject in {**ours, **theirs} if theirs[subject] != ours[subject]]:
        what = "encoding" if wrong[0].startswith("F") else "offset, width or sign"
        return f"the header misstates the {what} of {wrong[0].lower()}, so its caller would give wrong codes"
    return None


def _statements(text: str) -> defaultdict[str, set[str]]:
    found = defaultdict[str, set[str]](set)
    for encoded, how, placed, where in _STATEMENT.findall(_LINE_BREAK.sub(" ", text)):
        found[encoded or placed].add(how or where)
    return found
