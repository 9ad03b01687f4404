"""Copies in sets of image files."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from . import _native
from ._errors import UsageError, warn
from ._replication import PathLike

if TYPE_CHECKING:
    import pandas as pd


def find_duplicates(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    threshold: float | None = None,
    export: PathLike | None = None,
    most_different: int | None = None,
    labels: PathLike | Iterable[PathLike] | None = None,
    embedder: PathLike | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """Finds the images that are resized, cropped, mirrored, recoloured or recoded copies of others.

    It returns a row for each copy: `file`, `duplicate_of` and `distance`. An original is the largest picture
    of the earliest input, so with `[train, val]` a leak is a file of `val`. Nothing is stored.

    Args:
        inputs: Trees of folders, images, or .txt files that list images.
        output: A .csv file for the rows, or an .html page that shows each group.
        threshold: Also count other pictures as duplicates, if their embeddings are within this distance.
        export: A folder that gets the set without its duplicates, with its YOLO, COCO or VOC labels.
        most_different: Export only so many images: those that differ most from each other.
        labels: COCO files to export, besides those that lie near the images.
        embedder: The description of another embedding model, or a folder with DINOv2's weights.
        force: Overwrite what exists.
    """
    import pandas as pd

    keywords = {
        "threshold": threshold,
        "export": export and os.path.expanduser(export),
        "most_different": most_different,
        "labels": labels and _paths(labels),
        "embedder": embedder and os.path.expanduser(embedder),
        "force": force,
    }
    page = None if output is None else os.path.expanduser(output)
    copies, notices = _native.find_duplicates(_paths(inputs), page, keywords)
    warn(notices)
    rows = [(str(file), str(original), distance) for file, original, distance in copies]
    return pd.DataFrame(rows, columns=["file", "duplicate_of", "distance"]).astype({"distance": float})


def _paths(given: PathLike | Iterable[PathLike]) -> list[str]:
    """A list within the list is flattened."""
    if isinstance(given, str | os.PathLike):
        return [os.path.expanduser(given)]
    if not isinstance(given, Iterable) or isinstance(given, bytes):
        raise UsageError(f"give paths, not {type(given).__name__}")
    return [path for item in given for path in _paths(item)]
