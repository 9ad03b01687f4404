import threading
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import ripplestream as rs


def readings(start, stop):
    values = np.random.default_rng(start).normal(20, 3, stop - start).round(2)
    index = pd.Timestamp("2026-01-01", tz="Europe/Oslo") + pd.to_timedelta(np.arange(start, stop), "min")
    return pd.DataFrame({"celsius": values}, index=index)


def test_the_originals_reach_the_core_only_when_asked(store, tmp_path):
    frame = readings(0, 60_000)
    assert store.write_series("boiler", frame, error=0.5, keep_exact=True).recoverable
    assert store.push(tmp_path / "bucket").exact_bytes == 0
    with rs.Store(tmp_path / "core", writer="core") as core:
        core.pull(tmp_path / "bucket", exact=True)
        assert 0 < (core.read_series("boiler") - frame).abs().max().item() <= 0.5
        with pytest.raises(rs.StoreError, match="not here"):
            core.read_series("boiler", exact=True)

        day = {"start": "2026-01-10", "stop": "2026-01-11"}
        store.push(tmp_path / "bucket", exact=True, **day)
        core.pull(tmp_path / "bucket", exact=True, limit="100MB/s", **day)
        pd.testing.assert_frame_equal(core.read_series("boiler", exact=True, **day), frame.loc["2026-01-10"])
        assert not core.stats().recoverable


def test_frames_come_back_exactly(store):
    frames = np.random.default_rng(1).integers(100, 104, (12, 24, 32, 3), np.uint8)
    assert store.write_video("camera", frames, "guarded", fps=10, keep_exact=True).linked == 11
    assert np.array_equal([frame for _, frame in store.read_frames("camera", exact=True)], frames)
    ((offset, followed),) = store.follow("camera", offset=9, timeout=0)
    assert (offset, [seconds for seconds, _ in followed]) == (9, [0.9, 1.0, 1.1])


def test_a_follower_sees_commits_as_they_are_pushed(store, tmp_path):
    def write():
        for start in range(10, 50, 10):
            store.write_series("boiler", readings(start, start + 10), mode="append")
            store.push(tmp_path / "core")

    store.write_series("boiler", readings(0, 10))
    store.push(tmp_path / "core")
    writer, seen = threading.Thread(target=write), []
    writer.start()
    for offset, rows in rs.Store(tmp_path / "core", mode="r").follow("boiler", offset=5, timeout=60):
        assert offset == 5 + sum(map(len, seen))
        seen.append(rows)
        if offset + len(rows) == 50:
            break
    writer.join()
    pd.testing.assert_frame_equal(pd.concat(seen), store.read_series("boiler")[5:])


def test_prune_warns_of_what_it_keeps_and_the_stream_goes_on(store, tmp_path):
    for start in range(0, 50, 10):
        store.write_series("boiler", readings(start, start + 10), mode="append")
    assert store.compact() < 6
    with pytest.warns(rs.Notice, match="has not been pushed.*discard="):
        assert store.prune(older_than=timedelta(0)).commits == 0
    store.push(tmp_path / "core")
    assert store.prune(older_than="0s", max_size="1GB").commits == 5
    assert store.read_series("boiler").empty
    store.write_series("boiler", readings(50, 60), mode="append")
    assert (store.stats().streams[0].pruned, next(store.follow("boiler"))[0]) == (50, 50)


def test_a_folder_is_snapshotted_and_restored(store, tmp_path):
    (tmp_path / "logs").mkdir()
    store.snapshot("broker", tmp_path / "logs", before=f"echo flushed > '{tmp_path}/logs/1.log'")
    assert store.restore("broker", tmp_path / "out") == 0
    assert (tmp_path / "out/1.log").read_text() == "flushed\n"


def test_misuse_is_refused(store, tmp_path):
    store.write_series("boiler", [1])
    reader = rs.Store(store.path, mode="r")
    for misuse in [
        lambda: store.push(tmp_path / "core", start="2026-01-01"),
        lambda: store.push(tmp_path / "core", limit="1Mb"),
        lambda: store.prune(),
        lambda: store.prune(older_than=30),
        lambda: store.prune(max_size=0, discard="all"),
        lambda: reader.prune(max_size=0),
        lambda: reader.pull(tmp_path),
    ]:
        with pytest.raises(rs.UsageError):
            misuse()


def test_removal_is_local_unless_it_is_for_everywhere(tmp_path):
    with rs.Store(tmp_path / "edge") as edge:
        for name in ("kept", "dropped"):
            edge.write_series(name, [1, 2, 3])
        edge.push(tmp_path / "core")
        edge.remove("kept")
        edge.remove("dropped", everywhere=True)
        edge.push(tmp_path / "core")
        assert edge.streams() == []
    with rs.Store(tmp_path / "core", mode="r") as core:
        assert core.streams() == ["kept"]
        assert list(core.read_series("kept")) == [1, 2, 3]


def test_a_reader_that_is_open_is_warned_of_what_a_repair_gives_up(tmp_path):
    with rs.Store(tmp_path, writer="edge") as store, rs.Store(tmp_path, mode="r") as reader:
        for part in range(3):
            store.write_series("boiler", [part] * 3, mode="append")
        (pack,) = tmp_path.glob("edge/000000000003-*.pack")
        pack.write_bytes(bytes(pack.stat().st_size))
        with pytest.raises(rs.Error, match="damaged"):
            reader.read_series("boiler")
        with pytest.warns(rs.Notice, match="no copy at hand"):
            assert len(store.verify(repair=True)) == 1
        with pytest.warns(rs.Notice, match="lost data of commit 3"):
            assert list(reader.read_series("boiler")) == [0, 0, 0, 1, 1, 1]
