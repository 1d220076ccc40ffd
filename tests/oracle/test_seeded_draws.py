import pytest
from hypothesis import strategies as st

from rfverify.oracle.drawing.seeded_draws import drawer


@pytest.mark.parametrize(("low", "high"), [(-3, 3), (1, 4), (2, 3)])
def test_every_integer_of_a_range_is_drawn(low, high):
    draw = drawer(st.integers(low, high))
    assert {draw(str(key)) for key in range(100)} == set(range(low, high + 1))


def test_a_strategy_that_yields_nothing_is_an_error_and_no_endless_loop():
    with pytest.raises(RuntimeError, match="drew nothing for key"):
        drawer(st.booleans().filter(lambda _: False))("key")
