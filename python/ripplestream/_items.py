"""The methods of a store for a plugin's items, and the check that a plugin's author runs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING, Any, Generic

from . import _native
from ._errors import DataError, UsageError, warn
from ._options import Mode, Time, time_text
from ._plugin import Checked, Item, Plugin, plain
from ._stats import Stats

if TYPE_CHECKING:
    import pandas as pd

Times = Iterable[Time | float | None]
"""For each item, a date and time, or seconds since 1970."""

_ENDED: Any = object()


@dataclass(frozen=True)
class Entry(Generic[Item]):
    """An item, with the time and the metadata that stay exact when it becomes a link."""

    item: Item
    time: pd.Timestamp | None
    metadata: Any


class Items:
    _store: _native.Store

    def write_items(
        self,
        name: str,
        items: Iterable[Item],
        plugin: Plugin[Item],
        *,
        times: Times | None = None,
        metadata: Iterable[Any] | None = None,
        keep_exact: bool = False,
        tolerance: float | None = None,
        mode: Mode = "create",
        memory: int | None = None,
    ) -> Stats:
        """Stores each item that the plugin keeps, and a link for each of the rest. `Plugin` has an example.

        Args:
            times: For each item, a date and time, or seconds since 1970. They may come in any order.
            metadata: For each item, anything that JSON holds. Like the times, it is stored exactly.
            keep_exact: Also keeps the items that links replace, in the exact layer.
            tolerance: Takes the place of the plugin's own.
            mode: As for `write_series`. Appended items also link to those of earlier writes.
            memory: The dictionary's memory cap, in bytes. The default is 64 MiB.
        """
        checked = Checked(plugin)
        entries = encoded(checked, items, times, metadata)
        keywords = {"keep_exact": keep_exact, "tolerance": tolerance, "item_memory": memory}
        reply = _native.write_items(self._store, name, entries, count(items), checked, mode, keywords)
        return Stats._from_json(reply)

    def read_items(
        self,
        name: str,
        plugin: Plugin[Item],
        *,
        start: Time | float | None = None,
        stop: Time | float | None = None,
        exact: bool = False,
        offset: int | None = None,
    ) -> Iterator[Item]:
        """Yields the items of `write_items`, each link as a copy of its representative.

        Args:
            start, stop: Only the items at or after `start`, and before `stop`.
            exact: The originals. It fails where a link has changed one and the exact layer is not here.
            offset: The first item, counted from 0, as `follow` gives it. The default is the oldest.
        """
        fields = self._read_fields(name, plugin, start, stop, exact, offset)
        warn(self._store.new_shortfalls())
        return (plugin.decode(data) for data, _, _ in fields)

    def read_entries(
        self,
        name: str,
        plugin: Plugin[Item],
        *,
        start: Time | float | None = None,
        stop: Time | float | None = None,
        exact: bool = False,
        offset: int | None = None,
    ) -> Iterator[Entry[Item]]:
        """As `read_items`, with each item's time and metadata."""
        import pandas as pd

        fields = self._read_fields(name, plugin, start, stop, exact, offset)
        warn(self._store.new_shortfalls())
        return (
            Entry(plugin.decode(data), pd.Timestamp(time) if time else None, json.loads(metadata or "null"))
            for data, time, metadata in fields
        )

    def _read_fields(
        self,
        name: str,
        plugin: Plugin[Any],
        start: Time | float | None,
        stop: Time | float | None,
        exact: bool,
        offset: int | None,
    ) -> _native.ItemReader:
        keywords = {"start": time_text(start), "stop": time_text(stop), "exact": exact}
        return _native.ItemReader(self._store, name, Checked(plugin).kind, offset, keywords)


def check_plugin(plugin: Plugin[Item], items: Iterable[Item]) -> str:
    """Checks that a plugin keeps the rules which the store relies on, and returns a summary.

    Give it some hundred items as they really come, of which some are alike. A `UsageError` names the first
    rule that the plugin breaks.
    """
    checked = Checked(plugin)
    return _native.check_plugin(checked, [checked.encode(item) for item in items])


def count(items: Iterable[Any]) -> int | None:
    return len(items) if isinstance(items, Sized) else None


def encoded(
    plugin: Checked[Item], items: Iterable[Item], times: Times | None, metadata: Iterable[Any] | None
) -> Iterator[tuple[bytes, str | None, str | None]]:
    """Each item's bytes, with the text of its time and the JSON of its metadata."""
    given = {"times": times, "metadata": metadata}
    labels = {name: repeat(None) if values is None else iter(values) for name, values in given.items()}
    for item in items:
        own = {name: next(values, _ENDED) for name, values in labels.items()}
        if short := [name for name, value in own.items() if value is _ENDED]:
            raise UsageError(f"there are more items than {short[0]}")
        yield plugin.encode(item), _time(own["times"]), _metadata(own["metadata"])
    for name, values in labels.items():
        if given[name] is not None and next(values, _ENDED) is not _ENDED:
            raise UsageError(f"there are fewer items than {name}")


def _time(time: Any) -> str | None:
    text = time_text(time)
    return None if text in ("NaT", "nan") else text


def _metadata(value: Any) -> str | None:
    if value is None:
        return None
    value = plain(value, "metadata is text, numbers, and lists and dicts of those")
    try:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)
    except ValueError:
        raise DataError("metadata is JSON, which has no NaN and no infinity; give None") from None
