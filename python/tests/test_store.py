import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ripplestream as rs

TABLE = "time,speed,count\n2024-01-01 00:00,50,1\n2024-01-01 00:30,52,\n2024-01-01 01:00,61,7\n"


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "road.csv"
    path.write_text(TABLE)
    return path


def test_a_table_is_ingested_as_the_command_does(store, table):
    stats = store.ingest(table, error={"speed": 2}, summary="1h")
    assert (stats.items, stats.bytes_in, stats.recoverable) == (3, len(TABLE), False)
    assert "3 rows in 1 stream" in repr(stats)
    assert store.streams() == [stream.name for stream in store.stats().streams] == ["road"]

    frame = store.read_series("road")
    assert frame["time"].tolist() == list(pd.date_range("2024-01-01", periods=3, freq="30min"))
    assert (frame["speed"] - [50, 52, 61]).abs().max() == stats.worst_error["speed"] <= 2
    assert frame["count"].tolist() == [1, pd.NA, 7]
    assert store.read_summary("road", columns="speed")["speed_sum"].tolist() == [102, 61]

    with pytest.warns(rs.Notice, match="holds it already.*again="):
        assert store.ingest(table).items == 0


def test_a_range_and_columns_are_read_and_exported(store, tmp_path):
    times = pd.date_range("2024-06-01", periods=48, freq="h", tz="Europe/Paris")
    frame = pd.DataFrame({"a": np.arange(48), "b": 0.5}, index=times)
    store.write_series("s", frame)
    part = store.read_series("s", start="2024-06-02", stop=times[30].tz_convert("UTC"), columns=["b"])
    pd.testing.assert_frame_equal(part, frame[["b"]][24:30])
    assert store.export("s", tmp_path / "s.parquet", start=times[40], columns=["a"]) == 8
    assert pd.read_parquet(tmp_path / "s.parquet")["a"].tolist() == list(range(40, 48))


def test_running_a_cell_twice_does_not_double_the_data(store):
    store.write_series("s", [1, 2])
    with pytest.raises(rs.UsageError, match=r"append.*replace"):
        store.write_series("s", [1, 2])
    store.write_series("s", [3], mode="append")
    assert store.read_series("s").tolist() == [1, 2, 3]
    with pytest.raises(rs.UsageError, match="holds an array, and this is a table"):
        store.write_series("s", pd.DataFrame({"value": [4]}), mode="append")
    store.write_series("s", [9.5], mode="replace")
    assert store.read_series("s").tolist() == [9.5]


def test_a_reader_neither_creates_nor_locks_and_sees_new_commits(store, tmp_path):
    with pytest.raises(FileNotFoundError):
        rs.Store(tmp_path / "absent", mode="r")
    assert not (tmp_path / "absent").exists()
    with pytest.raises(rs.StoreError, match="already open"):
        rs.Store(store.path)

    with rs.Store(store.path, mode="r") as reader:
        store.write_series("s", [1])
        assert reader.read_series("s").tolist() == [1]
        with pytest.raises(rs.UsageError, match="reading only"):
            reader.write_series("t", [1])
    with pytest.raises(rs.UsageError, match="closed"):
        reader.streams()


def size_of(folder):
    return sum(file.stat().st_size for file in folder.glob("*/[!.]*"))


def test_streams_are_removed_and_damage_is_found(store):
    store.write_series("a", np.random.default_rng(0).random(1000))
    store.write_series("b", np.arange(100.0) ** 0.5)
    before = size_of(store.path)
    assert store.remove("a") == before - size_of(store.path) > 5000
    with pytest.raises(rs.StreamNotFoundError, match='the store has "b"'):
        store.read_series("a")
    assert store.verify() == []

    largest = max(store.path.glob("*/*"), key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[::-1])
    assert largest.name in store.verify()[0]
    with pytest.raises(rs.StoreError, match="damaged"):
        store.read_series("b")


def test_mistakes_are_named_in_pythons_words(store, table, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        store.ingest(tmp_path / "absent.csv")
    with pytest.raises(TypeError, match="sumary"):
        store.ingest(table, sumary="1h")
    with pytest.raises(rs.UsageError, match='"speed", "count"'):
        store.ingest(table, error=1)
    table.write_text("time,v\n01/02/2024,1\n")
    with pytest.raises(rs.DataError, match=r"road\.csv: line 2.*date_order="):
        store.ingest(table)
    assert store.ingest(table, date_order="dmy").items == 1


def test_threads_may_share_a_store(store):
    threads = [
        threading.Thread(target=store.write_series, args=(str(n), np.arange(9999) * n)) for n in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [store.read_series(str(n))[1] for n in range(4)] == [0, 1, 2, 3]


def test_ctrl_c_stops_a_write_and_stores_nothing(store):
    rows = pa.record_batch({"v": np.zeros(1000)})

    def endless():
        yield rows
        os.kill(os.getpid(), signal.SIGINT)
        while True:
            yield rows

    with pytest.raises(KeyboardInterrupt):
        store.write_series("s", pa.RecordBatchReader.from_batches(rows.schema, endless()))
    assert store.streams() == []


def test_the_package_brings_the_command(store, table):
    store.ingest(table)
    command = [sys.executable, "-m", "ripplestream", "stats"]
    assert "road" in subprocess.run([*command, store.path], capture_output=True, text=True, check=True).stdout
    assert subprocess.run(command, capture_output=True, check=False).returncode == 2


def test_no_exception_shows_a_password(tmp_path):
    url = "rtsp://me:hunter2@127.0.0.1/door?token=hunter2"
    with rs.Store(tmp_path) as store:
        calls = [
            lambda: store.ingest(url),
            lambda: store.read_series(url),
            lambda: store.write_series("flow", [1], mode=url),
            lambda: rs.tune(url),
        ]
        for call in calls:
            with pytest.raises((rs.Error, OSError), match=r"\*\*\*@|a URL with a login") as raised:
                call()
            assert "hunter2" not in f"{raised.value} {raised.value!r}"


def test_rows_that_are_written_back_are_not_called_exact(tmp_path):
    values = np.random.default_rng(1).normal(size=2000)
    frame = pd.DataFrame({"flow": values}, index=pd.date_range("2026-01-05", periods=2000, freq="min"))
    with rs.Store(tmp_path) as store:
        first = store.write_series("pump", frame, error=0.1).worst_error["flow"]
        stats = store.write_series("pump", store.read_series("pump").query("flow < 1"), mode="replace")
        assert (stats.recoverable, stats.worst_error) == (False, {"flow": first})
        with pytest.raises(rs.DataError, match="originals are gone"):
            store.read_series("pump", exact=True)
        assert store.write_series("pump", frame, mode="replace").recoverable
