"""Plugins written in Python."""

import base64
import copy
import io
import json
import os
import pkgutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from numbers import Real
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from ._errors import DataError, UsageError

Item = TypeVar("Item")

# These marks are stored, and no JSON text starts with either.
_BYTES = b"\0"
_ARRAY = b"\x93NUMPY"
_ADVICE = "give the plugin an encode and a decode method"


class Plugin(ABC, Generic[Item]):
    """Says when one item may stand in for another, for `Store.write_items`.

    >>> class Thermometer(Plugin[float]):
    ...     kind, radius = "temperature", 0.5
    ...
    ...     def signature(self, item):
    ...         return [item]
    ...
    ...     def accept(self, item, representative):
    ...         return abs(item - representative) <= 0.5
    >>> with rs.Store(folder) as store:
    ...     stats = store.write_items("hall", [20.0, 20.4, 20.8], Thermometer())
    ...     list(store.read_items("hall", Thermometer()))
    [20.0, 20.0, 20.8]

    Only `accept` has to be right. Signatures propose, so a poor one costs links and breaks no limit. Both
    methods see items as a reader will get them, after `encode` and `decode`, and must not change them.
    """

    kind: str
    """Names the plugin and its encoding. A stream is appended to and read under the kind that began it."""
    radius: float = float("inf")
    """How far apart the signatures of similar items can be, as a Euclidean distance."""
    tolerance: float | None = None
    """The greatest `link_error` that `accept` allows. `tune` and the option of this name set it in a copy."""

    @abstractmethod
    def signature(self, item: Item) -> ArrayLike:
        """A point that lies near the points of similar items. Its length must not vary."""

    @abstractmethod
    def accept(self, item: Item, representative: Item) -> bool:
        """Whether the representative may stand in for the item."""

    def link_error(self, item: Item, representative: Item) -> float | None:
        """How far the representative lies from the item, for a stream's worst error. By default unknown."""
        return None

    def from_json(self, value: Any) -> Item:
        """The item for a JSON value in a file or a message. By default a list of numbers becomes an array."""
        with suppress(ValueError):
            array = np.array(value if isinstance(value, list) else None)
            if array.dtype.kind in "iuf" and array.tolist() == value:
                return cast(Item, array)
        return cast(Item, value)

    def to_json(self, item: Item) -> Any:
        """The JSON value for an item. By default an array becomes lists, and bytes become Base64."""
        if isinstance(item, bytes):
            return base64.b64encode(item).decode()
        return item.tolist() if isinstance(item, np.ndarray) else item

    def encode(self, item: Item) -> bytes:
        """The bytes to store. By default an array, bytes, or what JSON holds: tuples become lists."""
        if isinstance(item, bytes):
            return _BYTES + item
        if isinstance(item, np.ndarray) and type(item) is np.ndarray and not item.dtype.hasobject:
            np.save(buffer := io.BytesIO(), item, allow_pickle=False)
            return buffer.getvalue()
        return json.dumps(plain(item), separators=(",", ":")).encode()

    def decode(self, data: bytes) -> Item:
        """The item that `encode` was given. By default nothing is unpickled, so a store can run no code."""
        if data.startswith(_ARRAY):
            return cast(Item, np.load(io.BytesIO(data), allow_pickle=False))
        return cast(Item, data[1:] if data.startswith(_BYTES) else json.loads(data))


def plain(value: Any, advice: str = _ADVICE) -> Any:
    """Refuses what JSON would change, such as a key that is a number."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (list, tuple):
        return [plain(each, advice) for each in value]
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: plain(each, advice) for key, each in value.items()}
        raise DataError(f"a dict whose keys are not all text cannot be stored as JSON; {advice}")
    raise DataError(f"a {type(value).__name__} cannot be stored as JSON; {advice}")


class Checked(Generic[Item]):
    """A user's plugin as the native module calls it, with its mistakes named."""

    def __init__(self, plugin: Plugin[Item]) -> None:
        if not isinstance(plugin, Plugin):
            raise UsageError(f"a plugin is an instance of a subclass of ripplestream.Plugin, not {plugin!r}")
        if not (isinstance(getattr(plugin, "kind", None), str) and plugin.kind):
            raise UsageError(
                f'{type(plugin).__name__} needs a name for its streams, as in kind = "geo-track"'
            )
        if not (isinstance(plugin.radius, Real) and float(plugin.radius) >= 0):
            raise UsageError(f"a plugin's radius is a number of 0 or more, not {plugin.radius!r}")
        self.plugin: Plugin[Item] = plugin
        self.kind: str = plugin.kind
        self.radius, self.decode = plugin.radius, plugin.decode
        self.tolerance = plugin.tolerance if isinstance(plugin.tolerance, Real) else None
        self.length: int | None = None

    def encode(self, item: Item) -> bytes:
        if not isinstance(data := self.plugin.encode(item), bytes):
            raise UsageError(f"encode must return bytes, not {type(data).__name__}")
        return data

    def parse_json(self, text: str) -> bytes:
        return self.encode(self.plugin.from_json(json.loads(text)))

    def to_json(self, item: Item) -> str:
        value = plain(self.plugin.to_json(item), "give the plugin a to_json and a from_json method")
        # JSON has no NaN and no infinity, so those become null.
        finite = json.loads(json.dumps(value), parse_constant=lambda _: None)
        return json.dumps(finite, separators=(",", ":"))

    def with_tolerance(self, tolerance: float) -> "Checked[Item]":
        plugin = copy.copy(self.plugin)
        plugin.tolerance = tolerance
        return Checked(plugin)

    def link_error(self, item: Item, representative: Item) -> float | None:
        error = self.plugin.link_error(item, representative)
        return None if error is None else float(error)

    def signature(self, item: Item) -> list[float]:
        given = self.plugin.signature(item)
        point = np.ravel(given)
        if point.dtype.kind not in "biuf" or not point.size:
            raise UsageError(f"a signature is one number or more, not {given!r}")
        if self.length not in (None, point.size):
            raise UsageError(f"a signature has {point.size} numbers, and an earlier one had {self.length}")
        self.length = point.size
        numbers: list[float] = point.astype(float).tolist()
        return numbers

    def accept(self, item: Item, representative: Item) -> bool:
        # A distance that was returned by mistake would be true, and link everything.
        if not isinstance(answer := self.plugin.accept(item, representative), bool | np.bool_):
            raise UsageError(f"accept must return True or False, not {answer!r}")
        return bool(answer)


Plugins = Plugin[Any] | Iterable[Plugin[Any]]


def checked(plugins: Plugins | None) -> list[Checked[Any]]:
    """One plugin, several or none, for the native module."""
    if plugins is None:
        return []
    return [Checked(plugin) for plugin in (plugins if isinstance(plugins, Iterable) else [plugins])]


def load(name: str) -> Checked[Any]:
    """The plugin that the command's MODULE:CLASS names. The module may be in the current folder."""
    if ":" not in name:
        raise UsageError("give MODULE:CLASS, such as spectra:Spectra for a class in spectra.py")
    sys.path.append(os.getcwd())
    found = pkgutil.resolve_name(name)
    return Checked(found() if isinstance(found, type) else found)
