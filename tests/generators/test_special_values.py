"""Zero on a processor that flushes subnormal numbers, and a signalling NaN, go the way that the model sends them."""

import math
import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import rfverify
from rfverify.common.options import SHAPES, CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine.stumps import stumps
from rfverify.harness.engine.trials import Trial
from rfverify.model.numbers import FLOAT32, FLOAT64
from tests.support import ONE_RUNNER_EACH, assert_agree, need, outcomes

FORMATS = pytest.mark.parametrize("numbers", [FLOAT32, FLOAT64], ids=lambda numbers: numbers.name)


def near_zero(step):
    """Forests whose splits or cut-off lie this far from zero. Each tree adds a bit of its own to the sum."""
    sets = [[(0, 3)], [(step, 3)], [(-3, -step)], [(0, 0)], [(-3, -step), (step, 3)]]
    splits = [(-step, None), (step, None), (0, None), (-math.inf, None), *((0, one) for one in sets)]
    trees = [(*split, nan_left) for split in splits for nan_left in (False, True)]
    forest = stumps("average", [(0, 2**place) for place in range(len(trees))])
    columns = zip(*(tree for tree in trees for _ in range(3)), strict=True)
    fields = dict(zip(("threshold", "left_intervals", "missing_left"), map(list, columns), strict=True))
    return [forest.replace(**fields), stumps("sum", [(0, -1)], cutoff=-step)]


def trials(target, numbers, values):
    """A step of 5 is what a scaler before XGBoost's `x < 0` can give."""
    least = float(np.finfo(numbers.name).smallest_subnormal)
    return [
        Trial(forest, numbers, np.array(values)[:, None], CodeOptions(shape=shape))
        for steps in (1, 5)
        for forest in near_zero(steps * least)
        for shape in LANGUAGES[target].shapes
    ]


@FORMATS
@pytest.mark.skipif(platform.machine() not in ("x86_64", "aarch64"), reason="no start-up code that flushes")
def test_zero_goes_the_models_way_where_subnormals_are_flushed(numbers):
    need("gcc")
    flushing = subprocess.check_output(["gcc", "-print-file-name=crtfastmath.o"], text=True).strip()
    ordinary = trials("c", numbers, [0.0, -0.0, 1, -1, 4, -4, math.nan, -math.inf])
    subnormal = trials("c", numbers, [-float(np.finfo(numbers.name).tiny) / 2])[0]
    *results, flushed = outcomes("c", "gcc", [*ordinary, subnormal], flags={"cflags": [flushing]})
    assert_agree(results)
    assert len(flushed.mismatches), "the program does not flush"


@pytest.mark.parametrize(
    ("target", "runner"), [cell for cell in ONE_RUNNER_EACH if not LANGUAGES[cell[0]].is_hardware]
)
def test_those_splits_stay_exact_for_subnormal_inputs(target, runner):
    values = [*(steps * 5e-324 for steps in range(-6, 7)), -0.0, 1, -1, math.nan, math.inf, -math.inf]
    assert_agree(outcomes(target, runner, trials(target, FLOAT64, values)))


@FORMATS
def test_a_split_at_zero_needs_no_subnormal_constant(numbers):
    for forest in near_zero(float(np.finfo(numbers.name).smallest_subnormal)):
        # Just above zero, `x <= t` is right as it stands, and is the only way to say it.
        forest = forest.replace(threshold=np.minimum(forest.threshold, 0))
        for target, language in LANGUAGES.items():
            for shape in () if language.is_hardware else language.shapes:
                for text in rfverify.emit(forest, target, numbers=numbers.name, shape=shape).values():
                    assert not re.search(r"\d[eE]-(45|324)\b| / \S+E\+30", text), (target, shape)


CALLER = """#include <stdint.h>
#include <stdio.h>
#include "forest.h"
int main(void)
{
    static const union { uint%d_t bits; %s u[1]; } nans[] = {{%du}, {%du}};
    printf("%%g %%g", forest_predict(nans[0].u), forest_predict(nans[1].u));
}
"""


@FORMATS
@pytest.mark.parametrize("shape", SHAPES)
def test_a_signalling_nan_is_missing_too_under_clang_for_aarch64(shape, numbers):
    need("clang", "gcc-aarch64")
    rfverify.emit(stumps("average", [(1, 2)], threshold=0.5), "c", ".", numbers=numbers.name, shape=shape)
    signalling = int(np.array(math.inf, numbers.name).view(f"uint{numbers.bits}")) + 1
    real = LANGUAGES["c"].types[numbers.name]
    Path("main.c").write_text(CALLER % (numbers.bits, real, signalling, signalling + (1 << numbers.bits - 1)))
    subprocess.run(
        ["clang", "--target=aarch64-linux-gnu", "-O2", "-static", "main.c", "forest.c"], check=True
    )
    assert subprocess.check_output(["qemu-aarch64", "./a.out"], text=True) == "2 2"


@pytest.mark.parametrize(
    ("numbers", "quiet", "signalling"),
    [(FLOAT32, 0x7FC00000, 0x7F800001), (FLOAT64, 0x7FF8 << 48, (0x7FF0 << 48) + 1)],
)
def test_a_check_feeds_the_code_both_kinds_of_nan(numbers, quiet, signalling):
    forest = stumps("average", [(1, 2)], feature_count=2)
    trial = Trial(forest, numbers, np.array([[math.nan, 0.0]] * 2))
    assert trial.inputs.tolist() == [[quiet, 0], [signalling, 0]]
