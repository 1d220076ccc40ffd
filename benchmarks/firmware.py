"""Flash and time of `predict` on an ATmega328P and a Cortex-M0, beside emlearn's, in int16 at -Os."""

import contextlib
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier

import rfverify
from rfverify.runners.microcontrollers.firmware import Firmware, Subject
from tests.firmware.support import board_here

_HELD_OUT = 200
_CALLS = """
void rfverify_predict_0_(void *u, void *out) { *(int32_t *)out = %s; }
void rfverify_finish_0_(void *u, void *out) {}
"""


def _models():
    """Each has 10 trees. The samples that are timed were held out of its fit."""
    rows, truth = datasets.make_classification(
        3_000, 24, n_informative=10, n_classes=6, n_clusters_per_class=1, class_sep=1.5, random_state=0
    )
    sensors = np.round(rows * 1_000), truth
    for title, (rows, truth), limit in (
        ("24 features, 6 classes, 61 leaves", sensors, {"max_leaf_nodes": 61}),
        ("The same data, depth 6", sensors, {"max_depth": 6}),
        ("Digits, 61 leaves", datasets.load_digits(return_X_y=True), {"max_leaf_nodes": 61}),
    ):
        forest = RandomForestClassifier(10, random_state=0, **limit)
        yield title, forest.fit(rows[_HELD_OUT:], truth[_HELD_OUT:]), rows[:_HELD_OUT]


# Each writes model.c, and returns a call of its entry point and the vote that it takes.


def _emlearn(method):
    def write(estimator):
        import emlearn

        with warnings.catch_warnings(action="ignore"):
            code = emlearn.convert(estimator, method=method, dtype="int16_t").save(name="model")
        Path("model.c").write_text(code)
        return f"model_predict(u, {estimator.n_features_in_})", "vote"

    return write


def _ours(shape, mode, leaf_bits=None):
    def write(estimator):
        rfverify.emit(
            estimator, "c", ".", name="model", numbers="int16", leaf_bits=leaf_bits, shape=shape, mode=mode
        )
        return "model_predict(u)", mode

    return write


_FORMS = {
    "emlearn, inline": _emlearn("inline"),
    "emlearn, loadable": _emlearn("loadable"),
    "`nested`": _ours("nested", "vote"),
    "`compact`": _ours("compact", "vote"),
    "`compact`, soft vote": _ours("compact", "soft_vote"),
    "The same with `--leaf-bits 8`": _ours("compact", "soft_vote", 8),
}


def _measured(runner, write, estimator, samples):
    import emlearn

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        board = board_here(runner)
        call, mode = write(estimator)
        with Path("model.c").open("a") as source:
            source.write(_CALLS % call)
        board.build.write_driver("chip_calls.h")
        board.compile(["model.c"], ["-std=gnu99", "-w", "-I", emlearn.includedir])
        try:
            firmware = Firmware(board, ["model.c"], [Subject(2 * samples.shape[1], outputs=1)], word_bytes=4)
        except rfverify.CannotHold:
            return "does not fit", ""
        (classes,) = firmware.run([samples.astype(np.int16)])
    agreement = (classes[:, 0] == rfverify.predict(rfverify.load(estimator, mode=mode), samples).y).mean()
    # emlearn's whole thresholds send some samples the other way.
    assert agreement > 0.7, f"it was not called rightly: {agreement:.0%} agree"
    used = firmware.footprint
    return f"{used.flash_bytes:,}", f"{used.mean_time:,.0f} / {used.most_time:,}"


def table():
    warnings.simplefilter("ignore", rfverify.Note)  # The hard vote is chosen on purpose.
    yield "Model", "Code", "AVR flash", "Cycles, mean / most", "M0 flash", "Instructions, mean / most"
    for title, estimator, samples in _models():
        splits = len(rfverify.load(estimator).splits)
        for number, (form, write) in enumerate(_FORMS.items()):
            cells = [
                cell
                for runner in ("avr", "cortex-m0")
                for cell in _measured(runner, write, estimator, samples)
            ]
            yield "" if number else f"{title}: {splits} splits", form, *cells
