"""Faults of the whole model are named as such, and no node is blamed for them."""

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.datasets import load_wine

import rfverify as api
from tests.audit import programs
from tests.audit import test_exporters as exporters
from tests.audit.programs import causes
from tests.audit.test_ensembles import MODELS, ROWS, THREE, TRUTH, TWO
from tests.audit.whole_model import CAUSES, audited, planted, tally
from tests.support import fitted_forest, grown

SMALL = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}


def named(report):
    return {cause for kind, cause in causes(report) if kind != "rounding"}


def test_a_slice_of_the_benchmark_names_each_fault_and_blames_no_node():
    counts = tally([3, 4, 7, 25, 38, 43], sizes=[3])
    for (fault, _), count in counts.items():
        assert (count["right"], count["wrong"], count["node"]) == (fault in CAUSES, 0, 0), fault
    assert len(counts) == 6


@pytest.mark.parametrize("cause", ["missing_value_ignored", "nan_direction"])
def test_faults_of_splits_are_named_in_a_forest_with_sets(cause):
    """With many samples, the reference walks such a forest in another way."""
    forest, rows, how = planted("missing_value_ignored", np.random.default_rng(9048), (4, 8, 20))
    if cause == "nan_direction":
        how = {"read": "[x if x == x else math.inf for x in u]"}
    np.save("rows.npy", np.tile(rows, (4, 1)))
    assert forest.set_splits
    assert named(audited(forest, "--samples", "rows.npy", **how)) == {cause}


def _with_zeros():
    rows = np.where(np.random.default_rng(0).random(ROWS.shape) < 0.25, 0, ROWS)
    model = lightgbm.LGBMRegressor(zero_as_missing=True, verbose=-1, **SMALL)
    return model.fit(rows, TRUTH + 3 * (rows[:, 0] == 0))


@pytest.mark.parametrize(
    ("generator", "fit", "expected"),
    [
        (
            "m2cgen",
            lambda: xgboost.XGBRegressor(base_score=0.5, objective="binary:logistic", **SMALL).fit(ROWS, TWO),
            {"link_left_out", "other_base_score", "float32_cast_ignored"},
        ),
        (
            "m2cgen",
            lambda: xgboost.XGBClassifier(base_score=0.5, objective="binary:logitraw", **SMALL).fit(
                ROWS, TWO
            ),
            {"link_added", "base_score_ignored", "float32_cast_ignored"},
        ),
        (
            "onnx",
            lambda: lightgbm.LGBMClassifier(objective="ova", verbose=-1, **SMALL).fit(ROWS, THREE),
            {"other_link", "float32_thresholds"},
        ),
        ("tl2cgen", _with_zeros, {"missing_value_ignored", "input_read_as_missing"}),
        (
            "micromlgen",
            lambda: xgboost.XGBClassifier(**SMALL | {"n_estimators": 25}).fit(*load_wine(return_X_y=True)),
            {"less_or_equal", "base_score_ignored"},
        ),
    ],
)
def test_what_real_exporters_get_wrong(generator, fit, expected):
    exporters.tool("skl2onnx" if generator == "onnx" else generator, "gcc", "g++")
    assert named(exporters.audited(fit(), generator, "--no-missing")) == expected


def test_rounds_after_the_best_one():
    """tl2cgen's scores show them. micromlgen's class does not, and its source only gives a hint."""
    exporters.tool("tl2cgen", "gcc"), exporters.tool("micromlgen", "g++")
    model = xgboost.XGBClassifier(
        n_estimators=40, max_depth=2, learning_rate=1.5, early_stopping_rounds=3, n_jobs=1
    )
    model.fit(ROWS[:100], THREE[:100], eval_set=[(ROWS[100:], THREE[100:])], verbose=False)
    treelite = pytest.importorskip("treelite")
    exporters.optional_module("tl2cgen").generate_c_code(
        treelite.frontend.from_xgboost(model.get_booster()), "all", {}
    )
    assert named(exporters.audited(model, "tl2cgen", "--source", "all")) == {"more_trees"}
    unnamed = [one for one in exporters.audited(model, "micromlgen")["audit"]["findings"] if not one["cause"]]
    assert ("more_trees" in unnamed[0]["candidates"], any("row" in one for one in unnamed)) == (True, False)


def test_the_order_that_is_named_mends_the_code():
    forest, order = fitted_forest("diabetes", 5, 4), [3, 1, 8, 0, 4, 5, 6, 7, 2, 9]
    code = forest.replace(
        feature_index=np.where(forest.left_child < 0, -2, np.take(order, forest.feature_index))
    )
    (finding,) = programs.audited(forest, code=code)["audit"]["findings"]
    moves = ", ".join(f"feature {feature} from input {order[feature]}" for feature in (0, 2, 3, 8))
    assert (finding["cause"], finding["text"].endswith(moves), "row" in finding) == (
        "feature_order",
        True,
        False,
    )


def test_zero_taken_for_missing_fails_without_the_users_samples():
    forest = grown("average", trees=3)
    forest = forest.replace(threshold=forest.threshold + 5000, missing_left=forest.left_child < 0)
    assert named(audited(forest, read="[x or math.nan for x in u]")) == {"number_read_as_missing"}


def test_a_wrong_root_is_still_found_though_most_samples_differ():
    forest = grown("average", trees=3)
    left, right = forest.left_child.copy(), forest.right_child.copy()
    left[0], right[0] = right[0], left[0]
    (finding,) = programs.audited(forest, code=forest.replace(left_child=left, right_child=right))["audit"][
        "findings"
    ]
    assert (finding["text"].startswith("most samples differ"), finding["row"]) == (True, 0)


def test_a_tolerance_that_covers_a_missing_link_does_not_accept_it():
    forest = api.load(MODELS["lgb2"]())
    report = audited(forest, "--tolerance", 100, shown="y + scores + [1 - scores[0], scores[0]]")
    assert (report["exit_code"], named(report)) == (1, {"link_left_out"})


@pytest.mark.parametrize("shown", ["y", "y + scores"])
@pytest.mark.parametrize("cause", ["other_cutoff", "early_majority"])
def test_a_wrong_decision_is_blamed_on_no_node(cause, shown):
    if cause == "other_cutoff":
        forest = fitted_forest("breast_cancer", 7, 3).replace(cutoff=0.5)
        report = audited(forest, code=forest.replace(cutoff=0.52), shown=shown)
    else:
        forest = fitted_forest("digits", 7, 3, "vote")
        votes = "[getattr(forest, f'_tree_{t}')(u) for t in range(7)]"
        first_with_2 = f"next((v for n, v in enumerate({votes}) if v in {votes}[:n]), y[0])"
        report = audited(forest, shown=shown.replace("y", f"[{first_with_2}]", 1))
    (finding,) = report["audit"]["findings"]
    assert "row" not in finding
    assert (finding["cause"], finding["candidates"]) == ((None, [cause]) if shown == "y" else (cause, []))
