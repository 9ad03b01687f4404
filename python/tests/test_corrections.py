"""Merging, deleting and describing series from a notebook."""

import numpy as np
import pandas as pd
import pytest

import ripplestream as rs
from ripplestream.dask import read_series


def hours(first, last):
    times = pd.date_range("2026-01-01", periods=100, freq="h", tz="CET", name="time")
    return pd.DataFrame({"flow": np.arange(100.0) * 7 % 31}, index=times)[first:last].copy()


@pytest.fixture
def store(tmp_path):
    with rs.Store(tmp_path / "store") as store:
        store.write_series("pump", hours(0, 48), mode="merge", summary="1d")
        yield store


def test_merge_adds_each_row_once_and_append_adds_all(store):
    with pytest.warns(rs.Notice, match="skipped 24 rows"):
        stats = store.write_series("pump", hours(24, 72), mode="merge")
    assert (stats.items, stats.skipped) == (24, 24)
    assert store.read_series("pump").equals(hours(0, 72))
    assert store.write_series("pump", hours(0, 5), mode="append").items == 5
    with pytest.raises(rs.UsageError, match="times"):
        store.write_series("plain", [1, 2], mode="merge")


def test_a_conflict_names_the_keyword_that_settles_it(store):
    fixed = hours(0, 48)
    fixed.iloc[30] = -1.0
    with pytest.raises(rs.DataError, match=r'2026-01-02T06:00.*on_conflict="replace"'):
        store.write_series("pump", fixed, mode="merge")
    with pytest.warns(rs.Notice):
        assert store.write_series("pump", fixed, mode="merge", on_conflict="replace").corrected == 1
    assert store.read_series("pump").equals(fixed)
    assert store.read_summary("pump")["flow_sum"].tolist() == fixed["flow"].resample("D").sum().tolist()


def test_a_deletion_reaches_followers_and_dask(store):
    told = []
    follower = store.follow("pump", timeout=0, on_correction=told.append)
    assert next(follower)[0] == 0
    assert (
        store.delete("pump", start="2026-01-01 10:00", stop=pd.Timestamp("2026-01-01 12:00", tz="CET")) == 2
    )
    store.write_series("pump", hours(48, 50), mode="append")
    assert next(follower)[0] == 48
    assert [(it.offsets, it.rows, it.columns) for it in told] == [([range(10, 12)], None, [])]

    store.compact()
    assert [(first, len(rows)) for first, rows in store.follow("pump", timeout=0)] == [(0, 10), (12, 38)]
    rows = read_series(store.path).compute(scheduler="threads")
    assert rows["offset"].tolist() == [*range(10), *range(12, 50)]
    with pytest.raises(rs.UsageError, match="no column"):
        store.delete("pump", start="2026-01-01", columns=[])


def test_attrs_units_and_tags_come_back(store, tmp_path):
    frame = hours(0, 5)
    frame.attrs = {"site": "north", "gain": np.float32(0.5), "handle": object()}
    with pytest.warns(rs.Notice, match="handle"):
        store.write_series("tank", frame, unit={"flow": "l/s"}, tag={"floor": 2})
    store.write_series("tank", hours(5, 6), mode="append")
    assert store.read_series("tank").attrs == {"site": "north", "gain": 0.5}
    tank = store.stats().streams[1]
    assert (tank.units, tank.tags, tank.first_time) == (
        {"flow": "l/s"},
        {"floor": "2"},
        "2025-12-31T23:00:00Z",
    )
    store.export("tank", tmp_path / "tank.parquet")
    assert pd.read_parquet(tmp_path / "tank.parquet").attrs == {"site": "north", "gain": 0.5}
