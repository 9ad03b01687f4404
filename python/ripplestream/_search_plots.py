"""Pictures of what a search has found."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from . import _display, _native
from ._errors import UsageError
from ._extras import require

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_PANELS = 20


def plot(store: _native.Store, found: pd.DataFrame) -> Figure:
    columns = set(getattr(found, "columns", []))
    if {"stream", "start", "stop"} <= columns:
        return _events(found)
    if not {"stream", "offset", "time", "distance"} <= columns:
        raise UsageError("give the table that `similar`, `unusual` or `find` returned")
    if "column" in found.attrs:
        return _stretches(store, found.head(MOST_PANELS), found.attrs["column"], found.attrs["rows"])
    return _frames(store, found.head(MOST_PANELS))


def _panels(count: int, across: int, height: float) -> tuple[Figure, list[Any]]:
    across = max(1, min(count, across))
    down = max(1, math.ceil(count / across))
    figure, grid = require("matplotlib.pyplot", "plot").subplots(
        down, across, figsize=(9, height * down), layout="constrained", squeeze=False
    )
    for spare in grid.flat[count:]:
        spare.set_axis_off()
    return figure, list(grid.flat[:count])


def _title(ax: Any, match: Any, when: object) -> None:
    text = f"{_display.label(match.stream)}, {when}\ndistance {match.distance:.4g}"
    ax.set_title(text, loc="left", fontsize="small")


def _stretches(store: _native.Store, found: pd.DataFrame, column: str, rows: int) -> Figure:
    """Each stretch, with as many rows again on either side of it."""
    figure, panels = _panels(len(found), across=2, height=2)
    for ax, match, is_timed in zip(panels, found.itertuples(), found["time"].notna(), strict=True):
        stream, offset = str(match.stream), int(str(match.offset))
        before = _native.values_at(store, stream, column, max(0, offset - rows), min(offset, rows) + 1)
        after = _native.values_at(store, stream, column, offset, 2 * rows)
        ax.plot(range(1 - len(before), 1), before, color="0.75", linewidth=1)
        ax.plot(after, color="0.75", linewidth=1)
        ax.plot(after[:rows], color="C0")
        ax.spines[["top", "right"]].set_visible(False)
        _title(ax, match, match.time if is_timed else f"row {offset:,}")
    figure.supxlabel("rows from the start of the stretch", fontsize="small")
    figure.supylabel(_display.label(column), fontsize="small")
    return figure


def _frames(store: _native.Store, found: pd.DataFrame) -> Figure:
    figure, panels = _panels(len(found), across=3, height=2.3)
    for ax, match, seconds in zip(panels, found.itertuples(), found["time"], strict=True):
        # A float may lie just past the frame's own nanosecond.
        earliest = seconds - 1e-6
        start = f"{earliest:.6f}" if earliest > 0 else None
        frames = _native.FrameReader(store, str(match.stream), start, None, False)
        ax.imshow(next(frame for shown, frame in frames if shown >= earliest))
        ax.set_axis_off()
        _title(ax, match, f"{seconds:.2f} s")
    return figure


def _events(found: pd.DataFrame) -> Figure:
    streams = list(found["stream"].unique())
    figure, (ax,) = _panels(1, across=1, height=1 + 0.4 * max(len(streams), 1))
    for row, stream in enumerate(streams):
        own = found[found["stream"] == stream]
        ranges = list(zip(own["start"], own["stop"] - own["start"], strict=True))
        ax.broken_barh(ranges, (row - 0.3, 0.6), color="C0")
    ax.set_yticks(range(len(streams)), [_display.label(stream) for stream in streams])
    ax.set(xlabel="seconds into the stream", ylim=(max(len(streams), 1) - 0.4, -0.6))
    ax.spines[["top", "right"]].set_visible(False)
    return figure
