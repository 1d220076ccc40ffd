"""Read what a header says that a call of each block costs."""

import re

# An editor may have wrapped the comment.
_GAP = r"(?:\s|//|--|[*#%()])+"
_BLOCK = re.compile(r"each instance of (\w+)\s*:".replace(" ", _GAP))
_COUNT = re.compile(r"\bat most ([\d,]+) comparison".replace(" ", _GAP))


def stated_comparisons(text: str) -> dict[str, int]:
    """By block, in lower case, the most that a call is said to make.

    A count belongs to the block that was named last. Of several, the lowest is the one to hold it to.
    """
    parts = _BLOCK.split(text.lower())
    stated = [
        (block, int(count.replace(",", "") or 0))
        for block, rest in zip(parts[1::2], parts[2::2], strict=True)
        for count in _COUNT.findall(rest)
    ]
    return dict(sorted(stated, reverse=True))
