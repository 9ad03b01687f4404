#!/usr/bin/env python3
"""Draws docs/overview.png, the README's picture, from generated data."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

import ripplestream as rs

KEPT, LINKED = "#1565c0", "#f29a38"
BOUND, WINDOW, DAY = 0.1, 32, 1440


def draw_series(ax: Axes, store: rs.Store) -> None:
    pressure = rs.datasets.pumps(1, days=30)["pressure"]
    stats = store.write_series("pump", pressure, BOUND)
    result = rs.dedup_series(pressure.to_numpy(), BOUND, window=WINDOW)
    is_kept = np.repeat(result.links == np.arange(len(result.links)), WINDOW)[: 4 * DAY]
    days, values = np.arange(4 * DAY) / DAY, result.values[: 4 * DAY]
    ax.plot(days, np.where(is_kept, values, np.nan), color=KEPT, linewidth=1, label="stored")
    ax.plot(
        days, np.where(is_kept, np.nan, values), color=LINKED, linewidth=1, label="a link to what is stored"
    )
    ax.set(xlim=(0, 4), xticks=np.arange(4) + 0.5, xticklabels=[f"day {day}" for day in range(1, 5)])
    ax.tick_params(axis="x", length=0)
    ax.spines[["top", "right"]].set_visible(False)
    sizes = f"{stats.bytes_in / 1e3:.0f} kB in {stats.bytes_stored / 1e3:.1f} kB"
    ax.set_title(f"30 days of a pump: {sizes}, each value within {BOUND}", loc="left")
    ax.figure.legend(loc="outside lower right", ncols=2, frameon=False)


def draw_footage(figure: SubFigure) -> None:
    frames = rs.datasets.street(120, width=320, height=180)
    result = rs.dedup_frames(frames)
    shown = np.linspace(0, len(frames) - 1, 7).astype(int)
    for ax, number in zip(figure.subplots(1, len(shown)), shown, strict=True):
        link = result.links[number]
        ax.imshow(frames[number])
        ax.set(
            xticks=[], yticks=[], xlabel=f"frame {number}" if link == number else f"frame {number} → {link}"
        )
        plt.setp(ax.spines.values(), color=KEPT if link == number else LINKED, linewidth=3)
    title = f"A street camera: {len(result.kept)} of {len(frames)} frames stored"
    figure.suptitle(f"{title}, and no 8x8 block changed by more than 24 of 255", x=0.031, ha="left")


if __name__ == "__main__":
    whole = plt.figure(figsize=(10, 3.4), layout="constrained")
    above, below = whole.subfigures(2, height_ratios=(5, 3))
    with tempfile.TemporaryDirectory() as folder, rs.Store(Path(folder) / "store") as store:
        draw_series(above.subplots(), store)
    draw_footage(below)
    whole.savefig(Path(__file__).parents[1] / "docs" / "overview.png", dpi=130)
