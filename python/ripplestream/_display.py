"""How results show in a notebook: a table and a plot, in which users' text stays text."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ._extras import require
from ._native import percent, size

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def table(caption: str, header: Sequence[str], rows: Iterable[Sequence[object]], *, most: int = 20) -> str:
    """A table for `_repr_html_`, with every cell escaped. Rows past the `most` are only counted."""
    rows = list(rows)
    lines = [_row("th", header)] if header else []
    lines += [_row("td", row) for row in rows[:most]]
    if len(rows) > most:
        lines.append(_row("td", [f"and {len(rows) - most:,} more"]))
    style = "caption-side: top; text-align: left; font-weight: bold; white-space: nowrap"
    title = f'<caption style="{style}">{_text(caption)}</caption>' if caption else ""
    # The classes keep MathJax from taking a name between dollar signs for a formula.
    return f'<table class="tex2jax_ignore mathjax_ignore">{title}{"".join(lines)}</table>'


def _row(tag: str, cells: Sequence[object]) -> str:
    sides = ["left"] + ["right"] * (len(cells) - 1)
    pairs = zip(sides, cells, strict=True)
    inner = "".join(f'<{tag} style="text-align: {side}">{_text(cell)}</{tag}>' for side, cell in pairs)
    return f"<tr>{inner}</tr>"


def _text(cell: object) -> str:
    return html.escape(
        f"{cell:,}" if type(cell) is int else f"{cell:.4g}" if isinstance(cell, float) else str(cell)
    )


def part(count: int, whole: int) -> str:
    """A count with its share, as "12 (3.4%)"."""
    return f"{count:,} ({percent(count / whole)})" if whole else f"{count:,}"


def axes(given: Axes | None, *, height: float = 3) -> Axes:
    """The axes that a `plot` method was given, or those of a new figure."""
    if given is not None:
        return given
    new: Axes = require("matplotlib.pyplot", "plot").subplots(figsize=(9, height), layout="constrained")[1]
    new.spines[["top", "right"]].set_visible(False)
    return new


def byte_bars(given: Axes | None, names: Sequence[str]) -> Axes:
    """Axes for a bar of bytes beside each name, from the top down, with room for a label at its end."""
    ax = axes(given, height=1 + 0.3 * max(len(names), 2))
    short = [name if len(name) <= 40 else f"…{name[-39:]}" for name in names]
    ax.set_yticks(range(len(names)), [label(name) for name in short])
    ax.set(ylim=(max(len(names), 1) - 0.4, -0.6), xmargin=0.18)
    ax.xaxis.set_major_formatter(lambda count, _: size(count))
    return ax


def finish(ax: Axes, title: str) -> Axes:
    """Puts the title and the legend above the plot, where they hide none of it."""
    ax.set_title(title, loc="left", fontsize="medium")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)
    return ax


def label(text: object) -> str:
    """Users' text for a plot, where dollar signs would start a formula."""
    return str(text).replace("$", r"\$")
