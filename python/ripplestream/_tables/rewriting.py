"""Moving values within the columns of a table, in its own library, so that all else about it stays."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from .. import _native
from .._errors import DataError, UsageError
from . import polars, to_arrow
from .notes import index_columns, kind_of, note_of


class Rewriting:
    def __init__(self, data: Any) -> None:
        if isinstance(data, pd.Series | pd.DataFrame):
            data = data.copy()
        elif polars.owns(data):
            data = data.collect() if hasattr(data, "collect") else data.clone()
        elif not isinstance(data, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
            data = pa.table(data)
        self.data, self.rows = data, to_arrow(data, None)
        self.is_single = kind_of(self.rows.schema) == "series" or "single" in note_of(self.rows.schema)
        self.names = self.rows.column_names[len(index_columns(self.rows.schema)) :]

    def numbers(self, error: Any) -> Iterator[tuple[str, NDArray[Any], Any]]:
        """Each column of numbers or booleans: its name, its values with NaN for gaps, and its bound."""
        tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
        if len(set(self.names)) < len(self.names):
            raise DataError(f"two columns are called {max(self.names, key=self.names.count)!r}")
        if not (names := [name for name in self.names if any(test(self.rows[name].type) for test in tests)]):
            raise UsageError("values has no column of integers or floats")
        is_plain = self.is_single and not isinstance(error, Mapping)
        bounds = {names[0]: error} if is_plain else _native.column_bounds(self.rows.slice(0, 0), error)
        for name in names:
            values, bound = self.rows[name], bounds.get(name, 0)
            if values.null_count and not pa.types.is_floating(values.type):
                bound = 0 if pa.types.is_boolean(values.type) else bound
                try:
                    values = values.cast(pa.float64())
                except pa.ArrowInvalid:
                    raise DataError(
                        f"column {name!r} has both gaps and integers past 2**53; fill the gaps"
                    ) from None
            yield name, values.to_numpy(), bound

    def rearrange(self, name: str, sources: NDArray[np.int64]) -> None:
        """Gives each row of a column the value of another."""
        data, place = self.data, self.names.index(name)
        if isinstance(data, pd.Series):
            self.data = data.take(sources).set_axis(data.index)
        elif isinstance(data, pd.DataFrame):
            data.isetitem(place, data.iloc[:, place].take(sources).set_axis(data.index))
        elif polars.owns(data):
            self.data = (
                data.gather(sources)
                if self.is_single
                else data.replace_column(place, data.to_series(place).gather(sources))
            )
        elif self.is_single:
            self.data = data.take(sources)
        else:
            self.data = data.set_column(place, data.field(place), data[place].take(sources))

    def times(self) -> NDArray[Any] | None:
        """The first column of times, as their own zone's clocks show them, if it is whole and in order."""
        for column in self.rows.columns:
            if pa.types.is_timestamp(column.type):
                times = pd.DatetimeIndex(column.to_pandas())
                return times.tz_localize(None).to_numpy() if times.is_monotonic_increasing else None
        return None
