import _thread
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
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
        columns[::-1, ::-1].copy()[::-1, ::-1],
        np.frombuffer(b"\0" + columns.tobytes(), offset=1).reshape(-1, 2),
    ):
        result = rs.dedup_series(values, error=2)
        assert result.links.T.tolist() == [[0, 1] * 20, list(range(40))]
        assert result.linked == 38
        np.testing.assert_allclose(result.values, columns, rtol=0, atol=2)


def test_pandas_keeps_its_index_and_types():
    times = pd.date_range("2026-03-29", periods=6, freq="h", tz="Europe/Oslo")
    count = pd.array([10, None, 50, 50, 11, None], "Int16")
    frame = pd.DataFrame({"note": list("abcdef"), "count": count, "id": [1, 2, 3, 4, 2, 3]}, index=times)
    before = frame.copy()
    result = rs.dedup_series(frame, error={"count": 1}, window=1)
    expected = frame.assign(count=pd.array([10, None, 50, 50, 10, None], "Int16"))
    pd.testing.assert_frame_equal(result.values, expected)
    assert (result.links[[3, 4]].tolist(), result.worst_error) == ([[2, 3], [0, 1]], 1)
    pd.testing.assert_series_equal(rs.dedup_series(frame["count"], 1, 1).values, expected["count"])
    pd.testing.assert_frame_equal(frame, before)
    with pytest.raises(rs.UsageError, match='would blur all of "count", "id"'):
        rs.dedup_series(frame, error=1)


def test_an_index_with_repeats_is_not_aligned():
    frame = pd.DataFrame({"v": np.float32([10, 50, 11])}, index=[7, 7, 3])
    pd.testing.assert_frame_equal(rs.dedup_series(frame, 1, 1).values, frame.replace(11, 10))


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch])
def test_polars_and_arrow_come_back_as_they_went(make):
    table = make({"note": list("abcde"), "v": [10.0, None, np.nan, 10.5, None]})
    result = rs.dedup_series(table, error=1, window=1)
    assert type(result.values) is (pl.DataFrame if make is pl.LazyFrame else type(table))
    assert str(pa.table(result.values)["v"].to_pylist()) == "[10.0, None, nan, 10.0, None]"
    assert pl.DataFrame(table.collect() if make is pl.LazyFrame else table)["v"][3] == 10.5


@pytest.mark.parametrize("make", [pl.Series, pa.array, lambda values: pa.chunked_array([values])])
def test_so_do_their_columns(make):
    result = rs.dedup_series(make([10, 50, 11]), error=1, window=1)
    assert result.values.equals(make([10, 50, 10]))
    assert result.links.tolist() == [0, 1, 0]


def test_other_threads_run_meanwhile_and_ctrl_c_stops_it(monkeypatch):
    native, finished = rs._native.dedup_series, []

    def interrupted(*arguments):
        threading.Timer(0.02, _thread.interrupt_main).start()
        # Were Ctrl-C held back until the call returns, C code would have stored the result by then.
        finished.extend(map(native, *zip(arguments, strict=True)))

    monkeypatch.setattr(rs._native, "dedup_series", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rs.dedup_series(np.random.default_rng(1).random(10_000_000), window=1)
    assert finished == []


@pytest.mark.parametrize("length", [0, 1, 31, 33])
def test_a_short_last_streamlet_is_kept(length):
    result = rs.dedup_series(np.zeros(length, np.float32), error=1)
    assert result.values.shape == (length,)
    assert result.links.tolist() == list(range(-(-length // 32)))


def test_a_share_of_the_value_is_a_bound():
    result = rs.dedup_series([1000, 10, 1015, 11], error="2%", window=1, pointwise=True)
    assert result.links.tolist() == [0, 1, 0, 3]
    assert rs.dedup_series([1000, 10, 1005, 11], error="2%", window=1).links.tolist() == [0, 1, 0, 3]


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
        (pd.Series(["a"]), {}, "integers"),
        ([1.0], {"error": {0: 1}}, "one bound"),
        (3.0, {}, "array"),
        (np.ma.masked_equal([1, 2], 2), {}, "masked"),
    ],
)
def test_bad_arguments_are_named(values, options, cause):
    with pytest.raises(rs.UsageError, match=cause):
        rs.dedup_series(values, **options)
