"""What a store or a write holds, costs and has lost."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypedDict

from . import _display
from ._native import saved, size, worst_errors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADER = ("Stream", "Items", "Linked", "Bytes in", "Bytes stored", "Saved", "Worst error", "Originals")
_MOST_BARS = 12


class Total(TypedDict):
    """How far a column's total has moved."""

    moved: float
    """The sum of what is read, less that of what was written."""
    magnitude: float
    """The sum of the magnitudes that were written, in the blocks where any value moved."""
    shared: bool
    """Whether some of those blocks have other streams too. Their figures are then divided by the rows."""


@dataclass(frozen=True)
class _Figures:
    items: int
    """Rows or frames."""
    decided: int
    """Streamlets or frames that could have become links."""
    linked: int
    """Those that did."""
    bytes_in: int
    """The size of the input files, or of the data in memory."""
    bytes_stored: int
    """The size in the store."""
    bytes_exact: int
    """How much of that is the exact layer."""
    worst_error: dict[str, float]
    """The worst error of each column, or each measure of a frame, that has any."""
    totals: dict[str, Total]
    """How far the total of each such column has moved, where that is known."""
    recoverable: bool
    """Whether the originals can be read back from the store."""

    def _saved(self) -> str:
        is_smaller = self.bytes_stored < self.bytes_in
        return saved(self.bytes_in, self.bytes_stored) if is_smaller else "none"

    def _cells(self, name: str) -> tuple[object, ...]:
        return (
            name,
            self.items,
            _display.part(self.linked, self.decided),
            size(self.bytes_in),
            size(self.bytes_stored),
            self._saved(),
            worst_errors(self.worst_error, self.recoverable),
            "kept" if self.recoverable else "gone",
        )

    def _plot(self, streams: Sequence[tuple[str, _Figures]], ax: Axes | None) -> Axes:
        largest = sorted(streams, key=lambda pair: -pair[1].bytes_in)[:_MOST_BARS]
        ax = _display.byte_bars(ax, [name for name, _ in largest])
        places = range(len(largest))
        if largest:
            whole = ax.barh(places, [max(it.bytes_in, it.bytes_stored) for _, it in largest], alpha=0)
            ax.barh(places, [it.bytes_in for _, it in largest], color="0.8", label="in")
            ax.barh(places, [it.bytes_stored for _, it in largest], height=0.5, color="C0", label="stored")
            ax.bar_label(whole, [f"{it._saved()} saved" for _, it in largest], padding=4)
        title = f"{size(self.bytes_in)} in, {size(self.bytes_stored)} stored"
        some = (
            f"; the {len(largest)} largest of {len(streams):,} streams" if len(streams) > len(largest) else ""
        )
        return _display.finish(ax, title + some)


@dataclass(frozen=True)
class StreamStats(_Figures):
    """One stream's figures. Its `bytes_stored` leaves out the commit files."""

    name: str
    writer: str
    kind: str
    pruned: int
    """The number of items that it has had and that have been pruned."""
    deleted: int
    """The number that were deleted. Its `items` leaves those out too."""
    first_time: str | None
    """The least time of a series in ISO 8601, rounded down to the second."""
    last_time: str | None
    """The greatest."""
    units: dict[str, str]
    """The unit of each column that has one."""
    tags: dict[str, str]

    def _repr_html_(self) -> str:
        return _display.table("", _HEADER, [self._cells(self.name)])

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draws the bytes in and the bytes stored."""
        return self._plot([(self.name, self)], ax)


@dataclass(frozen=True, repr=False)
class Stats(_Figures):
    """The figures of a store, or of one write to it. It shows as a short summary."""

    streams: list[StreamStats]
    skipped: int
    """The rows that a write left out: as repeats, as deleted, or in favour of the stored ones."""
    conflicts: int
    """Those that had the time of a stored row, and other values."""
    corrected: int
    """The stored rows that it changed."""
    notices: list[str]
    """What a write warned of, such as inputs that it skipped."""
    _summary: str = field(compare=False)

    def __repr__(self) -> str:
        return self._summary

    def _repr_html_(self) -> str:
        named = self._named()
        # Only the whole counts the commit files, so it is the one row of a lone stream.
        rows = [it._cells(name) for name, it in named] if len(named) > 1 else []
        whole = self._cells(named[0][0] if len(named) == 1 else "All")
        pruned = sum(it.pruned for it in self.streams)
        caption = self._summary.splitlines()[0] + (f", and {pruned:,} pruned" if pruned else "")
        moved = [line.strip() for line in self._summary.splitlines() if line.startswith("  totals moved")]
        return _display.table("; ".join([caption, *moved]), _HEADER, [whole, *rows], most=11)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draws the bytes in and the bytes stored of the largest streams.

        >>> with rs.Store(folder) as store:
        ...     ax = store.write_series("boiler", [60, 61, 59, 75] * 1000).plot()
        """
        named = self._named()
        return self._plot([(named[0][0], self)] if len(named) == 1 else named, ax)

    def _named(self) -> list[tuple[str, StreamStats]]:
        is_shared = len({it.name for it in self.streams}) < len(self.streams)
        return [(f"{it.writer}/{it.name}" if is_shared else it.name, it) for it in self.streams]

    @classmethod
    def _from_json(cls, text: str) -> Stats:
        reply = json.loads(text)
        reply["figures"].pop("advice", None)  # the summary ends with it
        streams = [StreamStats(**stream) for stream in reply["figures"].pop("streams")]
        return cls(**reply["figures"], streams=streams, notices=reply["notices"], _summary=reply["summary"])


@dataclass(frozen=True)
class Transferred:
    """What a push or a pull moved."""

    commits: int
    files: int
    bytes: int
    exact_bytes: int
    """How many of those bytes are of the exact layer."""
    exact_files_absent: int
    """The files of the exact layer that were asked for, and that neither side has."""
    repaired: int
    """The damaged or missing files that were restored."""
    lost: int
    """Those that neither side has sound. The rest went on without them."""

    def _repr_html_(self) -> str:
        header = ("Commits", "Files", "Bytes", "Of the exact layer", "Exact files absent", "Files repaired")
        sizes = map(size, (self.bytes, self.exact_bytes))
        row = (self.commits, self.files, *sizes, self.exact_files_absent, self.repaired)
        return _display.table("Transferred", header, [row])

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draws the bytes of the view and of the exact layer."""
        sizes = {"view": self.bytes - self.exact_bytes, "exact layer": self.exact_bytes}
        return _plot_sizes(sizes, f"{size(self.bytes)} transferred", ax)


@dataclass(frozen=True)
class Pruned:
    """What a prune did."""

    commits: int
    bytes_freed: int
    bytes: int
    """The size of the store now."""
    held_back: list[str]
    """Why more could not go, though a limit asked for it."""

    def _repr_html_(self) -> str:
        row = (
            self.commits,
            *map(size, (self.bytes_freed, self.bytes)),
            "; ".join(self.held_back) or "no",
        )
        return _display.table("Pruned", ("Commits", "Freed", "Left", "Held back"), [row])

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draws the bytes that were freed and those that are left."""
        return _plot_sizes(
            {"freed": self.bytes_freed, "left": self.bytes}, f"{size(self.bytes_freed)} pruned", ax
        )


def _plot_sizes(sizes: dict[str, int], title: str, ax: Axes | None) -> Axes:
    ax = _display.byte_bars(ax, list(sizes))
    bars = ax.barh(range(len(sizes)), list(sizes.values()), color="C0")
    ax.bar_label(bars, list(map(size, sizes.values())), padding=4)
    return _display.finish(ax, title)
