"""A LIBSVM file is read only where its gaps and its first index leave no doubt."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from rfverify.common.errors import InputError
from rfverify.samples.loading import load_samples
from tests.samples.support import forest

FULL = [[0.1, -2.5, 1e-9], [4, 5, 6]]


def read(text, features=3, **options):
    Path("s.txt").write_text(text)
    return load_samples("s.txt", forest(features), **options).values


@pytest.mark.parametrize("zero_based", [True, False])
@pytest.mark.parametrize("more", [{}, {"query_id": [7, 7], "comment": "March"}])
def test_a_file_that_lists_every_feature_is_read(zero_based, more):
    dump_svmlight_file(FULL, [1, -1], "s.svm", zero_based=zero_based, **more)
    assert load_samples("s.svm", forest(["a", "b", "c"])).values.tolist() == FULL


def test_written_zeros_and_nan_are_values_and_labels_are_optional():
    np.testing.assert_array_equal(read("1:0 2:nan 3:1\r\n1:2 2:0 3:0\r\n"), [[0, np.nan, 1], [2, 0, 0]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 1:5 2:6 3:7\n0 1:5 3:7\n", "sample 2 gives 2 of the model's 3 features.*missing to XGBoost"),
        ("1 1:5 2:6\n0 1:5 2:7\n", "sample 1 gives 2 of .* start at 0 or 1"),
        ("0\n1 1:5 2:6 3:7\n", "sample 1 gives 0 of"),
        ("1 0:5 1:6 2:7\n1 1:5 2:6 3:7\n", "indices 0 to 3, but the model has 3 features"),
        ("1 2:5 3:6 4:7\n", "indices 2 to 4"),
        ("1 1:5 1:6 3:7\n", "damaged"),
        ("1 1:5 2:6 99999999999999999999:7\n", "damaged"),
    ],
)
def test_any_other_is_refused_as_libsvm(text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(text)
    assert "LIBSVM" in str(refusal.value)


def test_the_advice_for_gaps_works():
    with pytest.raises(InputError, match="load it as you did for training, and save it as a table"):
        read("1 1:5.5 3:7\n0 2:6\n")
    np.savetxt("s.csv", load_svmlight_file("s.txt")[0].toarray(), delimiter=",")
    assert load_samples("s.csv", forest(3)).values.tolist() == [[5.5, 0, 7], [0, 6, 0]]


def test_a_table_with_times_of_day_is_not_libsvm():
    assert read("10:30 1.5\n10:31 2.5\n", 1, drop_columns="1").tolist() == [[1.5], [2.5]]
    assert read("1.5 10:30\n2.5 10:31\n", 1, drop_columns="2").tolist() == [[1.5], [2.5]]
