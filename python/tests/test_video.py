import _thread
import csv
import itertools
import json
import os
import threading
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

import ripplestream as rs


def greys(*levels):
    return [np.full((48, 64, 3), level, np.uint8) for level in levels]


def noise(frames, height=15, width=21):
    return np.random.default_rng(1).integers(0, 256, (frames, height, width, 3), np.uint8)


def manifest(folder):
    return list(csv.DictReader((folder / "manifest.csv").read_text().splitlines()))


def test_links_name_kept_frames_and_changes_are_the_true_ones():
    result = rs.dedup_frames(iter(greys(100, 110, 200, 124, 125)))
    assert result.links.tolist() == [0, 0, 2, 0, 4]
    assert result.changes.tolist() == [0, 10, 0, 24, 0]
    assert result.kept.tolist() == [0, 2, 4]
    assert repr(result) == "2 of 5 frames linked, worst block change 24"
    assert repr(rs.dedup_frames([])) == "0 of 0 frames linked, worst block change 0"


def test_the_settings_of_a_rule_are_keywords():
    frames = greys(100, 110, 100)
    frames[2][:8, 8:16] = 255
    assert rs.dedup_frames(frames).links.tolist() == [0, 0, 2]
    assert rs.dedup_frames(frames, block_limit=9).links.tolist() == [0, 1, 2]
    assert rs.dedup_frames(frames, mask=(8, 0, 8, 8)).links.tolist() == [0, 0, 0]
    assert rs.dedup_frames(frames, mask=[(8, 0, 4, 8), (12, 0, 4, 8)]).links.tolist() == [0, 0, 0]
    assert rs.dedup_frames(greys(0, 0, 0), fps=1, max_age=1).links.tolist() == [0, 0, 2]


def test_detections_take_the_place_of_the_model():
    seen = [["car"], [{"label": "car", "score": 0.4}], ["car", "car"], ["person"], ["person"]]

    def links(**options):
        frames = greys(*[0] * 5)
        return rs.dedup_frames(
            frames, "semantic", detections=seen, detector="absent", **options
        ).links.tolist()

    assert links() == [0, 0, 0, 3, 3]
    assert links(score_margin=0) == [0, 1, 0, 3, 3]
    assert links(match_counts=True, always_keep="person") == [0, 0, 2, 3, 4]
    with pytest.warns(rs.Notice, match='class "cars"'):
        assert links(classes=["cars"]) == [0] * 5


def test_embeddings_take_the_place_of_gist_and_the_model():
    embeddings = np.array([[1, 0], [0, 1], [50, 1]], np.float64, order="F")
    result = rs.dedup_frames(noise(3), "semantic", embeddings=embeddings, detector="absent")
    assert result.links.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "view",
    [lambda it: it, np.asfortranarray, lambda it: it[..., ::-1], lambda it: it[:, ::-2, 1:].swapaxes(1, 2)],
)
def test_frames_come_back_exactly_at_crf_0_however_they_lie_in_memory(store, view):
    frames = view(noise(4))
    stats = store.write_video("camera", frames, crf=0, block_limit=0, fps=4)
    seconds, read = zip(*store.read_frames("camera"), strict=True)
    assert seconds == (0, 0.25, 0.5, 0.75)
    np.testing.assert_array_equal(read, frames)
    assert (stats.items, stats.bytes_in, stats.recoverable) == (4, frames.size, True)


def test_without_a_preset_every_pixel_and_every_file_comes_back(store, tmp_path):
    frames = greys(100, 101, 100)
    stats = store.write_video("camera", frames, detections=[["car"], [], ["car"]], times=[0, 1, 5])
    assert (stats.linked, stats.recoverable, 'preset="guarded"' in repr(stats)) == (1, True, True)
    np.testing.assert_array_equal([frame for _, frame in store.read_frames("camera")], frames)
    store.export("camera", tmp_path / "set", representatives=True)
    assert [row["objects"] for row in manifest(tmp_path / "set")] == ["car", ""]

    clip = tmp_path / "clip.mp4"
    store.export("camera", clip)
    store.ingest(clip)
    store.write_video("kept", clip, "guarded", keep_exact=True)
    for name in ["clip", "kept"]:
        assert store.export(name, tmp_path / name, files=True) == 1
        assert (tmp_path / name / "clip.mp4").read_bytes() == clip.read_bytes()
    assert not store.write_video("lossy", frames, crf=23).recoverable
    with pytest.raises(rs.DataError, match="originals are gone"):
        store.export("lossy", tmp_path / "lossy", files=True)


def test_the_cache_forgets_a_stream_that_is_removed_or_replaced(store, tmp_path, monkeypatch):
    monkeypatch.setenv("RIPPLESTREAM_CACHE", str(tmp_path / "cache"))
    for name in ["door", "gate"]:
        store.write_video(name, greys(100), "guarded")
    store.remove("door")
    assert len(list((tmp_path / "cache/dictionaries").iterdir())) == 1
    store.write_series("gate", np.arange(3), mode="replace")
    assert list((tmp_path / "cache/dictionaries").iterdir()) == []


def test_a_camera_may_reuse_its_buffer_and_a_reader_may_change_a_frame(store):
    def camera(buffer):
        for level in (0, 5, 100, 200):
            buffer[:] = level
            yield buffer

    assert store.write_video("camera", camera(greys(0)[0]), "guarded", crf=0).linked == 1
    levels = []
    for _, frame in store.read_frames("camera"):
        levels.append(frame.mean())
        frame[:] = 1
    assert levels == [0, 0, 100, 200]


def test_times_and_dates_select_frames(store):
    start = datetime(2026, 3, 1, 8)
    store.write_video("camera", greys(0, 80, 160, 240), times=[7, 7.5, 9, 20], start=start)
    assert [time for time, _ in store.read_frames("camera", start=0.5, stop=13)] == [0.5, 2]
    assert [time for time, _ in store.read_frames("camera", start=start.replace(second=2))] == [2, 13]


def test_a_stream_that_exists_needs_a_mode_and_a_returning_scene_links(store):
    store.write_video("camera", greys(0, 100))
    with pytest.raises(rs.UsageError, match="append"):
        store.write_video("camera", greys(0))
    assert store.write_video("camera", greys(3), "guarded", mode="append").linked == 1
    assert store.write_video("other", greys(103), "guarded", share_with="camera").linked == 1
    assert len(list(store.read_frames("camera"))) == 3
    store.write_video("camera", greys(9), mode="replace")
    assert len(list(store.read_frames("camera"))) == 1


def test_the_three_ways_out_and_back_in(store, tmp_path):
    car = {"label": "car", "score": 0.75, "box": np.array([0, 0.25, 0.5, 1])}
    store.write_video("camera", greys(0, 10, 200), "guarded", detections=[[car], [car], []], crf=0)

    assert store.export("camera", tmp_path / "set", representatives=True) == 2
    rows = [(row["stands_for"], row["objects"]) for row in manifest(tmp_path / "set")]
    assert rows == [("0..1", "car"), ("2", "")]
    assert json.loads((tmp_path / "set/coco.json").read_text())["annotations"][0]["bbox"] == [0, 12, 32, 36]

    assert store.export("camera", tmp_path / "frames", start=0.1) == 2
    assert [row["replaced"] for row in manifest(tmp_path / "frames")] == ["true", "false"]
    assert rs.dedup_frames(tmp_path / "frames", block_limit=200).changes.tolist() == [0, 200]

    assert store.export("camera", tmp_path / "out.mp4", smooth=True, crf=10, no_sound=True) == 3
    assert store.write_video("again", tmp_path / "out.mp4").items == 3
    with pytest.warns(rs.Notice, match="skipped 2 files"):
        assert store.ingest(tmp_path / "set", preset="guarded", block_limit=200, fps=1).linked == 1


@pytest.mark.parametrize(
    ("frames", "known", "message"),
    [
        ([*greys(0), np.zeros((48, 64, 3))], {}, "frame 1 must be HxWx3 uint8 RGB, not float64"),
        (greys(0)[0], {}, r"shape \(64, 3\)"),
        ([np.zeros((3, 48, 64), np.uint8)], {}, r"shape \(3, 48, 64\)"),
        ([np.zeros((0, 4, 3), np.uint8)], {}, "no pixels"),
        ([np.zeros((1, 20_000, 3), np.uint8)], {}, "past the limit"),
        ([], {}, "no frames"),
        (greys(0, 0), {"detections": [[]]}, "frame 1: the annotations end"),
        (greys(0, 0), {"detections": [[], []], "times": [0]}, "frame 1: times has nothing"),
        (greys(0), {"detections": ["car"]}, "a list of objects for each frame"),
        (greys(0), {"detections": [[{"label": "car", "bbox": [0, 0, 1, 1]}]]}, "bbox"),
        (greys(0), {"detections": [[{"label": "car", "box": [0, 0, 64, 48]}]]}, "shares of the frame"),
        (greys(0), {"embeddings": [[1, np.nan]]}, "finite"),
        (greys(0), {"embeddings": [np.ones((2, 2))]}, "a vector for each frame"),
        (greys(0, 0), {"times": [1, 0]}, "steps back"),
        (greys(0), {"times": np.array([0], "datetime64[ns]")}, "a number of seconds"),
    ],
)
def test_bad_footage_is_named_and_leaves_the_store_as_it_was(store, frames, known, message):
    with pytest.raises(rs.DataError, match=message):
        store.write_video("camera", frames, **known)
    assert store.streams() == []


def test_bad_arguments_are_refused(store, tmp_path):
    for options in [{"preset": "fast"}, {"block_limit": 256}, {"mask": (1, 2, 3)}, {"crf": 52}, {"fps": 0}]:
        with pytest.raises(rs.UsageError):
            store.write_video("camera", greys(0), **options)
    with pytest.raises(TypeError, match="crf"):
        rs.dedup_frames(greys(0), crf=0)
    with pytest.raises(FileNotFoundError):
        rs.dedup_frames(tmp_path / "absent.mp4")
    with pytest.raises(rs.StreamNotFoundError):
        store.read_frames("camera")
    store.write_series("series", np.arange(3))
    with pytest.raises(rs.UsageError, match="series"):
        store.read_frames("series")


def test_an_iterator_runs_on_the_callers_thread_and_its_exception_comes_through(store):
    def failing():
        assert threading.current_thread() is threading.main_thread()
        yield from greys(0, 100)
        raise ConnectionError("the camera went away")

    with pytest.raises(ConnectionError, match="went away"):
        store.write_video("camera", failing())
    assert store.streams() == []


def test_an_iterator_may_read_its_store_but_not_change_it(store):
    store.write_video("camera", greys(0, 100))
    assert (
        store.write_video(
            "copy", (frame for name in ["camera"] for _, frame in store.read_frames(name))
        ).items
        == 2
    )

    def logging():
        store.write_series("log", np.arange(3))
        yield from greys(0)

    with pytest.raises(rs.UsageError, match="cannot be changed"):
        store.write_video("logged", logging())
    assert store.write_series("log", np.arange(3)).items == 3


def test_ctrl_c_stops_a_write_and_leaves_nothing(store):
    interrupt = threading.Timer(0.2, _thread.interrupt_main)
    interrupt.start()
    with pytest.raises(KeyboardInterrupt):
        store.write_video("camera", itertools.repeat(greys(0)[0]))
    assert store.streams() == []


def test_semantic_replaces_the_papers_share_of_kitti_as_a_store_does(store):
    data, model = os.environ.get("RIPPLESTREAM_DATA"), os.environ.get("RIPPLESTREAM_DETECTOR")
    if not (data and model):
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("it needs RIPPLESTREAM_DATA and RIPPLESTREAM_DETECTOR")
    drive = Path(data, "kitti/2011_09_26/2011_09_26_drive_0001_sync/image_02/data")
    result = rs.dedup_frames(drive, preset="semantic")
    assert store.write_video("drive", drive, preset="semantic").linked == result.linked >= 0.42 * 108
    seconds, frames = zip(*store.read_frames("drive"), strict=True)
    assert (seconds[1], frames[0].shape) == (0.103123456, (375, 1242, 3))
    assert all(np.array_equal(frames[frame], frames[link]) for frame, link in enumerate(result.links))
