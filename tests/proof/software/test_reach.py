"""Right builds of a fitted forest, each in a form that compilers make and that once defeated the proof."""

import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

import rfverify
from tests.support import checked, grown, need, saved


@pytest.mark.filterwarnings("ignore::rfverify.Note")
@pytest.mark.parametrize(
    ("mode", "options"),
    [
        pytest.param("soft_vote", "clang --cflags=-Os --shape fast", id="a loop's guard"),
        pytest.param("soft_vote", "gcc-aarch64 --cflags=-O2 --shape compact", id="a guard after a walk"),
        pytest.param("vote", "clang-rv32imc --cflags=-O2 --numbers float32", id="leaves that share code"),
        pytest.param("vote", "clang-aarch64 --cflags=-Os --numbers int16", id="a return at a majority"),
        pytest.param(
            "soft_vote", "cortex-m4f --cflags=-O3 --shape fast --numbers float32", id="two opposite IT blocks"
        ),
    ],
)
def test_fitted(mode, options):
    need(options.split()[0])
    model = RandomForestClassifier(10, max_depth=5, random_state=0).fit(
        *load_digits(n_class=3, return_X_y=True)
    )
    report = checked("prove", saved(rfverify.load(model, mode=mode)), "--runner", *options.split())
    assert report["exit_code"] == 0, report["output"]


def test_an_index_that_is_a_difference_of_addresses():
    need("rv32imc")
    forest = saved(grown("vote", trees=5, splits=2, classes=20))
    options = ["--runner", "rv32imc", "--cflags=-O2", "--numbers", "int16", "--shape", "compact"]
    report = checked("prove", forest, *options)
    assert report["exit_code"] == 0, report["output"]


def test_a_bit_field_of_a_word_whose_upper_half_was_never_set():
    need("gcc-aarch64")
    model = RandomForestClassifier(10, max_depth=5, random_state=1).fit(
        *load_digits(n_class=4, return_X_y=True)
    )
    options = ["--runner", "gcc-aarch64", "--cflags=-O3", "--numbers", "int16", "--shape", "fast"]
    report = checked("prove", saved(rfverify.load(model)), *options)
    assert report["exit_code"] == 0, report["output"]
