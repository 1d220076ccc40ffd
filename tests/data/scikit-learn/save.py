"""Save two models with the installed scikit-learn and skops, and what that release answers for some samples."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
import skops.io
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

random = np.random.default_rng(0)
frame = pd.DataFrame({"a": random.normal(size=120).round(2), "kind": random.choice(["x", "y", "z"], 120)})
target = frame.a + 2 * (frame.kind == "y")


def behind_columns(*steps):
    return make_pipeline(make_column_transformer(*steps[:-1], remainder="passthrough"), steps[-1])


regressor = behind_columns(
    (OneHotEncoder(), ["kind"]), GradientBoostingRegressor(loss="huber", n_estimators=2, random_state=0)
).fit(frame, target)
classifier = behind_columns(
    (OneHotEncoder(), ["kind"]),
    (StandardScaler(), make_column_selector(dtype_include=np.number)),
    GridSearchCV(HistGradientBoostingClassifier(max_iter=2), {"max_depth": [3]}, cv=2),
).fit(frame, target > 0.5)

folder = Path(__file__).parent / sklearn.__version__
folder.mkdir(exist_ok=True)
for name, model in {"regressor": regressor, "classifier": classifier}.items():
    skops.io.dump(model, folder / f"{name}.skops", compression=zipfile.ZIP_DEFLATED)
(folder / "regressor.pkl").write_bytes(pickle.dumps(regressor))
samples = frame[:12]
answers = {
    "skops": skops.__version__,
    "samples": samples.to_dict("list"),
    "regressor": regressor.predict(samples).tolist(),
    "classifier": classifier.decision_function(samples).tolist(),
}
(folder / "answers.json").write_text(json.dumps(answers) + "\n")
