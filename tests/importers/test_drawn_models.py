"""Emitted code gives a drawn model's own answers on its user's data frame, or the model is refused."""

from collections import Counter

from tests.importers.drawn_models import outcome


def test_drawn_models(tmp_path):
    outcomes = {seed: outcome(seed, tmp_path) for seed in range(24)}
    assert {seed: each for seed, each in outcomes.items() if not each.startswith(("right", "refused"))} == {}
    assert Counter(outcomes.values())["right"] >= 18
