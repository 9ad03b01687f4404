"""A series reads back as the kind that was written."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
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
    np.arange(24.0).reshape(6, 4)[::-1, ::-2],
    np.broadcast_to(np.float32(1), (5, 3)),
    np.frombuffer(bytes(range(17)), ">i4", offset=1),
    np.array(["on"], "U10"),
    np.array(["2024-02", "NaT"], "datetime64[M]"),
    np.array([90, -1], "timedelta64[m]"),
    np.array([("2024-01-01T07:05", 1.5, "on")], [("at", "M8[m]"), ("v", ">f4"), ("state", "U4")]),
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
    pd.DataFrame({"at": [1, 1], "sensor": ["a", "b"], "v": [1, 2]}).pivot(index="at", columns="sensor"),
    pd.DataFrame({"gear": pd.Categorical([1.5], [2.5, 1.5], ordered=True)}),
    pd.DataFrame({"note": pd.array(["a", None], pd.ArrowDtype(pa.large_string()))}),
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


def test_a_matrix_is_an_array(store):
    store.write_series("s", np.eye(2).view(np.matrix))
    assert store.read_series("s").tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (np.array(["on"]), np.array(["standby"])),
        (np.array([1], ">i2"), np.array([1.5])),
        (np.array(["2024-01"], "M8[M]"), np.array(["2024-01-02T03:04:05"], "M8[s]")),
    ],
)
def test_appended_values_are_not_cut_to_the_first_type(store, first, later):
    store.write_series("s", first)
    store.write_series("s", later, mode="append")
    np.testing.assert_array_equal(store.read_series("s"), np.concatenate([first, later]), strict=True)


def test_arrow(store):
    states = pa.DictionaryArray.from_arrays(pa.array([1, None], pa.int8()), ["on", "idle"], ordered=True)
    columns = {
        "n": pa.array([1, None], pa.int8()),
        "note": ["a", "b"],
        "long": pa.array(["a", None], pa.large_string()),
        "view": pa.array(["a", None], pa.string_view()),
        "state": states,
        "day": pa.array([dt.date(2024, 1, 1), None], pa.date64()),
        "half": np.float16([1.5, 2]),
    }
    store.write_series("table", pa.table(columns))
    assert store.read_series("table").equals(pa.table(columns))
    store.write_series("column", pa.array([2**62 + 1, None]))
    assert store.read_series("column").equals(pa.chunked_array([[2**62 + 1, None]]))


def test_polars(store):
    frame = pl.DataFrame(
        {
            "at": pl.from_pandas(CLOCK_CHANGE[2:4]),
            "count": [2**62 + 1, None],
            "level": pl.Series([np.nan, None], dtype=pl.Float32),
            "note": ["a", None],
            "site": pl.Series([None, "b"], dtype=pl.Categorical),
            "state": pl.Series(["on", None], dtype=pl.Enum(["on", "idle", "off"])),
            "day": [dt.date(2024, 1, 1), None],
            "clock": [dt.time(7, 5), None],
            "took": [dt.timedelta(seconds=90), None],
            "price": pl.Series([Decimal("1.10"), None], dtype=pl.Decimal(38, 2)),
        }
    )
    store.write_series("s", frame.lazy(), summary="1d")
    polars.testing.assert_frame_equal(store.read_series("s"), frame)
    polars.testing.assert_frame_equal(next(store.follow("s"))[1], frame)
    part = store.read_series("s", start=frame["at"][1], columns=["site"])
    polars.testing.assert_frame_equal(part, frame[1:, ["site"]])
    assert store.read_summary("s")["count_max"].equals(pl.Series([2**62 + 1]))
    for column in (frame["state"], pl.Series([1.5])):
        store.write_series("s", column, mode="replace")
        polars.testing.assert_series_equal(store.read_series("s"), column)


def test_any_series_is_read_as_any_table_and_keeps_its_own_kind(store, tmp_path):
    frame = pd.DataFrame({"v": [1, 2]}, index=CLOCK_CHANGE[:2])
    store.write_series("s", frame)
    rows = store.read_series("s", kind="polars")
    assert rows.schema == {"time": pl.Datetime("ns", "Europe/Paris"), "v": pl.Int64}
    store.write_series("s", rows, mode="append")
    pd.testing.assert_frame_equal(store.read_series("s"), pd.concat([frame, frame]))

    (tmp_path / "file.csv").write_text("v\n1\n")
    store.ingest(tmp_path / "file.csv")
    store.write_series("file", pa.table({"v": [2]}), mode="append")
    pd.testing.assert_frame_equal(store.read_series("file"), pd.DataFrame({"v": [1, 2]}))
    with pytest.raises(rs.UsageError, match="'numpy' is not a kind of table"):
        store.read_series("s", kind="numpy")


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
        (pl.DataFrame({"thing": [object()]}), "'thing' holds Object"),
        (np.array([1], "M8[ps]"), "would change"),
        (np.array([1j]), "'value'"),
        (np.zeros(3, np.float16), "float32"),
        (np.zeros((2, 5000)), "4096"),
    ],
)
def test_what_cannot_be_stored_is_named(store, data, cause):
    with pytest.raises(rs.DataError, match=cause):
        store.write_series("s", data)
    assert store.streams() == []


@pytest.mark.parametrize(
    "labels",
    [
        pd.DatetimeIndex(["2026-01-05", "2026-07-05"]),
        pd.DatetimeIndex(["2026-01-05", "2026-07-05"], tz="Europe/Berlin"),
        pd.Index([dt.date(2026, 1, 5), dt.date(2026, 7, 5)]),
        pd.MultiIndex.from_product([["flow"], pd.DatetimeIndex(["2026-01-05", "2026-07-05"])]),
    ],
)
def test_labels_that_are_times_come_back_as_times(tmp_path, labels):
    frame = pd.DataFrame([[1, 2], [3, 4]], columns=labels)
    with rs.Store(tmp_path) as store:
        store.write_series("days", frame)
        pd.testing.assert_frame_equal(store.read_series("days"), frame)
