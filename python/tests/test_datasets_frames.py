"""KITTI and other folders of frames."""

import numpy as np
import pandas as pd
import pytest

import ripplestream as rs
from ripplestream import datasets


def picture(path, level):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"P6 16 8 255\n" + bytes([level, 0, 255]) * 128)


def tracklet(kind, first, *places):
    """A cube with sides of 2 m. The scanner's axes are forward, left and up."""
    poses = "".join(f"<item><tx>{x}</tx><ty>{y}</ty><tz>-1</tz><rz>0</rz></item>" for x, y in places)
    about = f"<objectType>{kind}</objectType><h>2</h><w>2</w><l>2</l><first_frame>{first}</first_frame>"
    return f"<item>{about}<poses>{poses}</poses></item>"


@pytest.fixture
def day(tmp_path):
    day = tmp_path / "kitti/2011_09_26"
    for drive, frames in (("0001", 3), ("0005", 1)):
        camera = day / f"2011_09_26_drive_{drive}_sync/image_02"
        for number in range(frames):
            picture(camera / f"data/{number:010}.ppm", number)
        times = [f"2011-09-26 13:02:25.{number}61661696\n" for number in range(frames)]
        (camera / "timestamps.txt").write_text("".join(times))
    (day / "calib_velo_to_cam.txt").write_text("R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n")
    (day / "calib_cam_to_cam.txt").write_text(
        "R_rect_00: 1 0 0 0 1 0 0 0 1\nS_rect_02: 200 100\nP_rect_02: 100 0 100 0 0 100 50 0 0 0 1 0\n"
    )
    objects = tracklet("Car", 0, (11, 0), (-11, 0)) + tracklet("Tram", 2, (11, 11))
    (day / "2011_09_26_drive_0001_sync/tracklet_labels.xml").write_text(
        "<!DOCTYPE boost_serialization>"
        f"<boost_serialization><tracklets>{objects}</tracklets></boost_serialization>"
    )
    return day


def test_a_drive_has_its_times_and_its_labels_in_the_cameras_picture(day):
    drive = datasets.kitti(day.parent.parent)
    assert [frame[0, 0].tolist() for frame in drive] == [[0, 0, 255], [1, 0, 255], [2, 0, 255]]
    assert drive.times[1] == pd.Timestamp("2011-09-26 13:02:25.161661696")
    [car], behind, [tram] = drive.labels
    assert (car.tracklet, car.label, behind, tram.tracklet, tram.label) == (0, "Car", [], 1, "Tram")
    np.testing.assert_allclose([car.box, tram.box], [[0.45, 0.4, 0.55, 0.6], [0, 0.4, 1 / 12, 0.6]])


def test_labels_take_the_place_of_the_detector(day):
    drive = datasets.kitti(day)
    assert rs.dedup_frames(drive.folder).links.tolist() == [0, 0, 0]
    assert rs.dedup_frames(drive.folder, "semantic", detections=drive.detections).links.tolist() == [0, 1, 2]


def test_a_drive_is_chosen_by_number_name_or_path(day):
    name = "2011_09_26_drive_0005_sync"
    for drive in (datasets.kitti(day, drive=5), datasets.kitti(day, drive=name), datasets.kitti(day / name)):
        assert (len(drive), drive.labels) == (1, None)
    with pytest.raises(rs.UsageError, match='no drive "7"'):
        datasets.kitti(day, drive=7)
    with pytest.raises(FileNotFoundError, match="no image_03/data"):
        datasets.kitti(day, camera=3)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("calib_velo_to_cam.txt", "T: 0 0 0", "T: 0 0", 'no line "T:" with 3 numbers'),
        ("*1_sync/tracklet_labels.xml", "<tx>11", "<tx>nan", "<tx> is not finite"),
        ("*1_sync/tracklet_labels.xml", "</boost_serialization>", "", "tracklet_labels.xml"),
    ],
)
def test_damaged_labels_are_refused_by_name(day, file, old, new, message):
    [path] = day.glob(file)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(rs.DataError, match=message):
        datasets.kitti(day)


def test_any_folder_is_read_in_natural_order(tmp_path):
    for number in (10, 2):
        picture(tmp_path / f"walk/{number}.ppm", number)
    (tmp_path / "walk/notes.txt").write_text("sunny")
    walk = datasets.frames(tmp_path / "walk")
    assert (len(walk), walk[-1].shape, walk[-1][0, 0, 0], walk.times) == (2, (8, 16, 3), 10, None)
    assert [frame[0, 0, 0] for frame in walk[1:]] == [10]
    with pytest.raises(rs.DataError, match="no images"):
        datasets.frames(tmp_path)
    with pytest.raises(FileNotFoundError):
        datasets.frames(tmp_path / "run")
