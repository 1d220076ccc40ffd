"""`verify --expected` holds the model, as it was read, against answers that the user recorded."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy.sparse import csr_matrix
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor

import rfverify
from rfverify.harness.engine.stumps import stumps
from tests.support import checked, saved
from tests.support import rfverify as command

VALUES = stumps("average", [(0.5, 1234.56789)])
LABELS = stumps("soft_vote", [(0.25, 0.875)], class_labels=["sound", "worn"])


def verified(model, lines, expected="answer", **options):
    Path("rows.csv").write_text("\n".join(lines) + "\n")
    return rfverify.verify(model, "python", samples="rows.csv", expected=expected, **options)


@pytest.mark.parametrize(
    ("low", "high", "agrees"),
    [
        ("0.5", "1234.56789", True),
        ("0.5", "1234.568", True),
        ("0.5", "1234.567", False),
        ("0.500", "1234.570", False),
        ("0.5", "1234.6", True),
        ("0.5004", "1234.5679", False),
        ("5.00e-01", "1.23e+03", True),
        ("5.00e-01", "1.24e+03", False),
        ("0.000", "1234.568", False),
        ("0", "1235", True),
        ("0", "1234.568", False),
    ],
)
def test_numbers_agree_to_the_digits_written(low, high, agrees):
    report = verified(VALUES, ["x,answer", f"0,{low}", f"1,{high}"])
    assert (bool(report), report.sections["expected"]["mismatches"]) == (agrees, int(not agrees))


def test_a_spreadsheet_writes_fewer_digits_beside_an_exponent():
    forest = stumps("average", [(1.23456789e-5, 1.23456789e-4)])
    assert verified(forest, ["x,answer", "0,1.23457E-05", "1,0.000123457"])
    assert not verified(forest, ["x,answer", "0,1.23457E-05", "1,0.000123458"])


def test_too_few_digits_match_nothing():
    assert not verified(stumps("average", [(0.4, 0.4)]), ["x,answer", "0,0", "1,0"])
    assert not verified(stumps("average", [(0.25, 0.75)]), ["x,answer", "0,0", "1,1"])
    assert not verified(LABELS, ["x,p,q", "0,1,0", "1,0,1"], "p,q")


def test_recorded_probabilities_are_held_against_the_format_too():
    """In float32, 0.1 takes the other branch, to the same class."""
    forest, lines = stumps("soft_vote", [(0.6, 0.9)], threshold=0.1), ["x,answer", "0.1,0.600", "1,0.900"]
    assert verified(forest, lines)
    assert verified(forest, lines, numbers="float32").results[0].changed == 1
    assert verified(forest, ["x,answer", "0.1,1", "1,1"], numbers="float32")


def test_a_decimal_comma_and_a_first_column():
    assert verified(VALUES, ["answer;x", "0,5;-0,25", "1.234,57;1,5"])


def test_labels_agree_exactly_and_no_allowance_excuses_them():
    Path("rows.csv").write_text("x,state\n0,sound\n1,sound\n")
    arguments = "--target", "python", "--samples", "rows.csv", "--expected", "state", "--max-changed", "100%"
    report = checked("verify", saved(LABELS), *arguments)
    assert (report["exit_code"], report["expected"]["mismatches"]) == (1, 1)
    assert "Sample 2 has 'sound', and the model gives 'worn'" in report["output"]
    assert verified(LABELS, ["x,answer", "0,sound", "1, worn"])


def test_probabilities():
    assert verified(LABELS, ["x,answer", "0,0.25", "1,0.875"])
    assert not verified(LABELS, ["x,answer", "0,0.75", "1,0.125"])
    assert verified(LABELS, ["x,p,q", "0,0.75,0.25", "1,0.125,0.875"], "p,q")
    assert not verified(LABELS, ["x,p,q", "0,0.75,0.25", "1,0.125,0.875"], "q,p")


@pytest.mark.parametrize(
    ("model", "lines", "expected", "message"),
    [
        (
            LABELS,
            ["x,answer", "0,sound", "1,Broken"],
            "answer",
            "line 3: the expected answer 'Broken' is none",
        ),
        (LABELS, ["x,answer", "0,0", "1,1"], "answer", "is none of the model's classes"),
        (LABELS, ["x,answer", "0,sound", "1,"], "answer", "line 3"),
        (VALUES, ["x,answer", "0,0.5", "1,NA"], "answer", "line 3: the expected answer is missing"),
        (VALUES, ["x,answer", "0,0.5"], "result", "no column for --expected 'result'"),
        (VALUES, ["x,a,b", "0,0.5,0.5"], "a,b", "needs a column for 1 output"),
        (stumps("vote", [(0, 1)]), ["x,answer", "0,0.5"], "answer", "gives no probabilities"),
    ],
)
def test_unusable_answers_are_refused(model, lines, expected, message):
    with pytest.raises(rfverify.InputError, match=message):
        verified(model, lines, expected)


def test_answers_need_samples_and_as_many():
    assert command("verify", saved(VALUES), "--expected", "answer").exit_code == 2
    with pytest.raises(rfverify.InputError, match="need their samples"):
        rfverify.verify(VALUES, "python", expected="answer")
    with pytest.raises(rfverify.InputError, match="1 expected answer for 2 samples"):
        rfverify.verify(VALUES, "python", samples=[[0], [1]], expected=[0.5])


@pytest.mark.parametrize("kind", ["forest", "boosted", "poisson"])
def test_a_librarys_answers_agree_as_pandas_saves_them_and_in_memory(kind):
    frame, truth = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    model = {
        "forest": RandomForestRegressor(3, max_depth=4, random_state=0),
        "boosted": xgb.XGBRegressor(n_estimators=5, max_depth=3),
        "poisson": xgb.XGBRegressor(n_estimators=5, max_depth=3, objective="count:poisson"),
    }[kind].fit(frame, truth)
    forest, answers = rfverify.load(model), model.predict(frame)
    frame.assign(answer=answers).to_csv("rows.csv", index=False)
    assert rfverify.verify(forest, "python", samples="rows.csv", expected="answer")
    assert rfverify.verify(forest, "python", samples=frame, expected=pd.Series(answers.round(3)))
    assert rfverify.verify(forest, "python", samples=frame, expected=answers)
    assert not rfverify.verify(forest, "python", samples=frame, expected=answers * (1 + 1e-5))


def test_it_finds_that_a_file_left_out_what_is_missing():
    rows, truth = datasets.load_digits(return_X_y=True, n_class=3)
    model = xgb.XGBClassifier(n_estimators=2, max_depth=3).fit(csr_matrix(rows), truth)
    model.save_model("sparse.json")
    answers = model.predict(csr_matrix(rows))
    report = rfverify.verify("sparse.json", "python", samples=rows, expected=answers, missing_value=np.nan)
    assert report.exit_code == 1 and "--missing-value (0 if" in report.failures[0].cause
    report = rfverify.verify("sparse.json", "python", samples=rows, expected=answers, missing_value=0)
    assert report and "Counts as missing: NaN, and 0." in str(report)
