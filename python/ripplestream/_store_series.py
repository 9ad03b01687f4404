"""The methods of a store that write and read series."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sized
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import StreamNotFoundError, UsageError, warn
from ._options import Bounds, Mode, SeriesOptions, TableKind, Time, time_text
from ._stats import Stats

if TYPE_CHECKING:
    import pyarrow as pa
    from typing_extensions import Unpack


class Series:
    _store: _native.Store

    def write_series(
        self,
        name: str,
        data: Any,
        error: Bounds | None = None,
        *,
        mode: Mode = "create",
        **options: Unpack[SeriesOptions],
    ) -> Stats:
        """Writes a NumPy array, or a table or a column of pandas, Polars or Arrow.

        >>> import pandas as pd
        >>> frame = pd.DataFrame({"flow": [4, 9]}, index=pd.date_range("2026-01-05", periods=2, tz="CET"))
        >>> with rs.Store(folder) as store:
        ...     store.write_series("pump", frame).items, store.read_series("pump").equals(frame)
        (2, True)

        Args:
            data: Time runs along the first axis. An index, times, text and missing values stay exact.
            error: How far values may move: a number or a share such as "2%", or a map of those by column.
                A bare bound covers a whole array, but only a table that has one numeric column.
            mode: "create" refuses a stream that exists, so that running a cell twice does not double the
                data. "append" adds every row, "merge" only those that it does not hold yet, and "replace"
                starts it again. Rows that were read from it and are written back keep their errors.
            **options: As for `ingest`, such as missing=-200, summary="1h" or on_conflict="replace".
        """
        try:
            stored = self._schema(name) if mode in ("append", "merge") else None
        except StreamNotFoundError:
            stored = None
        rows, error = _rows_and_bounds(data, error, stored)
        count = len(rows) if isinstance(rows, Sized) else 0
        stats = Stats._from_json(
            _native.write_series(self._store, name, rows, count, mode, {"error": error, **options})
        )
        warn(stats.notices if mode == "merge" else [])
        return stats

    def delete(
        self,
        name: str,
        *,
        start: Time | None = None,
        stop: Time | None = None,
        columns: Iterable[Hashable] | None = None,
    ) -> int:
        """Deletes the rows of a time range, here and at each replica, and returns how many this copy had.

        The other rows keep their values and offsets. The bytes stay until `compact`.

        >>> rows = {"time": np.arange("2026-01-05", "2026-01-08", dtype="datetime64[D]"), "flow": [4, 9, 7]}
        >>> with rs.Store(folder) as store:
        ...     stats = store.write_series("pump", rows)
        ...     store.delete("pump", start="2026-01-06", stop="2026-01-07")
        ...     store.read_series("pump")["flow"].tolist()
        1
        [4, 7]

        Args:
            start, stop: The rows at or after `start`, and before `stop`. One of them may be left out.
            columns: Only the values of these columns go, and the rows stay.
        """
        if columns is not None and not (columns := _names(columns)):
            raise UsageError("no column is named; leave out columns= to delete whole rows")
        keywords = {"start": time_text(start), "stop": time_text(stop), "columns": columns}
        rows, notices = _native.delete(self._store, name, keywords)
        warn(notices)
        return rows

    def read_series(
        self,
        name: str,
        *,
        start: Time | None = None,
        stop: Time | None = None,
        columns: Iterable[Hashable] | None = None,
        exact: bool = False,
        kind: TableKind | None = None,
    ) -> Any:
        """Reads a series as the kind that was written. A table that came from a file is a DataFrame.

        >>> rows = {"time": np.arange("2026-01-05", "2026-01-08", dtype="datetime64[D]"), "flow": [4, 9, 7]}
        >>> with rs.Store(folder) as store:
        ...     stats = store.write_series("pump", rows)
        ...     store.read_series("pump", start="2026-01-06", columns=["flow"], kind="arrow").to_pydict()
        {'flow': [9, 7]}

        Args:
            start, stop: Only the rows at or after `start`, and before `stop`. A time without a zone is in
                that of the stream. Only the blocks in the range are decoded.
            columns: Only these columns, in this order. An index comes along.
            exact: The values as they were written with `keep_exact=True`. If the exact layer for them is
                not in the store, that is an error.
            kind: A table of "pandas", "polars" or "arrow", whatever was written.
        """
        import pyarrow as pa

        from . import _tables

        names = _names(columns)
        names = names and _tables.index_columns(self._schema(name)) + names
        rows = _native.read_series(self._store, name, time_text(start), time_text(stop), names, exact)
        warn(self._store.new_shortfalls())
        return _tables.from_arrow(pa.table(rows), kind, is_whole=not names)

    def read_summary(
        self,
        name: str,
        *,
        start: Time | None = None,
        stop: Time | None = None,
        columns: Iterable[Hashable] | None = None,
        kind: TableKind | None = None,
    ) -> Any:
        """Reads the exact summaries of a series that was written with `summary=`, and none of its values.

        There is a row for each period: `start`, and for each numeric column `COLUMN_count`, `COLUMN_sum`,
        `COLUMN_min` and `COLUMN_max`. The arguments are those of `read_series`. The table is of the library
        that the series was written with, or else of pandas.

        >>> rows = {"time": np.arange("2026-01-05", "2026-01-07", dtype="datetime64[h]"), "flow": range(48)}
        >>> with rs.Store(folder) as store:
        ...     stats = store.write_series("pump", rows, error=5, summary="1d")
        ...     store.read_summary("pump")["flow_max"].tolist()
        [23, 47]
        """
        import pyarrow as pa

        from . import _tables

        rows = _native.read_summary(self._store, name, time_text(start), time_text(stop), _names(columns))
        warn(self._store.new_shortfalls())
        return _tables.from_arrow(pa.table(rows), kind or _tables.table_kind(self._schema(name)))

    def _schema(self, name: str) -> pa.Schema:
        import pyarrow as pa

        return pa.table(_native.empty_series(self._store, name)).schema


def _rows_and_bounds(
    data: Any, error: Bounds | None, stored: pa.Schema | None
) -> tuple[pa.Table | pa.RecordBatchReader, Bounds | None]:
    from . import _tables  # pandas takes a while to import.

    rows = _tables.to_arrow(data, stored)
    if _tables.kind_of(rows.schema) == "array" and not isinstance(error, Mapping) and error:
        error = {"*": error}
    return rows, error


def _names(columns: Iterable[Hashable] | None) -> list[str]:
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return [str(name) for name in columns]
    return [] if columns is None else [str(columns)]
