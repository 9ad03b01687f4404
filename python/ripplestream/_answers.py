"""Whether a user's function has given the same answer twice."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def settled(answer: Any) -> Any:
    """The answer, with whatever is lazy in it computed while its data can still be read."""
    return list(answer) if isinstance(answer, Iterator) else answer


def is_same(first: Any, second: Any) -> bool:
    """As `==`, but with one verdict for an array or a table, and with NaN equal to itself."""
    if hasattr(first, "equals"):
        return bool(first.equals(second))
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(is_same(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(is_same, first, second))
    if first is second or first is None or second is None:
        return first is second
    if np.shape(first) != np.shape(second):
        return False
    if np.ma.isMaskedArray(first) or np.ma.isMaskedArray(second):
        return is_same(np.ma.asarray(first).tolist(), np.ma.asarray(second).tolist())
    # Only NaN and NaT differ from themselves.
    return bool(np.all((first == second) | ((first != first) & (second != second))))
