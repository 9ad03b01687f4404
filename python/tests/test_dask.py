"""Dask in local mode: reads on threads, and ingests on a cluster of two processes."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster
from two_edges import day, replicate

import ripplestream as rs
from ripplestream import _dask_ingest
from ripplestream.dask import ingest, read_series


@pytest.fixture
def core(tmp_path):
    return replicate(tmp_path)


def read(*arguments, **options):
    return read_series(*arguments, **options).compute(scheduler="threads")


@pytest.fixture
def cluster():
    pages = {
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(host="127.0.0.1", n_workers=2, threads_per_worker=1, **pages) as local, Client(local):
        yield


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "archive/east").mkdir(parents=True)
    for number in range(6):
        day(number).to_csv(f"archive/east/pump-{number}.csv", index=False)
    return tmp_path / "archive"


def test_a_replica_is_one_table_with_the_same_types_in_every_partition(core):
    rows = read_series(core, partition_rows=1)
    assert rows.npartitions == 6
    parts = [part.compute(scheduler="threads") for part in rows.partitions]
    assert all(len(part) == 24 and part.dtypes.equals(rows.dtypes) for part in parts)
    east, west = (own for _, own in pd.concat(parts).groupby("writer"))
    written = pd.concat(map(day, range(3)))
    assert east.offset.tolist() == list(range(72))
    assert east.time.tolist() == west.time.tolist() == written.time.tolist()
    assert east.flow.tolist() == (west.flow - 0.5).tolist() == written.flow.tolist()
    assert east.hot.tolist() == [pd.NA] * 48 + [True] * 24
    assert (len(rows), rows["flow"].max().compute(scheduler="threads")) == (144, 223.5)


def test_a_range_leaves_out_partitions_and_keeps_offsets(core):
    rows = read_series(core, "west/*", start="2026-01-06 23:00", columns="flow", partition_rows=1)
    assert (rows.npartitions, list(rows.columns)) == (2, ["writer", "stream", "offset", "flow"])
    assert rows.compute(scheduler="threads").offset.tolist() == list(range(47, 72))
    assert len(read(core, stop=dt.date(2020, 1, 1))) == 0
    assert read(core, "east/pump", summary=True)["flow_sum"].tolist() == [3 * 276 + 24 * 300]
    with pytest.raises(rs.StreamNotFoundError, match="no series is called 'valve'"):
        read_series(core, "valve")


def test_no_value_changes_on_the_way(store):
    columns = {
        "at": pa.array([1, None], pa.timestamp("ns", "Europe/Oslo")),
        "large": pa.array([2**64 - 1, None], pa.uint64()),
        "day": [dt.date(1500, 1, 1), None],
        "price": [Decimal("1.10"), None],
        "note": ["a", None],
        "level": [0.123, 0.456],
    }
    store.write_series("kinds", pa.table(columns), error={"level": 1}, keep_exact=True)
    rows = pa.Table.from_pandas(read(store.path, exact=True))
    assert rows.select(list(columns)).to_pydict() == pa.table(columns).to_pydict()


def test_a_stream_that_is_replaced_meanwhile_is_an_error(store):
    store.write_series("s", day(0))
    rows = read_series(store.path)
    store.write_series("s", day(1), mode="replace")
    with pytest.raises(rs.DataError, match="after the read was planned"):
        rows.compute(scheduler="threads")


def test_streams_that_share_blocks_share_partitions(store, tmp_path):
    """As an agent writes: each commit has a few rows of every sensor."""
    rows = pd.concat(
        day(0, sensor=sensor).assign(flow=lambda it: it.flow * it.sensor) for sensor in range(30)
    )
    for hour in range(0, 24, 8):
        rows.loc[rows.index.isin(range(hour, hour + 8))].to_csv(tmp_path / "city.csv", index=False)
        store.ingest(tmp_path / "city.csv", key="sensor")
    store.compact()
    some = read_series(store.path, "city/1*", partition_rows=1)
    assert some.npartitions == 3
    found = some.compute(scheduler="threads")
    assert len(found) == 11 * 24
    assert (found.stream == "city/" + found.sensor).all()
    assert (found.flow == found.offset * found.sensor.astype(int)).all()


def test_workers_share_an_archive_and_a_second_run_adds_only_what_is_new(cluster, archive, monkeypatch):
    monkeypatch.setattr(_dask_ingest, "_COMMIT_BYTES", 1300)
    # The workers were started in another folder.
    stats = ingest("store", "archive", error={"flow": 1}, writer="lab")
    assert [stream.writer for stream in stats.streams] == ["lab.dask-0"] * 3 + ["lab.dask-1"] * 3
    assert (stats.items, stats.worst_error) == (144, {"flow": 1})
    assert stats.bytes_in == sum(file.stat().st_size for file in archive.rglob("*.csv"))
    assert repr(stats).startswith("144 rows in 6 streams")

    pd.concat([day(5), day(6)]).to_csv(archive / "east/pump-5.csv", index=False)
    day(7).to_csv(archive / "west.csv", index=False)
    with pytest.warns(rs.Notice, match="holds it already"):
        assert ingest("store", "archive", writers=5, writer="lab").items == 48
    with rs.Store("store", mode="r") as store:
        assert sorted(store.streams()) == [f"east/pump-{number}" for number in range(6)] + ["west"]
        assert store.verify() == []
    rows = read_series("store").compute().sort_values("time")
    assert np.abs(rows.flow.to_numpy() - pd.concat(map(day, range(8))).flow.to_numpy()).max() == 1


def test_a_bad_file_costs_its_own_commit(archive):
    good = (archive / "east/pump-3.csv").read_text()
    (archive / "east/pump-3.csv").write_text(good + "2026-01-09 00:00:00,1,2,3\n")
    with pytest.raises(rs.DataError, match=r"pump-3\.csv: line 26(.|\n)*5 of 6 inputs are stored"):
        ingest("store", archive, writers=6)
    (archive / "east/pump-3.csv").write_text(good)
    with pytest.warns(rs.Notice):
        assert [stream.name for stream in ingest("store", archive, writers=1).streams] == ["east/pump-3"]


def test_a_stream_keeps_its_writer_and_another_hosts_is_left_alone(archive):
    for writer, name in [("lab", "pump-0"), ("lab-2", "pump-1")]:
        with rs.Store("store", writer=writer) as store:
            store.ingest(archive / f"east/{name}.csv", key="flow")
    files = [archive / f"east/pump-{number}.csv" for number in range(2)]
    with pytest.warns(rs.Notice, match="pump-0.csv: skipped"):
        stats = ingest("store", files, key="flow", writer="lab")
    assert {(it.writer, it.name.split("/")[0]) for it in stats.streams} == {("lab.dask-0", "pump-1")}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"writers": 0}, "writers"),
        ({"again": True}, "twice"),
        ({"error": -1}, "bound"),
        ({"writer": "a b"}, "a b"),
    ],
)
def test_bad_arguments_are_named(archive, options, cause):
    with pytest.raises(rs.UsageError, match=cause):
        ingest("store", archive, **options)


def test_a_dask_table_is_not_taken_for_an_array(store):
    store.write_series("pump", day(0))
    with pytest.raises(rs.UsageError, match="to one of pandas, Polars or Arrow"):
        store.write_series("copy", read_series(store.path))
