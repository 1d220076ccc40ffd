"""What an import says of each feature: where its thresholds lie, and which number is missing."""

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn import ensemble
from sklearn.impute import SimpleImputer
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, KBinsDiscretizer, MaxAbsScaler, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from rfverify.importers.loading import load_model
from tests.importers.pipeline_support import FULL, TARGET, columns, one_hot


def xgb(**options):
    return XGBRegressor(n_estimators=2, max_depth=3, n_jobs=1, **options)


def tree(**options):
    return DecisionTreeRegressor(max_depth=3, random_state=0, **options)


def bins():
    return KBinsDiscretizer(3, encode="ordinal", strategy="uniform")


@pytest.mark.parametrize(
    ("steps", "marks", "follow_data"),
    [
        ([xgb()], None, True),
        ([xgb(tree_method="exact")], None, True),
        ([xgb(missing=-999)], (-999,) * 3, True),
        ([xgb(missing=0.1)], (0.1,) * 3, True),
        ([MultiOutputRegressor(xgb(missing=0))], (0,) * 3, True),
        (
            [SimpleImputer(add_indicator=True, missing_values=70), StandardScaler(), xgb()],
            (70,) * 3,
            True,
        ),
        ([SimpleImputer(missing_values=0.5), xgb()], (0.5,) * 3, True),
        ([columns((MaxAbsScaler(), [0]), (StandardScaler(), [1])), xgb(missing=0)], (0, None, 0), True),
        ([columns((one_hot(), [2]), sparse_threshold=1), xgb()], (0, 0, None), True),
        ([columns((Binarizer(), [1]), ("passthrough", [1])), xgb()], None, False),
        ([columns((make_pipeline(bins(), one_hot()), [0])), tree()], None, False),
        ([columns((bins(), [0]), ("passthrough", [0])), tree()], None, False),
        ([StandardScaler(), tree()], None, True),
        ([tree(splitter="random")], None, False),
        ([ensemble.ExtraTreesRegressor(2, max_depth=2)], None, False),
        ([ensemble.IsolationForest(n_estimators=2)], None, False),
        ([LGBMRegressor(n_estimators=2, verbose=-1)], None, True),
        ([LGBMRegressor(n_estimators=2, verbose=-1, zero_as_missing=True)], (0,) * 3, True),
    ],
)
def test_marks_and_whether_thresholds_follow_the_data(steps, marks, follow_data):
    target = np.c_[TARGET, -TARGET] if isinstance(steps[0], MultiOutputRegressor) else TARGET
    model = load_model(make_pipeline(*steps).fit(FULL.to_numpy(), target))
    assert model.forest.missing_marks == marks
    assert model.thresholds_follow_data == follow_data
    assert not load_model(model.forest).thresholds_follow_data
