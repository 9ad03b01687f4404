"""Recordings that are folders of images, and generated footage."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import DataError
from ._arguments import Place, expanded, whole

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Label:
    """An object in one frame, as KITTI labelled it."""

    tracklet: int
    """The object's number, which is the same in every frame of the drive."""
    label: str
    """Its class, such as "Car" or "Cyclist"."""
    box: tuple[float, float, float, float]
    """Its left, top, right and bottom, as shares of the frame."""


@dataclass(frozen=True, eq=False, repr=False)
class Frames:
    """A folder of images. Indexing or iterating decodes them, as HxWx3 uint8 RGB arrays."""

    folder: Path
    """Give this to `dedup_frames` or `Store.write_video`, which then use the files and their times."""
    files: list[Path]
    """The images, in natural order."""
    times: pd.DatetimeIndex | None
    """The time of each, if a `timestamps.txt` gives them."""
    labels: list[list[Label]] | None
    """The objects in view in each, if the publisher labelled them."""

    @property
    def detections(self) -> list[list[dict[str, Any]]]:
        """The labels as `detections=` takes them, in place of the model's."""
        if self.labels is None:
            raise DataError(f"{self.folder} has no labels")
        return [[{"label": it.label, "box": it.box} for it in labels] for labels in self.labels]

    def __len__(self) -> int:
        return len(self.files)

    @overload
    def __getitem__(self, index: int) -> NDArray[np.uint8]: ...
    @overload
    def __getitem__(self, index: slice) -> list[NDArray[np.uint8]]: ...
    def __getitem__(self, index: int | slice) -> NDArray[np.uint8] | list[NDArray[np.uint8]]:
        if isinstance(index, slice):
            return list(map(_native.read_picture, self.files[index]))
        return _native.read_picture(self.files[operator.index(index)])

    def __iter__(self) -> Iterator[NDArray[np.uint8]]:
        return map(_native.read_picture, self.files)

    def __repr__(self) -> str:
        known = [name for name in ("times", "labels") if getattr(self, name) is not None]
        return f"{len(self):,} frames in {self.folder}" + (f", with {' and '.join(known)}" if known else "")


def frames(folder: Place) -> Frames:
    """Any folder of images, in the order and at the times that `ingest` gives them."""
    return _from_listing(_native.list_frames(os.path.expanduser(folder)))


def kitti(path: Place | None = None, *, drive: str | int | None = None, camera: int = 2) -> Frames:
    """One drive of KITTI's raw data, with its tracklets projected into the camera.

    Args:
        path: The set's folder, the folder that holds it, a day's folder, or a drive's.
        drive: Its number, or its folder's name. The default is the first.
        camera: 0 and 1 are grey, 2 and 3 colour. The even ones are on the left.
    """
    name = None if drive is None else str(drive)
    return _from_listing(_native.find_drive(expanded(path), name, whole("camera", camera, 0, 3)))


def street(count: int = 300, *, seed: int = 1, width: int = 640, height: int = 360) -> NDArray[np.uint8]:
    """The demo's footage: a fixed camera on a street, where a car goes by in every 60 frames.

    >>> street(10, width=64, height=36).shape
    (10, 36, 64, 3)
    """
    seed = whole("seed", seed, 0, 2**64 - 1)
    width, height = whole("width", width, 1, 4096), whole("height", height, 1, 4096)
    count = whole("count", count, 0, 2**32 // (3 * width * height))
    footage = np.empty((count, height, width, 3), np.uint8)
    for number in range(count):
        footage[number] = _native.street_frame(seed, width, height, number)
    return footage


def _from_listing(listing: _native.Listing) -> Frames:
    import pandas as pd

    folder, files, times, text = listing
    labels = json.loads(text)
    if labels is not None:
        labels = [[Label(number, label, tuple(box)) for number, label, box in frame] for frame in labels]
    if times is None:
        return Frames(folder, files, None, labels)
    has_zone = pd.Timestamp(times[0]).tz is not None
    return Frames(folder, files, pd.to_datetime(times, format="ISO8601", utc=has_zone), labels)
