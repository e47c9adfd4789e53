"""The helpers that tasks share: batches of one shape, buckets, vocabularies and plain tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lstm_research as lr
from lstm_research.data.batching import batch_rows, length_buckets
from tests.own_files import refusal


@given(st.integers(1, 40), st.integers(1, 9))
def test_batches_of_one_size_hold_every_row_once(count, size):
    rows, real = map(np.stack, zip(*batch_rows(count, size), strict=True))
    assert rows.shape[1] == size and rows.max() < count and list(rows[real]) == list(range(count))

    values = np.arange(2 * count).reshape(count, 2)
    joined = np.stack([batch["x"] for batch in lr.fixed_batches({"x": values}, size, filler=-1)])
    np.testing.assert_array_equal(joined[real], np.arange(2 * count).reshape(count, 2))
    assert (joined[~real] == -1).all() and values.min() == 0


def test_a_bucket_is_kept_only_if_it_saves_much_padding():
    assert lr.quantile_buckets([4, 4, 4, 9], [0.3, 0.6]) == (4, 9)
    assert length_buckets(np.repeat([4, 9], [90, 10])) == (9,)
    assert length_buckets(np.repeat([10, 40, 90, 100], [600, 350, 49, 1])) == (10, 40, 100)


def test_a_vocabulary_keeps_the_frequent_symbols_and_numbers_the_rest_as_unknown():
    assert lr.Vocabulary.most_frequent("cbbaadddx", size=3) == ["d", "a", "b"]
    assert lr.Vocabulary.most_frequent("cbbaadddx", size=9, min_count=3) == ["d"]
    assert list(lr.Vocabulary("da", first=2).encode("adz")) == [3, 2, 1]


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", "   "])
def test_rows_come_with_their_lines_whatever_separates_them(tmp_path, separator):
    (tmp_path / "a.txt").write_text("\nt x\n\n1 0.5\n2 007\n".replace(" ", separator))
    assert lr.read_rows(tmp_path / "a.txt") == [(2, ["t", "x"]), (4, ["1", "0.5"]), (5, ["2", "007"])]


def test_an_unknown_data_set_is_refused():
    assert "jsb" in refusal(lr.public_files, "jbs")
