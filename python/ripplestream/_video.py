"""Frames as arrays, with whatever the caller already knows about them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import zip_longest
from operator import length_hint
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _display, _native
from ._errors import DataError, UsageError, warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from typing_extensions import Unpack

    from .cluster import Policies
    from .placement import Plan

Preset = Literal["guarded", "semantic", "places"]
Mask = tuple[int, int, int, int]
"""X, Y, width and height, in pixels from the upright frame's top left corner."""

Footage = str | os.PathLike[str] | Iterable[ArrayLike]
"""A video file, a folder of frames, or HxWx3 uint8 RGB arrays."""

Detections = Iterable[Iterable[str | Mapping[str, Any]]]
"""For each frame, its objects: labels, or maps such as {"label": "car", "score": 0.9, "box": [0, 0, 1, 1]}.

A box is left, top, right and bottom, as shares of the frame. The score and the box may be left out.
"""


class FrameOptions(TypedDict, total=False):
    """When one frame may stand in for another. Each is the command's flag of the same name."""

    block_limit: int
    threshold: float
    mask: Mask | Iterable[Mask]
    max_age: float
    detector: str | os.PathLike[str]
    embedder: str | os.PathLike[str]
    annotations: str | os.PathLike[str]
    embedding_model: str
    score: float
    score_margin: float
    classes: str | Iterable[str]
    match_counts: bool
    box_overlap: float
    always_keep: str | Iterable[str]
    fps: float
    skip_bad: bool
    video_memory: int


class ClusterOptions(FrameOptions, total=False):
    """Which other devices measure the frames."""

    cluster: str
    policy: Policies
    plan: Plan | str | os.PathLike[str]
    trust_workers: bool


@dataclass(frozen=True, eq=False, repr=False)
class DeduplicatedFrames:
    """Which frames of a recording can stand in for which."""

    links: NDArray[np.int64]
    """For each frame, the index of the one that stands in for it, or its own if it was kept."""
    changes: NDArray[np.float32]
    """For each frame, the most that this moves the mean of any 8x8 block, out of 255."""

    @property
    def kept(self) -> NDArray[np.intp]:
        """The indexes of the representatives."""
        return np.flatnonzero(self.links == np.arange(len(self.links)))

    @property
    def linked(self) -> int:
        """The number of frames that are replaced."""
        return len(self.links) - len(self.kept)

    def __repr__(self) -> str:
        worst = self.changes.max(initial=0)
        return f"{self.linked:,} of {len(self.links):,} frames linked, worst block change {worst:.4g}"

    def _repr_html_(self) -> str:
        frames, worst = len(self.links), float(self.changes.max(initial=0))
        row = (frames, len(self.kept), _display.part(self.linked, frames), worst)
        return _display.table(repr(self), ("Frames", "Kept", "Linked", "Worst block change, of 255"), [row])

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draws how much each frame changes, and marks those that are kept.

        >>> ax = dedup_frames([np.full((48, 64, 3), level, np.uint8) for level in (100, 110, 200)]).plot()
        """
        ax, edges = _display.axes(ax), np.arange(len(self.links) + 1) - 0.5
        ax.fill_between(
            edges, np.append(self.changes, 0), step="post", color="C0", linewidth=0, label="linked"
        )
        ax.plot(
            self.kept, np.zeros(len(self.kept)), "|", color="C1", markersize=10, clip_on=False, label="kept"
        )
        ax.set(xlabel="frame", ylabel="block change, of 255", ylim=(0, 1.05 * self.changes.max(initial=1)))
        ax.locator_params(axis="x", integer=True)
        return _display.finish(ax, repr(self))


def dedup_frames(
    frames: Footage,
    preset: Preset = "guarded",
    *,
    detections: Detections | None = None,
    embeddings: Iterable[ArrayLike] | None = None,
    times: Iterable[float] | None = None,
    **options: Unpack[ClusterOptions],
) -> DeduplicatedFrames:
    """Finds the frames that an earlier one can stand in for. Nothing is stored.

    >>> frames = [np.full((48, 64, 3), level, np.uint8) for level in (100, 110, 200, 100)]
    >>> dedup_frames(frames).links
    array([0, 0, 2, 0])

    Args:
        frames: A video file, a folder of frames, or HxWx3 uint8 RGB arrays. OpenCV's are BGR: pass
            `frame[..., ::-1]`. An iterator is read a few frames ahead, and never held whole.
        preset: "guarded" keeps whatever stands out from the noise, and needs no model. "semantic" compares
            objects and GIST.
        detections: Each frame's objects, in place of the model's: labels, or maps with a "label", a "score"
            and a "box" of left, top, right and bottom as shares of the frame.
        embeddings: A vector for each frame, in place of GIST and the model. `threshold` is then the
            distance between two of them at unit length.
        times: Each frame's time in seconds, from any origin, in place of `fps`. Video files have their own.
        **options: The command's other flags, such as block_limit=12 or always_keep="person".
    """
    known = annotations_of(detections, embeddings, times)
    links, changes, notices = _native.dedup_frames(origin_of(frames), known, {"preset": preset, **options})
    warn(notices)
    return DeduplicatedFrames(links, changes)


def origin_of(frames: Footage) -> str | Iterator[NDArray[np.uint8]]:
    if isinstance(frames, str | os.PathLike):
        return os.path.expanduser(frames)
    if not isinstance(frames, Iterable):
        raise UsageError(f"frames must be a path or an iterable of arrays, not {type(frames).__name__}")
    return _Arrays(frames)


class _Arrays(Iterator[NDArray[np.uint8]]):
    """Checks each frame, and tells the progress bar how many there are."""

    def __init__(self, frames: Iterable[ArrayLike]) -> None:
        self.count, self.frames = length_hint(frames), enumerate(frames)

    def __length_hint__(self) -> int:
        return self.count

    def __next__(self) -> NDArray[np.uint8]:
        number, frame = next(self.frames)
        return pixels(frame, f"frame {number}")


def pixels(frame: ArrayLike, name: str) -> NDArray[np.uint8]:
    # Other modes of a Pillow image can have three channels too.
    if getattr(frame, "mode", "RGB") != "RGB":
        raise DataError(f'{name} is not an RGB image; pass image.convert("RGB")')
    array = np.asarray(frame)
    if array.dtype != np.uint8 or array.shape[2:] != (3,):
        raise DataError(f"{name} must be HxWx3 uint8 RGB, not {array.dtype} of shape {array.shape}")
    return np.ascontiguousarray(array)


def annotations_of(
    detections: Detections | None, embeddings: Iterable[ArrayLike] | None, times: Iterable[float] | None
) -> Iterator[_native.Annotation] | None:
    columns = {"detections": detections, "embeddings": embeddings, "times": times}
    given = {name: column for name, column in columns.items() if column is not None}
    if not given:
        return None
    rows = enumerate(zip_longest(*given.values()))
    return (_annotation(dict(zip(given, row, strict=True)), number) for number, row in rows)


def _annotation(row: dict[str, Any], number: int) -> _native.Annotation:
    converted: dict[str, Any] = {}
    for name, value in row.items():
        if value is None:
            raise DataError(f"frame {number}: {name} has nothing for it")
        try:
            converted[name] = _CONVERTERS[name](value)
        except (TypeError, ValueError) as error:
            raise DataError(f"frame {number}, {name}: {error}") from None
    return converted.get("detections"), converted.get("embeddings"), converted.get("times")


def _objects(objects: Iterable[str | Mapping[str, Any]]) -> list[_native.Object]:
    if isinstance(objects, str | Mapping):
        raise TypeError(f"give a list of objects for each frame, not {objects!r}")
    return [_object({"label": item} if isinstance(item, str) else item) for item in objects]


def _object(item: Mapping[str, Any]) -> _native.Object:
    if not isinstance(item, Mapping) or not {"label"} <= item.keys() <= {"label", "score", "box"}:
        raise TypeError(f'an object is a label, or a map with "label", "score" and "box", not {item!r}')
    box: Sequence[float] | None = item.get("box")
    if box is not None and len(box) != 4:
        raise ValueError(f"a box is left, top, right and bottom, not {box!r}")
    return str(item["label"]), float(item.get("score", 1)), None if box is None else list(map(float, box))


def _embedding(values: ArrayLike) -> NDArray[np.float32]:
    vector = np.asarray(values, np.float32).squeeze()
    if vector.ndim != 1:
        raise ValueError(f"give a vector for each frame, not an array of shape {np.shape(values)}")
    return vector


def _seconds(time: float) -> float:
    # NumPy would turn these into a number of whatever their unit is.
    if isinstance(time, np.datetime64 | np.timedelta64):
        raise TypeError(f"give a number of seconds, not {time!r}")
    return float(time)


_CONVERTERS: dict[str, Any] = {"detections": _objects, "embeddings": _embedding, "times": _seconds}

# A model loads this interpreter's ONNX Runtime itself, and only when it is needed.
if (_runtime := find_spec("onnxruntime")) and _runtime.origin:
    _native.use_runtime(os.path.dirname(_runtime.origin))
