import numpy as np
import pandas as pd
import pytest

import ripplestream as rs


def recurring(dtype):
    random = np.random.default_rng(1)
    return (np.tile(random.integers(0, 100, 64), 20) + random.uniform(0, 1.9, 1280)).astype(dtype)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8", ">f8"])
def test_each_linked_streamlet_is_an_exact_copy_within_the_bound(dtype):
    values = recurring(dtype)
    before = values.copy()
    result = rs.dedup_series(values, error=2, window=32)
    assert (result.values.dtype, result.values.shape) == (values.dtype, values.shape)
    assert result.links.tolist() == [0, 1] * 20
    np.testing.assert_array_equal(result.values.reshape(-1, 32), values.reshape(-1, 32)[result.links])
    assert 0 < result.worst_error == np.abs(result.values.astype(float) - values).max() <= 2
    np.testing.assert_array_equal(values, before)


def test_the_default_is_lossless():
    values = recurring(float)
    result = rs.dedup_series(values)
    assert (result.linked, result.worst_error) == (0, 0)
    assert repr(result) == "0 of 40 streamlets linked, worst error 0"


def test_each_column_is_a_series_in_any_layout():
    columns = np.stack([recurring(float), np.arange(1280.0) * 9], axis=1)
    for values in (
        columns,
        np.asfortranarray(columns),
        np.repeat(columns, 2, axis=0)[::2],
        pd.DataFrame(columns),
    ):
        result = rs.dedup_series(values, error=2)
        assert result.links.T.tolist() == [[0, 1] * 20, list(range(40))]
        assert result.linked == 38
        np.testing.assert_allclose(result.values, columns, rtol=0, atol=2)


@pytest.mark.parametrize("length", [0, 1, 31, 33])
def test_a_short_last_streamlet_is_kept(length):
    result = rs.dedup_series(np.zeros(length, np.float32), error=1)
    assert result.values.shape == (length,)
    assert result.links.tolist() == list(range(-(-length // 32)))


def test_a_share_of_the_value_is_a_bound():
    assert rs.dedup_series([1000, 10, 1015, 11], error="2%", window=1).links.tolist() == [0, 1, 0, 3]


def test_booleans_are_never_blurred():
    assert rs.dedup_series([True, False, True], error=5, window=1).values.tolist() == [True, False, True]


def test_the_papers_rule_reports_what_it_cost():
    values = np.zeros(64)
    values[40:42] = 50, -50
    assert rs.dedup_series(values, error=1).worst_error == 0
    assert rs.dedup_series(values, error=1, check_values=False).worst_error == 50


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        ([1.0], {"error": -1}, "not an error bound"),
        ([1.0], {"error": float("nan")}, "not an error bound"),
        ([1.0], {"window": 0}, "window"),
        ([1.0], {"window": -3}, "window=-3"),
        ([1.0], {"transform": "fft"}, "haar"),
        (["a"], {}, "integers"),
        (3.0, {}, "array"),
        (np.ma.masked_equal([1, 2], 2), {}, "masked"),
    ],
)
def test_bad_arguments_are_named(values, options, cause):
    with pytest.raises(rs.UsageError, match=cause):
        rs.dedup_series(values, **options)
