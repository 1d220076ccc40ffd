"""The per-feature scalers, which never decrease as long as their fitted values are sound."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from rfverify.common.errors import InputError
from rfverify.importers.libraries.sklearn_parts import class_path, is_plain, name_of, require_fitted

# A scaler's fitted values, one for each column, and whether they are factors.
_SKLEARN = {"scale_": True, "mean_": False, "center_": False, "min_": False}
_TUIML = {
    "tuiml.preprocessing.scaling.center.CenterScaler": {"_mean": False},
    "tuiml.preprocessing.scaling.normalize.MinMaxScaler": {
        "translation": False,
        "scale": True,
        "_min": False,
        "_range": True,
    },
    "tuiml.preprocessing.scaling.standardize.StandardScaler": {"_mean": False, "_std": True},
}


def is_scaler(step: Any) -> bool:
    return is_tuiml_scaler(step) or is_plain(step, (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler))


def is_tuiml_scaler(step: Any) -> bool:
    return class_path(type(step)) in _TUIML


def input_count(step: Any) -> int:
    """How many columns a step was fitted on."""
    if is_scaler(step):
        require_fitted(step, "_columns" if is_tuiml_scaler(step) else "scale_")
    attribute = "_n_features_in" if is_tuiml_scaler(step) else "n_features_in_"
    require_fitted(step, attribute)
    return int(getattr(step, attribute))


def unsound_columns(scaler: Any) -> Iterator[tuple[int, str]]:
    """Offsets must be finite and factors positive too, or no threshold can stand for the scaler."""
    columns, fitted = np.arange(input_count(scaler)), _SKLEARN
    if is_tuiml_scaler(scaler):
        columns, fitted = columns[list(scaler._columns)], _TUIML[class_path(type(scaler))]
        if len(set(columns.tolist())) < len(columns):
            raise InputError(f"{name_of(scaler)} names a column twice")
    for name, is_factor in fitted.items():
        if (given := getattr(scaler, name, None)) is not None:
            values = np.broadcast_to(given, len(columns))
            for at in np.flatnonzero(~np.isfinite(values) | (is_factor & (values <= 0))):
                yield int(columns[at]), f"{name_of(scaler)}.{name} is {values[at]}"
