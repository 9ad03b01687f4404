"""What the trials of `tune` showed, as figures, a table and a plot."""

from __future__ import annotations

import html
import json
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from . import _display, _native
from ._errors import UsageError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Deviation:
    """The errors of a column's values, or of the means of the 8x8 blocks of frames, out of 255."""

    worst: float
    """The most that any value moved."""
    mean: float
    """How far values moved on average."""
    bias: float
    """How much higher they are on average. A total is off by this much for each value."""


@dataclass(frozen=True)
class Trial:
    """What one setting saves and changes."""

    settings: dict[str, Any]
    """What was tried, and the shared options, as keywords for a write or for `ingest`."""
    bytes: int
    """The size of a store of all of the data. Unless the sample is all of it, this is an estimate."""
    bytes_by_window: dict[int, int]
    """The same for each window that was tried. The settings have the cheapest."""
    saved: float
    """The share of the input's size that is saved, up to 1."""
    linked: float
    """The share of streamlets or frames that became links."""
    errors: dict[str, Deviation]
    """The errors in the sample: of each column that has a bound, or of "block mean"."""
    same_answer: bool | None
    """Whether `preserve`, if it was given, answered as it did for the originals."""
    _swept: dict[str, Any] = field(repr=False, compare=False)

    def _limit(self, column: str) -> tuple[str, Any]:
        """The name and value of the setting that governs a column's errors."""
        if "error" in self._swept:
            return "bound", self._swept["error"].get(column, 0)
        return next(reversed(self._swept.items()), ("tolerance", None))


@dataclass(frozen=True, repr=False)
class Tuning:
    """The outcome of `tune`. It shows as a table."""

    trials: list[Trial]
    """From the tightest setting to the loosest."""
    recommended: Trial | None
    """The trial that meets the goal best. There is none without a goal, or if none meets it."""
    items: int
    """The rows, frames or items in the sample."""
    share: float | None
    """The sample's share of the data. It is not known of frames from an iterator that goes on."""
    bytes_in: int
    """The size of all of the data or, without a `share`, of the sample."""
    size: int | None
    """The size that was asked for, in bytes."""
    alternatives: list[dict[str, Any]] = field(compare=False)
    """For video, the `settings`, `bytes`, `seconds` and `mean_error` of each encoder and effort."""
    _alternatives: list[str] = field(compare=False)
    _heading: str = field(compare=False)
    _table: list[list[str]] = field(compare=False)
    _verdict: str = field(compare=False)

    def to_pandas(self) -> pd.DataFrame:
        """A row for each trial and each of its columns that has a bound."""
        import pandas as pd

        rows: list[dict[str, Any]] = []
        for number, trial in enumerate(self.trials):
            for column, errors in (trial.errors or {"": Deviation(0, 0, 0)}).items():
                limit, value = trial._limit(column)
                row: dict[str, Any] = {"trial": number}
                row |= {"bytes": trial.bytes, "saved": trial.saved, "linked": trial.linked}
                row |= {} if trial.same_answer is None else {"same_answer": trial.same_answer}
                row |= {"window": trial.settings["window"], "column": column} if limit == "bound" else {}
                rows.append(row | {limit: value} | vars(errors))
        return pd.DataFrame(rows).set_index("trial")

    def plot(self, column: object = None, *, ax: Axes | None = None) -> Axes:
        """Draws the errors of a column, by default the first, against the size stored."""
        columns = list(self.trials[-1].errors)
        name = next(iter(columns), "") if column is None else str(column)
        if name not in columns:
            raise UsageError(f"{name!r} is not a column that was tried; those are {columns}")
        ax, sizes = _display.axes(ax, height=3.5), [trial.bytes for trial in self.trials]
        errors = [trial.errors.get(name, Deviation(0, 0, 0)) for trial in self.trials]
        for measure in ("worst", "mean", "bias"):
            ax.plot(sizes, [getattr(error, measure) for error in errors], marker=".", label=measure)
        changed = [
            (trial.bytes, error.worst)
            for trial, error in zip(self.trials, errors, strict=True)
            if trial.same_answer is False
        ]
        if changed:
            ax.scatter(
                *zip(*changed, strict=True), marker="x", color="crimson", zorder=3, label="answer changed"
            )
        if best := self.recommended:
            limit, value = best._limit(name)
            ax.axvline(best.bytes, color="grey", linestyle="--", label=f"recommended: {limit} {value}")
        ax.set(xlabel=f"stored, of {_native.size(self.bytes_in)}", ylabel=_display.label(f"error in {name}"))
        ax.xaxis.set_major_formatter(lambda size, _: _native.size(size))
        ax.set_xlim(left=0)
        ax.legend(frameon=False)
        return ax

    def __repr__(self) -> str:
        widths = [max(map(len, column)) for column in zip_longest(*self._table, fillvalue="")]
        lines = ["  ".join(map(str.rjust, line, widths)).rstrip() for line in self._table]
        return "\n".join([self._heading, *lines, *self._alternatives, self._verdict])

    def _repr_html_(self) -> str:
        table = _display.table(self._heading, self._table[0], self._table[1:], most=120)
        words = "<br>".join(map(html.escape, [*self._alternatives, self._verdict]))
        return f'{table}<p class="tex2jax_ignore mathjax_ignore">{words}</p>'

    @classmethod
    def _from_json(cls, text: str, shared: dict[str, Any]) -> Tuning:
        reply = json.loads(text)
        figures = reply["figures"]
        listed, best = figures.pop("trials"), figures.pop("recommended")
        trials = [
            Trial(
                settings=shared | trial["settings"],
                bytes=trial["bytes"],
                bytes_by_window={int(window): size for window, size in trial["bytes_by_window"].items()},
                saved=1 - trial["bytes"] / max(figures["bytes_in"], 1),
                linked=trial["linked"],
                errors={column: Deviation(**errors) for column, errors in trial["errors"].items()},
                same_answer=trial["same_answer"],
                _swept=trial["settings"],
            )
            for trial in listed
        ]
        heading, verdict = (words[0].upper() + words[1:] for words in reply["words"])
        if best:
            verdict += "".join(f", {key}={it!r}" for key, it in shared.items() if key not in best["settings"])
        shown = {"_heading": heading, "_table": reply["table"], "_verdict": verdict}
        shown["_alternatives"] = reply["alternatives"]
        return cls(trials, best and trials[listed.index(best)], **figures, **shown)
