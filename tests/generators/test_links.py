"""Probabilities have the reference's bits on every software target, with or without fused multiply-add."""

import re
import subprocess
from dataclasses import is_dataclass, replace
from functools import cache

import numpy as np
import pytest

import rfverify
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.languages.spec import CodeSpec
from rfverify.generators.software.entry_points import Software
from rfverify.generators.software.printers import PRINTERS
from rfverify.generators.software.statements import Binary
from rfverify.harness.engine.trials import Trial
from rfverify.model.numbers import FLOAT32, FLOAT64
from rfverify.oracle.ports import from_bits
from tests.support import ONE_RUNNER_EACH, assert_agree, need, outcomes, stand_in

LEAVES = 16
FUSING = "-O2", "-ffp-contract=fast"


def lookups(sums, **fields):
    """Two trees for each sum. Each is a chain that gives one of 16 leaves, chosen by a feature of its own."""
    random, size, trees = np.random.default_rng(sums), 2 * LEAVES - 1, 2 * sums
    place = np.tile(np.arange(size), trees)
    left = np.where((place % 2 == 0) & (place < size - 1), np.arange(trees * size) + 1, -1)
    sizes = random.choice([1e-3, 1, 1, 10, 10, 90, 710], len(left))
    return rfverify.Forest(
        aggregation="sum",
        tree_roots=range(0, len(left), size),
        score_index=np.arange(trees) % sums,
        feature_index=np.arange(len(left)) // size,
        threshold=place // 2,
        left_child=left,
        right_child=left + 1,
        leaf_value=random.uniform(-1, 1, len(left)) * sizes,
        **fields,
    )


@cache
def trials(numbers):
    forests = [
        lookups(1, link="exp"),
        lookups(1, class_count=2, link="sigmoid", link_divisor=0.3),
        lookups(1, class_count=2, link="sigmoid", sum_type="float32"),
        lookups(3, class_count=3, link="softmax"),
        lookups(2, output_count=2, link="exp", sum_type="float32"),
    ]
    random = np.random.default_rng(0)
    return [
        Trial(one, numbers, random.integers(LEAVES, size=(100, one.feature_count)) * 1.0) for one in forests
    ]


@pytest.mark.parametrize(
    ("target", "runner"), [one for one in ONE_RUNNER_EACH if not LANGUAGES[one[0]].is_hardware]
)
@pytest.mark.parametrize("numbers", [FLOAT64, FLOAT32], ids=lambda numbers: numbers.name)
def test_every_software_target(target, runner, numbers):
    assert_agree(outcomes(target, runner, trials(numbers)))


@pytest.mark.parametrize(
    ("runner", "numbers"),
    [
        ("gcc-aarch64", FLOAT64),
        ("gcc-riscv64", FLOAT32),
        ("gcc-s390x", FLOAT64),
        ("cortex-m4f", FLOAT32),
        ("avr", FLOAT32),
    ],
    ids=str,
)
def test_processors_that_fuse_or_have_no_floating_point_unit(runner, numbers):
    assert_agree(outcomes("c", runner, trials(numbers), flags={"cflags": FUSING}))


def test_those_flags_do_fuse():
    need("gcc-aarch64")
    rfverify.emit(lookups(1, link="exp"), "c", ".")
    assembly = subprocess.check_output(["aarch64-linux-gnu-gcc", *FUSING, "-S", "-o-", "forest.c"], text=True)
    assert re.search(r"\bfn?m(add|sub)\b", assembly)


def st_values(outcome):
    assert outcome.error is None, outcome.error.log
    return from_bits(outcome.got, outcome.trial.numbers), outcome.trial.answers.table()


@pytest.mark.parametrize("numbers", [FLOAT64, FLOAT32], ids=lambda numbers: numbers.name)
def test_structured_text_on_the_x87(numbers, monkeypatch):
    """Its temporaries have 64 digits. Rounding to those first changes no float32, and a float64's last place."""
    need("matiec")
    stand_in(monkeypatch, "gcc", 'exec "$REAL" -mfpmath=387 "$@"')
    for outcome in outcomes("st", "matiec", trials(numbers)):
        got, expected = st_values(outcome)
        np.testing.assert_allclose(got, expected, rtol=0 if numbers == FLOAT32 else 1e-12, atol=0)


def test_structured_text_does_not_need_an_addition_to_lose_the_fraction():
    """In a wider variable, adding the large constant rounds nothing away. Nor does adding zero."""
    trial = trials(FLOAT64)[0]
    (text,) = trial.files(LANGUAGES["st"]).values()
    assert text.count("6.755399441055744E+15") == 2
    wide = replace(trial, sources={"forest.st": text.replace("6.755399441055744E+15", "0.0")})
    np.testing.assert_allclose(*st_values(outcomes("st", "st", [wide])[0]), rtol=1e-15)


def test_no_step_of_a_link_leaves_an_inexact_result_in_a_temporary():
    def operations(tree):
        if isinstance(tree, Binary) and tree.type == "sum":
            yield tree
        if isinstance(tree, tuple | list) or is_dataclass(tree):
            for part in vars(tree).values() if is_dataclass(tree) else tree:
                yield from operations(part)

    spec, inner = CodeSpec(LANGUAGES["c"], FLOAT32), set()
    for trial in trials(FLOAT32):
        code = Software(trial.program, spec)
        for one in operations([code.links, code.entries.get("probabilities")]):
            sides = [side for side in (one.left, one.right) if isinstance(side, Binary)]
            inner.update(map(PRINTERS["c"](code).text, sides))
    assert inner == {"power * 0.69314575f", "inside - (power * 0.69314575f)", "rest + rest"}
