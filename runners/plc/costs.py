"""Read what a header says that a call of each block costs."""

import re

# An editor may have wrapped the comment.
_GAP = r"(?:\s|//|--|[*#%])+"
# The count is the first that follows the block's name, unless another block is named before it.
_STATEMENT = r"Each instance of (\w+):(?:(?!Each instance of \w+:).)*?\bat most ([\d,]+) comparisons"
_COMPARISONS = re.compile(_STATEMENT.replace(" ", _GAP), re.DOTALL)


def stated_comparisons(text: str) -> dict[str, int]:
    """By block, the most that a call is said to make. Of several statements, the lowest is the one to hold it to."""
    stated = [(block, int(count.replace(",", "") or 0)) for block, count in _COMPARISONS.findall(text)]
    return dict(sorted(stated, reverse=True))
