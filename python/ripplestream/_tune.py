"""Trying settings on a sample of some data, to choose one."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Sized
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._answers import is_same, settled
from ._errors import Error, UsageError, warn
from ._items import count, encoded
from ._options import Bound, Bounds, IngestOptions
from ._plugin import Checked, Plugin, checked
from ._replication import unpacked
from ._store import Store
from ._store_series import _names, _rows_and_bounds
from ._tuning import Tuning
from ._video import Detections, annotations_of, origin_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack


class TuneOptions(IngestOptions, total=False):
    """How the data is read and stored in every trial."""

    error: Bounds
    stream: str
    include: str | Iterable[str]


def tune(
    data: Any,
    *,
    size: float | str | None = None,
    preserve: Callable[[Any], Any] | None = None,
    columns: Iterable[Hashable] | None = None,
    bounds: Iterable[Bound] | None = None,
    windows: Iterable[int] | None = None,
    sample: int | None = None,
    detections: Detections | None = None,
    embeddings: Iterable[ArrayLike] | None = None,
    times: Iterable[Any] | None = None,
    plugin: Plugin[Any] | None = None,
    **options: Unpack[TuneOptions],
) -> Tuning:
    """Tries settings on a sample of the data, and shows what each saves and changes. Nothing is kept.

    >>> level = np.sin(np.arange(5000) / 40) + np.random.default_rng(1).normal(0, 0.01, 5000)
    >>> tuning = tune(level, preserve=lambda values: round(values.mean(), 2))
    >>> tuning.recommended.saved > 0.9
    True
    >>> with Store(folder) as store:
    ...     stats = store.write_series("level", level, **tuning.recommended.settings)

    Args:
        data: What `write_series`, `write_video` or `ingest` takes: an array, a table, frames or paths. With
            a plugin, its items or the paths of its files.
        size: Recommends the tightest setting with which all of the data fits: bytes, "20MB" or "5%".
        preserve: Recommends the smallest setting before the first that changes this function's answer. It
            is given the sample as it reads back: rows as the kind that `data` is, and frames as an iterator
            of arrays. For tables in a folder or a list, or with `key`, it is given a dict by stream.
        columns: The columns whose bounds are swept. By default all measurements that `error` does not name.
        bounds: The bounds to try or, for frames, the block limits or `semantic`'s thresholds. By default
            they suit the data, and are refined toward the goal.
        windows: The windows to try with each bound. By default 8, 32 and 128.
        sample: The most rows or frames to try them on. By default two million values, or 720 frames.
        detections, embeddings, times: As for `dedup_frames`, or `times` as for `write_items`.
        plugin: Sweeps this plugin's `tolerance`. `bounds` are then tolerances, and `preserve` gets a list.
        **options: The settings that all trials share, such as missing=-200 or preset="semantic". They are
            part of each trial's `settings`.
    """
    if preserve is not None and not callable(preserve):
        raise UsageError(f"preserve is a function of the data whose answer must not change, not {preserve!r}")
    shared: dict[str, Any] = {name: it for name, it in options.items() if it is not None}
    shared = {name: list(it) if isinstance(it, Iterator) else it for name, it in shared.items()}
    size = int(size) if isinstance(size, float) and size.is_integer() else size
    keywords: dict[str, Any] = {"size": size, "sample": sample, **shared}
    keywords |= {"columns": _names(columns), "bounds": bounds, "windows": windows}
    known = None if plugin else annotations_of(detections, embeddings, times)
    paths = [] if plugin and not isinstance(data, str | os.PathLike) else _paths(data)
    by_name = False
    if plugin and not paths:
        own = Checked(plugin)
        run = partial(_native.tune_items, encoded(own, data, times, None), count(data), own)
    elif known is not None or _is_frames(data):
        origin = origin_of(data)
        counted = (origin, len(data)) if isinstance(data, Sized) and not paths else origin
        run = partial(_native.tune_frames, counted, known)
    elif paths:
        by_name = "key" in shared or not ("stream" in shared or _is_one_file(data))
        run = partial(_native.tune_files, [os.path.expanduser(path) for path in paths], checked(plugin))
    else:
        rows, keywords["error"] = _rows_and_bounds(data, shared.get("error", 0), None)
        run = partial(_native.tune_rows, rows)

    failures: list[str] = []
    contents = partial(_contents, plugin=plugin, by_name=by_name)
    text, notices = run(None if preserve is None else _judge(preserve, contents, failures), keywords)
    warn(notices + failures[:1])
    tuning = Tuning._from_json(text, shared)
    if tuning.trials[0].same_answer is False and not tuning.trials[0].errors and not plugin:
        raise UsageError("preserve gave two answers for the same data; return numbers, text, lists or arrays")
    return tuning


def _is_one_file(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) and Path(data).expanduser().is_file()


def _paths(data: Any) -> Sequence[str | os.PathLike[str]]:
    if isinstance(data, str | os.PathLike):
        return [data]
    return data if isinstance(data, Sequence) and data and isinstance(data[0], str | os.PathLike) else []


def _is_frames(data: Any) -> bool:
    """Rows never come from a plain iterator. Of anything else, the first item tells."""
    if hasattr(data, "__arrow_c_stream__") or not isinstance(data, Iterable) or getattr(data, "ndim", 4) != 4:
        return False
    if isinstance(data, Iterator):
        return True
    first = np.asarray(next(iter(data), None))
    return first.ndim == 3 and first.dtype == np.uint8


def _judge(
    preserve: Callable[[Any], Any], contents: Callable[..., Any], failures: list[str]
) -> Callable[[Path], bool]:
    """Keeps the answer from the first store, which has the originals, and compares the others' with it.

    A function that looks for an event may find none once the values have moved, and return None or fail.
    """
    answers: list[Any] = []

    def judge(path: Path) -> bool:
        with Store(path, "r") as store:
            sample = contents(store, exact=not answers)
            try:
                answer = settled(preserve(sample))
            except Exception as error:
                if not answers or isinstance(error, Error | OSError | MemoryError):
                    raise
                failures.append(f"preserve raised {error!r} in a trial, which counts as a changed answer")
                return False
        if answer is None and not answers:
            raise UsageError("preserve returned None; return the answer that must not change")
        answers.extend([] if answers else [answer])
        return is_same(answers[0], answer)

    return judge


def _contents(store: Store, *, exact: bool, plugin: Plugin[Any] | None, by_name: bool) -> Any:
    holds = plugin.kind if plugin else None
    streams = {
        name: unpacked(_native.read_stream(store._store, name, holds, exact), None, plugin)
        for name in store.streams()
    }
    first = next(iter(streams.values()))
    if isinstance(first, _native.FrameReader):
        return (frame for frames in streams.values() for _, frame in frames)
    return streams if by_name else first
