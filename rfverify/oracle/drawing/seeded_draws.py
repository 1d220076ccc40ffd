"""Draw a strategy's examples by key.

Hypothesis's own engine mixes in constants from whichever modules are imported, and derandomizes under CI,
so a seed alone would not name its examples. Fed with bytes, a strategy gives the same example anywhere, and
any one example can be drawn without those before it, which is what lets shards split a run.
"""

import hashlib
from collections.abc import Callable
from typing import TypeVar

from hypothesis import __version__, given, settings
from hypothesis import strategies as st

T = TypeVar("T")

_MOST_ATTEMPTS = 1000


def drawer(strategy: st.SearchStrategy[T]) -> Callable[[str], T]:
    """Call this while no other thread may be importing, since `given` looks into pytest's modules. Draws do not."""
    drawn: list[T] = []

    @settings(database=None, deadline=None)
    @given(strategy)
    def keep(example: T) -> None:
        drawn.append(example)

    def draw(key: str) -> T:
        for attempt in range(_MOST_ATTEMPTS):  # Hypothesis may reject some bytes.
            keep.hypothesis.fuzz_one_input(hashlib.shake_256(f"{key}/{attempt}".encode()).digest(4096))  # type: ignore[attr-defined]
            if drawn:
                return drawn.pop()
        raise RuntimeError(f"Hypothesis {__version__} drew nothing for {key}")

    return draw
