"""What `scripts/test-install` runs, with nothing but the package and what that asks for."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import ripplestream as rs
from ripplestream import datasets


def command(arguments):
    return json.loads(subprocess.check_output(["ripplestream", *arguments.split(), "--json"]))


def loaded(name):
    """Whether each library of a name that this process has loaded is from its own environment."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    paths = {Path(line.split(maxsplit=5)[-1]) for line in lines if name in line}
    return [path.is_relative_to(Path(sys.prefix).resolve()) for path in paths]


def the_package_is_whole():
    package = Path(rs.__file__).parent
    assert package.is_relative_to(sys.prefix), package
    assert (package / "py.typed").exists()
    assert (package / "_native.pyi").exists()


def series_are_stored_within_their_bound():
    rows = datasets.pumps(1, days=7).reset_index()
    rows.to_csv("pump.csv", index=False)
    stats = command("ingest store pump.csv --error flow=2")
    assert stats["bytes_stored"] < stats["bytes_in"] / 5, stats
    with rs.Store("store") as store:
        assert 0 < np.abs(store.read_series("pump")["flow"] - rows["flow"]).max() <= 2
    assert rs.dedup_series(rows["flow"], error=5).linked > 0


def sql_is_answered_and_ffmpeg_has_not_been_needed():
    assert rs.sql("store", "SELECT count(*) AS rows FROM pump")["rows"][0] == 7 * 1440
    assert loaded("libavcodec") == []


def write_street(store, **options):
    return store.write_video("street", datasets.street(60, width=160, height=96), "guarded", **options)


def video_is_stored(codec):
    with rs.Store("store") as store:
        assert write_street(store, codec=codec).linked > 0
        assert len(list(store.read_frames("street"))) == 60
        assert codec != "h264" or store.export("street", "street.mp4") == 60
    assert loaded("libavcodec") == [Path(rs.__file__).with_name("libripplestream_ffmpeg.so").exists()]


def video_says_that_it_needs_ffmpeg():
    Path("yard.mp4").write_bytes(bytes(1000))
    with rs.Store("store") as store:
        for attempt in (
            lambda: write_street(store),
            lambda: store.ingest("yard.mp4"),
            lambda: list(rs.Store("frozen").read_frames("coded")),
        ):
            try:
                message = str(attempt())
            except rs.Error as error:
                message = str(error)
            assert "video needs FFmpeg" in message, message
            assert "repair" not in message, message
        assert store.streams() == ["pump"]


def the_detector_finds_its_runtime():
    assert rs.dedup_frames("street.mp4", preset="semantic").linked > 0
    assert command("ingest other street.mp4 --preset semantic")["items"] == 60
    assert loaded("libonnxruntime") == [True]


def a_missing_extra_is_named():
    try:
        advice = str(rs.dedup_series([1]).plot())
    except ModuleNotFoundError as error:
        advice = str(error)
    assert "ripplestream[plot]" in advice, advice


if __name__ == "__main__":
    the_package_is_whole()
    series_are_stored_within_their_bound()
    sql_is_answered_and_ffmpeg_has_not_been_needed()
    a_missing_extra_is_named()
    if (codec := sys.argv[1]) == "none":
        video_says_that_it_needs_ffmpeg()
    else:
        video_is_stored(codec)
    if not os.environ["RIPPLESTREAM_DETECTOR"]:
        assert os.environ["CI"] != "true", "the detector's test needs RIPPLESTREAM_DETECTOR"
        print("Skipped the detector, which needs RIPPLESTREAM_DETECTOR.")
    elif codec == "h264":
        the_detector_finds_its_runtime()
    print(f"ripplestream {rs.__version__} works in a clean environment.")
