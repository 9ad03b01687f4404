"""Rewriting a series in memory."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._errors import UsageError

Transform = Literal["haar", "db2", "db4", "dct"]


@dataclass(frozen=True, eq=False, repr=False)
class DeduplicatedSeries:
    """A series in which near-duplicate streamlets have become exact duplicates."""

    values: NDArray[Any]
    """The rewritten array, with the shape and dtype of the input."""
    links: NDArray[np.int64]
    """For each streamlet, the index of the one that it copies, or its own if it was kept."""
    worst_error: float
    """The most that any value moved."""

    @property
    def linked(self) -> int:
        """The number of streamlets that are copies."""
        return int(np.count_nonzero(np.arange(len(self.links)) != self.links.T))

    def __repr__(self) -> str:
        return f"{self.linked:,} of {self.links.size:,} streamlets linked, worst error {self.worst_error:.4g}"


def dedup_series(
    values: ArrayLike,
    error: float | str = 0,
    window: int = 32,
    *,
    transform: Transform = "haar",
    coefficients: int = 4,
    check_values: bool = True,
    series_memory: int | None = None,
) -> DeduplicatedSeries:
    """Replaces each streamlet that is near an earlier one with a bit-exact copy of it.

    >>> result = dedup_series([10, 20, 50, 50, 11, 19], error=1, window=2)
    >>> result.values, result.links
    (array([10, 20, 50, 50, 10, 20]), array([0, 1, 0]))

    Args:
        values: Integers or floats, with time along the first axis. Each column is a series of its own,
            and gets a column of `links`. The input is not changed.
        error: How far any value may move: a number, or a share of the value such as "2%".
        window: The number of values in a streamlet. A shorter last one is always kept.
        transform: The transform whose first `coefficients` are a streamlet's signature.
        check_values: False is the paper's rule. Near signatures are then enough, and single values may
            move by more than `error`, so look at the result's `worst_error`.
        series_memory: The dictionary's memory cap, in bytes.
    """
    array = np.asarray(values)
    if array.ndim == 0:
        raise UsageError(f"values must be an array, not {type(values).__name__}")
    if np.ma.is_masked(values):
        raise UsageError("values has masked entries; fill them first, as with values.filled(np.nan)")
    options = {
        "error": error,
        "window": window,
        "transform": transform,
        "coefficients": coefficients,
        "check_values": check_values,
        "series_memory": series_memory,
    }
    # Booleans are never near each other.
    plain = (
        array.view(np.uint8)
        if array.dtype == bool
        else array.astype(array.dtype.newbyteorder("="), copy=False)
    )
    if array.dtype == bool:
        options["error"] = 0
    # An empty call checks the options even where there are no columns.
    _native.dedup_series(np.empty(0, plain.dtype), options)

    rewritten, worst_error = np.empty_like(array), 0.0
    links = np.empty((-(-len(array) // window), *array.shape[1:]), np.int64)
    for place in np.ndindex(array.shape[1:]):
        column = (slice(None), *place)
        contiguous = np.require(plain[column], requirements=["C", "A"])
        rewritten[column], links[column], worst = _native.dedup_series(contiguous, options)
        worst_error = max(worst_error, worst)
    return DeduplicatedSeries(rewritten, links, worst_error)
