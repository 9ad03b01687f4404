"""The methods of a store that search it."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from . import _native, _search_plots
from ._errors import DataError, UsageError, warn
from ._options import Time, time_text
from ._replication import PathLike
from ._video import Mask, pixels

if TYPE_CHECKING:
    from datetime import timedelta

    import pandas as pd
    from matplotlib.figure import Figure
    from typing_extensions import Unpack


class SearchOptions(TypedDict, total=False):
    """How streams are searched. Each is the command's flag of the same name."""

    column: Hashable
    normalize: bool
    embedder: PathLike
    exhaustive: bool


class FindOptions(TypedDict, total=False):
    """What counts as seeing something."""

    gap: float | str | timedelta
    mask: Mask | Iterable[Mask]
    score: float
    detector: PathLike


class Search:
    _store: _native.Store

    def similar(
        self, name: str, like: ArrayLike | PathLike, k: int = 5, **options: Unpack[SearchOptions]
    ) -> pd.DataFrame:
        """Finds the stretches that are nearest to a pattern, or the frames that are nearest to an image.

        It returns `stream`, `offset`, `time` and `distance`, nearest first. For series the answer is exact: a
        stretch may start at any row, and no two overlap. A frame's time is its seconds into the stream.

        >>> with rs.Store(folder) as store:
        ...     stats = store.write_series("pump", np.array([0, 0, 5, 9, 5, 0, 0, 4, 9, 5, 0]))
        ...     store.similar("pump", [5, 9, 5], k=2)[["offset", "distance"]].values.tolist()
        [[2.0, 0.0], [7.0, 1.0]]

        Args:
            name: A stream, or a glob of streams.
            like: A pattern of numbers, an HxWx3 uint8 RGB image, or a file with either.
            **options: `column` chooses among several of numbers, and is by default the name of a pandas
                Series. `normalize=True` compares shapes, whatever their level and scale. `embedder` names
                another model for frames, and `exhaustive=True` compares with every frame of a long stream.
        """
        return self._matches(*_native.similar(self._store, name, _sought(like), {"k": k, **options}))

    def unusual(self, name: str, window: int, k: int = 5, **options: Unpack[SearchOptions]) -> pd.DataFrame:
        """Ranks the stretches or frames that are least like any other. The columns are those of `similar`.

        `distance` is that to the nearest stretch that does not overlap, in any of the streams.

        >>> with rs.Store(folder) as store:
        ...     stats = store.write_series("pump", np.array([0, 1, 0, 1, 0, 7, 7, 1, 0, 1]))
        ...     store.unusual("pump", window=2, k=1)["offset"].tolist()
        [5]

        Args:
            window: The rows of a stretch. For footage, frames that are fewer than so many apart do not
                count as others.
        """
        if not hasattr(window, "__index__") or not 1 <= operator.index(window) < 2**63:
            raise UsageError(f"the window is a number of rows or frames, and at least 1, not {window!r}")
        return self._matches(*_native.unusual(self._store, name, window, {"k": k, **options}))

    def find(
        self,
        name: str,
        what: str | Iterable[str],
        *,
        start: Time | float | None = None,
        stop: Time | float | None = None,
        **options: Unpack[FindOptions],
    ) -> pd.DataFrame:
        """Lists the times at which cameras saw "motion", or a class such as "person".

        It returns `stream`, `start` and `stop` in seconds into the stream, the number of `frames` that show
        it, and the `date` of the start if the recording has one.

        >>> frames = np.zeros((50, 48, 64, 3), np.uint8)
        >>> frames[20:22, 8:24, 8:24] = 200
        >>> with rs.Store(folder) as store:
        ...     stats = store.write_video("door", frames, fps=10)
        ...     store.find("door", "motion")[["start", "stop"]].values.tolist()
        [[2.0, 2.3]]

        Args:
            start, stop: As for `read_frames`.
            **options: The command's flags: `gap`, `mask`, `score` and `detector`.
        """
        import pandas as pd

        keywords = {"start": time_text(start), "stop": time_text(stop), **options}
        classes = what if isinstance(what, str) else ",".join(what)
        found, notices = _native.find(self._store, name, classes, keywords)
        warn([*notices, *self._store.new_shortfalls()])
        events = pd.DataFrame(json.loads(found), columns=["stream", "start", "stop", "frames", "date"])
        events["date"] = pd.Series([pd.Timestamp(date) for date in events["date"]])
        return events.astype({"start": float, "stop": float, "frames": "int64"})

    def plot(self, found: pd.DataFrame) -> Figure:
        """Draws what `similar`, `unusual` or `find` returned, or some rows of that.

        >>> with rs.Store(folder) as store:
        ...     stats = store.write_series("pump", np.sin(np.arange(200) / 5))
        ...     figure = store.plot(store.similar("pump", np.sin(np.arange(20) / 5)))
        """
        return _search_plots.plot(self._store, found)

    def _matches(self, answer: str, notices: list[str]) -> pd.DataFrame:
        import pandas as pd

        warn([*notices, *self._store.new_shortfalls()])
        found = json.loads(answer)
        matches = pd.DataFrame(found.pop("matches"), columns=["stream", "offset", "time", "distance"])
        if "column" in found:
            zones = {stream: self._zone(stream) for stream in matches["stream"].unique()}
            rows = zip(matches["stream"], matches["time"], strict=True)
            matches["time"] = pd.Series([_in_zone(pd.Timestamp(time), zones[it]) for it, time in rows])
        matches = matches.astype({"offset": "int64", "distance": float})
        matches.attrs = found
        return matches

    def _zone(self, name: str) -> Any:
        import pyarrow as pa

        zones = (
            getattr(field.type, "tz", None)
            for field in pa.table(_native.empty_series(self._store, name)).schema
        )
        return next(filter(None, zones), "UTC")


def _in_zone(time: pd.Timestamp, zone: Any) -> pd.Timestamp:
    return time.tz_convert(zone) if time.tzinfo else time


def _sought(like: ArrayLike | PathLike) -> Any:
    if isinstance(like, str | os.PathLike):
        return os.path.expanduser(like)
    if np.ndim(like) == 3 or hasattr(like, "getpixel"):
        return pixels(like, "the image")
    if np.asarray(like).dtype.kind in "mM":
        raise DataError("a pattern is numbers, and not times")
    try:
        values = np.asarray(like, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"a pattern is numbers ({error})") from None
    if values.ndim == 0 or values.size != max(values.shape):
        raise DataError(f"give a row of numbers or an HxWx3 image, not an array of shape {values.shape}")
    # A Series has a name, and a table of one column has that column's.
    name = next(iter(getattr(like, "columns", [])), None) if values.ndim > 1 else getattr(like, "name", None)
    return values.ravel(), None if name is None else str(name)
