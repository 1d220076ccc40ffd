"""Import an XGBoost model, live or from its own file. Where XGBoost is installed, it is the judge."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from rfverify.common.arrays import Flags, Floats
from rfverify.common.errors import InputError
from rfverify.importers.imported import Imported, as_table, damaged, quietly
from rfverify.importers.split_sets import Categories, coded, numeric_categories
from rfverify.importers.ubjson import parse_ubjson
from rfverify.importers.xgboost_trees import Document, Wrapper
from rfverify.model.meaning import Meaning


def import_xgboost(model: Any) -> Imported:
    import xgboost

    from rfverify.importers.sklearn_parts import is_plain

    booster, wrapper = model, None
    if not is_plain(model, (xgboost.Booster,)):
        if not is_plain(model, (xgboost.XGBClassifier, xgboost.XGBRanker, xgboost.XGBModel)):
            raise InputError(f"{type(model).__name__} is no model; give a Booster or a fitted XGB estimator")
        if not model.__sklearn_is_fitted__():
            raise InputError(f"{type(model).__name__} is not fitted")
        missing = math.nan if model.missing is None else float(model.missing)
        booster, wrapper = model.get_booster(), Wrapper(isinstance(model, xgboost.XGBClassifier), missing)
    is_exact = "grow_colmaker" in booster.save_config()
    document = Document(parse_ubjson(bytes(booster.save_raw("ubj"))), is_exact=is_exact)
    return replace(_import(document, wrapper, lambda: model), estimator=model)


def read_xgboost(content: bytes | str) -> Imported:
    """UBJSON's bytes, or JSON's text."""
    with damaged("XGBoost model"):
        document = Document(json.loads(content) if isinstance(content, str) else parse_ubjson(content))
        wrapper = document.saved_wrapper()
        data = content.strip().encode() if isinstance(content, str) else content
        can_judge = find_spec("xgboost") and _reads_alike(document)
        imported = _import(document, wrapper, cache(partial(_load, data, wrapper)) if can_judge else None)
        return replace(imported, library=f"XGBoost {'.'.join(map(str, document.version))}")


def _reads_alike(document: Document) -> bool:
    """Whether the installed XGBoost takes the file as the release that saved it did."""
    import xgboost

    installed, saved_by = (
        tuple(map(int, each[:2])) for each in (xgboost.__version__.split("."), document.version)
    )
    # 3.3 rounds DART's leaves anew, and before 3.4 a release overlooks the weights of a newer one.
    if document.weights and len({min(max(release, (3, 2)), (3, 4)) for release in (installed, saved_by)}) > 1:
        part = "DART"
    # 3.2 moved these, and crashes on a file that has them in the old place.
    elif any(("leaf_weights" in tree) != (installed >= (3, 2)) for tree in document.vector_trees()):
        part = "leaves with several values"
    else:
        return True
    document.notes.append(
        f"the installed XGBoost does not read {part} as {saved_by[0]}.{saved_by[1]} did, "
        "which saved it, so its own predictions are not compared"
    )
    return False


def _import(document: Document, wrapper: Wrapper | None, model: Callable[[], Any] | None) -> Imported:
    with np.errstate(all="ignore"):
        base_margins = document.base_margins()
        if document.link in ("sigmoid", "exp") and model:
            base_margins = _bare_prediction(document, None)[0]
        elif document.link in ("sigmoid", "exp") and base_margins.any():
            document.notes.append(
                "without XGBoost to ask, the last bit of the base margin, a logarithm, is not confirmed"
            )
        forest = document.forest(wrapper, base_margins)
    imported = Imported(forest, tuple(document.notes), absent_is_missing=True, thresholds_follow_data=True)
    if model is None:
        return imported
    return replace(
        imported,
        accepts=_accepts,
        predict=partial(_predict, model, forest.meaning, document.categories),
        numeric_categories=numeric_categories(document.categories),
        probabilities=partial(_probabilities, document),
    )


def _load(data: bytes, wrapper: Wrapper | None) -> Any:
    import xgboost

    model: Any = xgboost.Booster()
    if wrapper:
        model = (xgboost.XGBClassifier if wrapper.is_classifier else xgboost.XGBRegressor)(
            missing=wrapper.missing
        )
    model.load_model(bytearray(data))
    return model


def _bare_prediction(document: Document, margins: Floats | None) -> Any:
    """What XGBoost gives without the trees: for these margins its output, and otherwise its base margins."""
    import xgboost

    count = 1 if margins is None else len(margins)
    with _quietly():
        rows = xgboost.DMatrix(np.zeros((count, document.features)), base_margin=margins)
        return (
            _load(document.without_trees(), None)
            .predict(rows, output_margin=margins is None)
            .reshape(count, -1)
        )


def _probabilities(document: Document, margins: Floats) -> Any:
    second = _bare_prediction(document, margins)
    return np.hstack([1 - second, second])


def _accepts(samples: Any) -> Flags:
    with np.errstate(over="ignore"):
        return np.asarray(~np.isinf(samples.astype(np.float32)).any(axis=1))


def _predict(
    load: Callable[[], Any], meaning: Meaning, categories: Mapping[int, Categories], samples: Any
) -> Floats:
    import xgboost

    with _quietly():
        model, rows = load(), coded(samples, categories)
        if isinstance(model, xgboost.Booster):
            rows = xgboost.DMatrix(rows, enable_categorical=True)
        y = model.predict(rows, validate_features=False)
        margins = model.predict(rows, validate_features=False, output_margin=True)
        if not meaning.gives_class:
            return as_table(y, margins) if meaning.link else as_table(y)
        if not meaning.link:
            return as_table(y, margins)
        if isinstance(model, xgboost.XGBClassifier):
            probabilities = model.predict_proba(rows, validate_features=False)
            # With two classes and multi:softprob, it marks the class in a row of two.
            return as_table(y if y.ndim == 1 else y.argmax(axis=1), margins, probabilities)
    if meaning.link == "sigmoid":
        return as_table(y > 0.5, margins, 1 - y, y)
    if y.ndim == 1:  # multi:softmax gives the class, and XGBClassifier takes its probabilities from SciPy.
        from scipy.special import softmax

        return as_table(y, margins, softmax(margins, axis=1))
    return as_table(y.argmax(axis=1), margins, y)


@contextmanager
def _quietly() -> Iterator[None]:
    import xgboost

    with quietly(), xgboost.config_context(verbosity=0):
        yield
