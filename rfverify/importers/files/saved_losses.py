"""Let a boosted model's compiled loss load under the names that other scikit-learn releases saved it by.

Such a loss holds at most one number. Only fitting calls it: a prediction needs just the link beside it.
"""

import sys
from typing import Any

from sklearn._loss import _loss

_CLASSES = (
    "CyAbsoluteError",
    "CyExponentialLoss",
    "CyHalfBinomialLoss",
    "CyHalfGammaLoss",
    "CyHalfMultinomialLoss",
    "CyHalfPoissonLoss",
    "CyHalfSquaredError",
    "CyHuberLoss",
    "CyPinballLoss",
)
_BARE_MODULE = "_loss"  # What 1.5 to 1.8 call it. They put it in sys.modules under that name too.
LOSS_TYPES = tuple(
    f"{module}.{name}" for module in (_BARE_MODULE, "sklearn._loss._loss") for name in _CLASSES
)


def allow_older_losses() -> None:
    sys.modules.setdefault(_BARE_MODULE, _loss)
    for name in _CLASSES:  # 1.4 pickled them through functions that Cython wrote.
        vars(_loss).setdefault(f"__pyx_unpickle_{name}", _unpickled)


def _unpickled(kind: type, _checksum: int, state: tuple[float, ...] | None) -> Any:
    return kind(*state or ())
