"""Rewriting a series in memory."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _display, _native
from ._errors import UsageError
from ._extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ._options import Bounds

Transform = Literal["haar", "db2", "db4", "dct"]


@dataclass(frozen=True, eq=False, repr=False)
class DeduplicatedSeries:
    """A series in which near-duplicate streamlets have become exact duplicates."""

    values: Any
    """The rewritten array or table, of the kind, the shape and the types of the input."""
    links: NDArray[np.int64]
    """For each streamlet, the index of the one that it copies, or its own if it was kept."""
    worst_error: float
    """The most that any value moved."""
    _columns: dict[str, _Column]
    _window: int
    _times: NDArray[Any] | None = None

    @property
    def linked(self) -> int:
        """The number of streamlets that are copies."""
        return int(np.count_nonzero(np.arange(len(self.links)) != self.links.T))

    def __repr__(self) -> str:
        return f"{self.linked:,} of {self.links.size:,} streamlets linked, worst error {self.worst_error:.4g}"

    def _repr_html_(self) -> str:
        rows = [
            (name, len(it.links), _display.part(int(it.is_linked.sum()), len(it.links)), it.worst_error)
            for name, it in self._columns.items()
        ]
        return _display.table(repr(self), ("Column", "Streamlets", "Linked", "Worst error"), rows)

    def plot(self, column: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
        """Draws a column, by default the one that moved most, and the copies that replace parts of it.

        >>> dedup_series([10, 20, 50, 50, 11, 19], error=1, window=2).plot().get_title(loc="left")
        '1 of 3 streamlets linked, worst error 1'
        """
        most = max(self._columns, key=lambda name: self._columns[name].worst_error, default="")
        name = most if column is None else str(column)
        if name not in self._columns:
            raise UsageError(f"there is no column {name!r} of numbers; there are: {', '.join(self._columns)}")
        own, ax = self._columns[name], _display.axes(ax)
        rows = np.arange(len(own.original))
        times = rows if self._times is None else self._times
        copies = np.where(
            own.is_linked[rows // self._window], own.original[own.sources(self._window)], np.nan
        )
        ax.plot(times, own.original, color="0.65", linewidth=1, label="original")
        # A line cannot show a copy that is one value long.
        marker = "." if self._window == 1 else ""
        ax.plot(times, copies, color="C0", linewidth=1, marker=marker, label="copies")
        ax.set(xlabel="row" if self._times is None else "", ylabel=_display.label(name))
        if self._times is not None:
            dates = require("matplotlib.dates", "plot")
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
        linked = f"{own.is_linked.sum():,} of {len(own.links):,} streamlets linked"
        return _display.finish(ax, f"{linked}, worst error {own.worst_error:.4g}")


@dataclass(frozen=True)
class _Column:
    original: NDArray[Any]
    links: NDArray[np.int64]
    worst_error: float

    @property
    def is_linked(self) -> NDArray[np.bool_]:
        return np.not_equal(self.links, np.arange(len(self.links)))

    def sources(self, window: int) -> NDArray[np.int64]:
        """For each row, the one that its value is now from."""
        starts = self.links[:, np.newaxis] * window
        return np.ravel(starts + np.arange(window))[: len(self.original)]


def dedup_series(
    values: Any,
    error: Bounds = 0,
    window: int = 32,
    *,
    transform: Transform = "haar",
    coefficients: int = 4,
    pointwise: bool = False,
    check_values: bool = True,
    series_memory: int | None = None,
) -> DeduplicatedSeries:
    """Replaces each streamlet that is near an earlier one with a bit-exact copy of it.

    >>> result = dedup_series([10, 20, 50, 50, 11, 19], error=1, window=2)
    >>> result.values, result.links
    (array([10, 20, 50, 50, 10, 20]), array([0, 1, 0]))

    Args:
        values: An array with time along the first axis, or a table or a column of pandas, Polars or Arrow.
            Each column of numbers or booleans is a series of its own, and gets a column of `links`. The
            input is not changed.
        error: How far any value may move: a number, or a share of the value such as "2%". A table with
            several numeric columns takes a map of those by column, in which "*" means all others.
        window: The number of values in a streamlet. A shorter last one is always kept.
        transform: The transform whose first `coefficients` are a streamlet's signature.
        pointwise: Holds only each value to its bound, which allows more links. Totals may then drift, a
            zero may become something else, and a meter may fall.
        check_values: False is the paper's rule. Near signatures are then enough, and single values may
            move by more than `error`, so look at the result's `worst_error`.
        series_memory: The dictionary's memory cap, in bytes.
    """
    options = {
        "error": error,
        "window": window,
        "transform": transform,
        "coefficients": coefficients,
        "pointwise": pointwise,
        "check_values": check_values,
        "series_memory": series_memory,
    }
    if any(hasattr(values, mark) for mark in ("iloc", "lazy", "__arrow_c_stream__", "__arrow_c_array__")):
        return _dedup_table(values, options)
    array = np.asarray(values)
    if array.ndim == 0:
        raise UsageError(f"values must be an array or a table, not {type(values).__name__}")
    if np.ma.is_masked(values):
        raise UsageError("values has masked entries; fill them first, as with values.filled(np.nan)")
    if isinstance(error, Mapping):
        raise UsageError("an array takes one bound; for one by column, make it a data frame")
    width = math.prod(array.shape[1:])
    rewritten, links, columns = _dedup(array.reshape(len(array), width).T, options)
    result = np.empty_like(array)
    result[...] = rewritten.T.reshape(array.shape)
    named = dict(zip(["value"] if array.ndim == 1 else map(str, range(width)), columns, strict=True))
    return DeduplicatedSeries(
        result, links.T.reshape(links.shape[1], *array.shape[1:]), _worst(named), named, window
    )


def _dedup(
    series: NDArray[Any], options: dict[str, Any]
) -> tuple[NDArray[Any], NDArray[np.int64], list[_Column]]:
    """The argument and the results have a row for each series."""
    # Booleans are never near each other.
    is_boolean, dtype = series.dtype == bool, series.dtype
    own = np.array(
        series, np.uint8 if is_boolean else dtype if dtype.isnative else dtype.newbyteorder(), order="C"
    )
    rewritten, links, errors = _native.dedup_series(own, options | ({"error": 0} if is_boolean else {}))
    return rewritten, links, list(map(_Column, own, links, errors))


def _dedup_table(data: Any, options: dict[str, Any]) -> DeduplicatedSeries:
    from ._tables.rewriting import Rewriting  # pandas takes a while to import.

    table, columns = Rewriting(data), {}
    for name, values, bound in table.numbers(options["error"]):
        columns[name] = _dedup(values[np.newaxis], options | {"error": bound})[2][0]
        if columns[name].is_linked.any():
            sources = columns[name].sources(options["window"])
            # A missing value and NaN look the same here, so each stays as it is.
            table.rearrange(name, np.where(np.isnan(values), np.arange(len(values)), sources))
    links = np.stack([column.links for column in columns.values()], axis=1)
    links = links[:, 0] if table.is_single else links
    return DeduplicatedSeries(table.data, links, _worst(columns), columns, options["window"], table.times())


def _worst(columns: dict[str, _Column]) -> float:
    return max((column.worst_error for column in columns.values()), default=0.0)
