"""A chip gets its samples as packed bytes, so their length need not fill a word."""

import numpy as np
import pytest

from rfverify.harness.engine.stumps import stumps
from rfverify.harness.engine.trials import Trial
from rfverify.model.numbers import number_format
from tests.support import assert_agree, outcomes


@pytest.mark.parametrize("runner", ["avr", "cortex-m0", "rv32imc"])
def test_any_number_of_bytes_links_and_runs(runner):
    forest = stumps("vote", [(0, 1)], threshold=1)
    for count in (1, 2, 3):
        samples = np.arange(count, dtype=float).reshape(-1, 1)
        assert_agree(outcomes("c", runner, [Trial(forest, number_format("uint8"), samples)]))
