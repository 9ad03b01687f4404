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


def video_is_stored():
    with rs.Store("store") as store:
        assert store.write_video("street", datasets.street(60, width=160, height=96), "guarded").linked > 0
        assert len(list(store.read_frames("street"))) == store.export("street", "street.mp4") == 60


def the_detector_finds_its_runtime():
    assert rs.dedup_frames("street.mp4", preset="semantic").linked > 0
    assert command("ingest other street.mp4 --preset semantic")["items"] == 60
    if (maps := Path("/proc/self/maps")).exists():
        loaded = {
            line.split(maxsplit=5)[-1] for line in maps.read_text().splitlines() if "libonnxruntime" in line
        }
        assert [Path(path).is_relative_to(Path(sys.prefix).resolve()) for path in loaded] == [True], loaded


def a_missing_extra_is_named():
    try:
        advice = str(rs.dedup_series([1]).plot())
    except ModuleNotFoundError as error:
        advice = str(error)
    assert "ripplestream[plot]" in advice, advice


if __name__ == "__main__":
    the_package_is_whole()
    series_are_stored_within_their_bound()
    video_is_stored()
    a_missing_extra_is_named()
    if os.environ["RIPPLESTREAM_DETECTOR"]:
        the_detector_finds_its_runtime()
    else:
        assert os.environ["CI"] != "true", "the detector's test needs RIPPLESTREAM_DETECTOR"
        print("Skipped the detector, which needs RIPPLESTREAM_DETECTOR.")
    print(f"ripplestream {rs.__version__} works in a clean environment.")
