"""A series reads back as the kind that was written."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ripplestream as rs

CLOCK_CHANGE = pd.date_range("2024-10-27", periods=6, freq="h", tz="Europe/Paris", unit="ns")

ARRAYS = [
    np.array([], np.int16),
    np.array([1.5, np.nan, -np.inf, -0.0], np.float32),
    np.array([2**64 - 1, 0], np.uint64),
    np.array([True, False]),
    np.array(["on", "", "a\0b"]),
    np.array(["on", None], object),
    np.array(["2024-01-01T00:00:00.123456789", "NaT"], "datetime64[ns]"),
    np.array([5, -5], "timedelta64[s]"),
    np.arange(12, dtype=np.int8).reshape(4, 3),
    np.arange(24.0).reshape(2, 3, 4).transpose(2, 0, 1),
    np.zeros((0, 2)),
    np.ones((3, 1)),
]

FRAMES = [
    pd.DataFrame({"v": np.arange(6.0)}, index=CLOCK_CHANGE),
    pd.DataFrame({"v": [1, 2]}, index=pd.DatetimeIndex(["2024-01-02", "2024-01-01"], name="at").as_unit("s")),
    pd.DataFrame({"time": [1, 2]}, index=pd.DatetimeIndex(["2024-01-01T00:00:00.000000789+05:30", None])),
    pd.DataFrame({"v": [1, 2]}, index=pd.to_timedelta([1, 2], unit="ms")),
    pd.DataFrame({"v": [1, 2]}, index=[7, 3]),
    pd.DataFrame({"v": [1, 2]}, index=pd.MultiIndex.from_arrays([["a", "b"], [5, 6]], names=["site", None])),
    pd.DataFrame(np.arange(6).reshape(3, 2)),
    pd.DataFrame({("a", "x"): [1], ("a", "y"): [2]}),
    pd.DataFrame({"v": np.array([], np.float32)}),
    pd.DataFrame(
        {
            "count": pd.array([2**62 + 1, None], "Int64"),
            "small": pd.array([1, 2], "UInt8"),
            "level": pd.array([None, 0.5], "Float32"),
            "flag": pd.array([None, True], "boolean"),
            "note": ["a", None],
            "string": pd.array([None, "b"], "string"),
            "object": pd.Series(["c", None], dtype=object),
            "state": pd.Categorical(["on", None], categories=["on", "idle", "off"], ordered=True),
            "arrow": pd.array([1, None], "int32[pyarrow]"),
            "day": [dt.date(2024, 1, 1), None],
            "seen": CLOCK_CHANGE[2:4],
        }
    ),
]


@pytest.mark.parametrize("array", ARRAYS)
def test_arrays(store, array):
    store.write_series("s", array)
    read = store.read_series("s")
    assert type(read) is np.ndarray
    np.testing.assert_array_equal(read, array, strict=True)
    assert read.flags.writeable


def test_masked_arrays(store):
    store.write_series("s", np.ma.masked_equal(np.array([[1, 9], [3, 4]], np.int16), 9))
    read = store.read_series("s")
    assert (read.tolist(), read.dtype) == ([[1, None], [3, 4]], np.int16)


@pytest.mark.parametrize("frame", FRAMES)
def test_frames(store, frame):
    store.write_series("s", frame)
    read = store.read_series("s")
    pd.testing.assert_frame_equal(read, frame, check_exact=True)
    # What is read can be changed in place.
    if len(read):
        read.iloc[0, 0] = read.iloc[-1, 0]


@pytest.mark.parametrize("name", ["power", None, 3])
def test_pandas_series(store, name):
    series = pd.Series(np.arange(6.0), index=CLOCK_CHANGE, name=name)
    store.write_series("s", series)
    pd.testing.assert_series_equal(store.read_series("s"), series)


def test_arrow_tables(store):
    table = pa.table({"n": pa.array([1, None], pa.int8()), "note": ["a", "b"]})
    store.write_series("s", table)
    assert store.read_series("s").equals(table)


def test_a_bound_covers_an_array_and_spares_an_index_and_categories(store):
    values = np.random.default_rng(1).integers(0, 99, (500, 3))
    store.write_series("array", values, error=4)
    assert np.abs(store.read_series("array") - values).max() == 4

    frame = pd.DataFrame({"v": values[:, 0], "id": pd.Categorical(values[:, 1])}, index=values[:, 2])
    assert store.write_series("frame", frame, error=4).worst_error == {"v": 4}
    pd.testing.assert_series_equal(store.read_series("frame")["id"], frame["id"])


def test_a_bound_for_all_spares_a_time_that_is_a_number(store):
    frame = pd.DataFrame({"time": np.arange(100), "v": np.arange(100)[::-1]})
    assert store.write_series("s", frame, error={"*": 4}).worst_error == {"v": 4}


def test_an_append_with_another_index_is_refused(store):
    store.write_series("plain", pd.DataFrame({"v": [1]}))
    store.write_series("timed", pd.DataFrame({"v": [1]}, index=CLOCK_CHANGE[:1]))
    for name, index in [("plain", [205]), ("timed", CLOCK_CHANGE[1:2].rename("ts"))]:
        with pytest.raises(rs.UsageError, match="index"):
            store.write_series(name, pd.DataFrame({"v": [2]}, index=index), mode="append")


def test_slices_of_a_frame_append_to_the_whole(store):
    frame = pd.DataFrame({"v": np.arange(10)})
    for start in (0, 4, 8):
        store.write_series("s", frame[start : start + 4], mode="append")
    pd.testing.assert_frame_equal(store.read_series("s"), frame)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pd.DataFrame({"mixed": [1, "a"]}), "'mixed' is not all of one type"),
        (pd.DataFrame({"lists": [[1], [2]]}), '"lists" holds'),
        (pd.DataFrame({"v": [1]}, index=pd.period_range("2024", periods=1, freq="D")), "period"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns"),
        (pd.DataFrame({"at": [dt.date(2024, 1, 1), dt.datetime(2024, 7, 1, 12)]}), "mixes kinds of time"),
        (np.array([1j]), "'value'"),
        (np.zeros(3, np.float16), "float32"),
        (np.zeros((2, 5000)), "4096"),
    ],
)
def test_what_cannot_be_stored_is_named(store, data, cause):
    with pytest.raises(rs.DataError, match=cause):
        store.write_series("s", data)
    assert store.streams() == []
