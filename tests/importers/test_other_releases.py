"""Files that other releases of scikit-learn saved, with tests/data/scikit-learn/save.py."""

import json
import zipfile
from collections import UserDict
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeRegressor

from rfverify.common.errors import InputError
from rfverify.front.api import predict
from rfverify.importers.loading import load_model
from tests.support import ROOT

SAVED = ROOT / "tests/data/scikit-learn"
X, Y = np.arange(8.0)[:, None], np.arange(8.0) % 3


@pytest.mark.parametrize("name", ["regressor.skops", "regressor.pkl", "classifier.skops"])
@pytest.mark.parametrize("release", ["1.4.2", "1.5.2", "1.6.1", "1.8.0"])
def test_a_boosted_pipeline_answers_as_the_release_that_saved_it(release, name):
    recorded = json.loads((SAVED / release / "answers.json").read_text())
    kind, suffix = name.split(".")
    answers = predict(SAVED / release / name, pd.DataFrame(recorded["samples"]), trust_pickle=suffix == "pkl")
    assert (answers.y if kind == "regressor" else answers.scores.ravel()).tolist() == recorded[kind]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"CyHuberLoss"', '"np"', r"_loss\.np, which rfverify does not trust"),
        (
            '"__module__": "_loss"',
            '"__module__": "my_loss"',
            "my_loss.CyHuberLoss, which rfverify does not trust",
        ),
        (
            '"__module__": "_loss"',
            '"__module__": "sklearn.ensemble._gb_losses"',
            "an old scikit-learn.* fit the",
        ),
        ('"__module__": "_loss"', '"__module__": "__main__"', "file; give the fitted model itself [^,]*$"),
    ],
)
def test_only_the_known_losses_are_trusted(old, new, cause):
    with zipfile.ZipFile(SAVED / "1.6.1/regressor.skops") as saved, zipfile.ZipFile("m.skops", "w") as edited:
        for name in saved.namelist():
            edited.writestr(name, saved.read(name).replace(old.encode(), new.encode()))
    with pytest.raises(InputError, match=cause):
        load_model("m.skops")


def test_the_advice_for_an_untrusted_type_works():
    tree = DecisionTreeRegressor().fit(X, Y)
    tree.trained_on = UserDict(site="Ulm")
    search = GridSearchCV(DecisionTreeRegressor(), {"max_depth": [9]}, cv=2, scoring=own_score).fit(X, Y)
    for model, advice in [
        (tree, "file; save it with joblib.dump"),
        (search, "file; save only the search's best_"),
    ]:
        skops.io.dump(model, "m.skops")
        with pytest.raises(InputError, match=advice):
            load_model("m.skops")
        assert predict(model, X).y.tolist() == Y.tolist()
    joblib.dump(tree, "m.joblib")
    skops.io.dump(search.best_estimator_, "m.skops")
    assert (
        predict("m.joblib", X, trust_pickle=True).y.tolist() == predict("m.skops", X).y.tolist() == Y.tolist()
    )


def own_score(model, samples, target):
    return 1.0


def test_a_pickle_of_a_class_that_this_release_lacks_names_the_cause():
    Path("m.pkl").write_bytes(b"csklearn.metrics._scorer\n_PredictScorer\n.")
    with pytest.raises(InputError, match=r"saved by another scikit-learn.*_PredictScorer.*use that release"):
        load_model("m.pkl", trust_pickle=True)


def test_early_stopping_by_a_scorer_overrides_nothing():
    model = HistGradientBoostingRegressor(max_iter=2, early_stopping=True, scoring="r2", min_samples_leaf=1)
    model.fit(np.tile(X, (5, 1)), np.tile(Y, 5))
    assert predict(model, X).y.tolist() == model.predict(X).tolist()
