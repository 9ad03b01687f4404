"""SQL over a store or a replica, and a fleet as a lazy source for other engines."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, TypedDict, get_args

from . import _native
from ._errors import UsageError, warn
from ._extras import require
from ._options import Time, time_text

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa
    from typing_extensions import Unpack

AnswerKind = Literal["pandas", "polars", "arrow", "batches"]


class SqlOptions(TypedDict, total=False):
    exact: bool
    memory: int | str | None
    timeout: float | str | timedelta | None


class Sql:
    _store: _native.Store

    def sql(
        self,
        query: str,
        parameters: Sequence[object] = (),
        *,
        kind: AnswerKind = "pandas",
        **options: Unpack[SqlOptions],
    ) -> Any:
        """Answers a query. Each stream is a table, and `series(GLOB)` joins many, with a column `stream`.

        >>> with rs.Store(folder) as store:
        ...     for room, co2 in [("rooms/hall", [410, 430]), ("rooms/lab", [900, 1200])]:
        ...         stats = store.write_series(room, {"co2": co2})
        ...     store.sql("SELECT stream, avg(co2) AS mean FROM series('rooms/*') GROUP BY 1 ORDER BY 1")
               stream    mean
        0  rooms/hall   420.0
        1   rooms/lab  1050.0

        The bounds that the answer's columns were stored under are in a DataFrame's `attrs["bounds"]`, and in
        the metadata of Arrow's fields.

        Args:
            parameters: The value of each `?`, or of `$1`, `$2` and so on.
            kind: A table of "pandas", "polars" or "arrow". "batches" is a `pyarrow.RecordBatchReader`, which
                holds only a few batches at a time.
            **options: exact=True reads the originals. memory="2GB" and timeout="30s" are limits.
        """
        return _answer(self._catalog(), query, parameters, kind, options)

    def scan(
        self,
        streams: str = "*",
        *,
        start: Time | None = None,
        stop: Time | None = None,
        columns: Iterable[str] | None = None,
        exact: bool = False,
    ) -> Fleet:
        """Some series as one lazy table, which DuckDB, Polars and other readers of Arrow query directly.

        >>> import duckdb
        >>> with rs.Store(folder) as store:
        ...     for room, co2 in [("rooms/hall", [410, 430]), ("rooms/lab", [900, 1200])]:
        ...         stats = store.write_series(room, {"co2": co2})
        ...     rooms = store.scan("rooms/*")
        >>> duckdb.sql("SELECT stream, max(co2) FROM rooms GROUP BY 1 ORDER BY 1").fetchall()
        [('rooms/hall', 430), ('rooms/lab', 1200)]

        Args:
            streams: A name or a glob.
            start, stop, columns, exact: As for `read_series`. Only what they choose is decoded.
        """
        return Fleet(self._catalog(), streams, start, stop, columns, exact)

    def _catalog(self) -> _native.Catalog:
        catalog = _native.Catalog.of_store(self._store)
        warn(self._store.new_shortfalls())
        return catalog


def sql(
    location: str | os.PathLike[str],
    query: str,
    parameters: Sequence[object] = (),
    *,
    kind: AnswerKind = "pandas",
    **options: Unpack[SqlOptions],
) -> Any:
    """As `Store.sql`, straight over a store or a replica: a folder, or s3://BUCKET/PREFIX."""
    return _answer(_catalog_at(location), query, parameters, kind, options)


def scan(
    location: str | os.PathLike[str],
    streams: str = "*",
    *,
    start: Time | None = None,
    stop: Time | None = None,
    columns: Iterable[str] | None = None,
    exact: bool = False,
) -> Fleet:
    """As `Store.scan`, straight over a store or a replica: a folder, or s3://BUCKET/PREFIX."""
    return Fleet(_catalog_at(location), streams, start, stop, columns, exact)


class Fleet:
    """Series that are joined by their columns' names, after a column `stream`. `Store.scan` makes one.

    It shows the commits that there were then. Each query decodes its rows as it asks for them.
    """

    def __init__(
        self,
        catalog: _native.Catalog,
        streams: str,
        start: Time | None,
        stop: Time | None,
        columns: Iterable[str] | None,
        exact: bool,
    ) -> None:
        self._catalog, self._options = catalog, {"exact": exact}
        self._streams = streams
        self._condition, self._parameters = _within(catalog, streams, start, stop)
        named = [columns] if isinstance(columns, str) else columns
        self._columns = None if named is None else list(dict.fromkeys(["stream", *named]))
        self.schema: pa.Schema = self._read(self._columns).schema
        """Its columns, with their units and bounds."""

    def __repr__(self) -> str:
        return f"Fleet({self._streams!r}, columns={self.schema.names})"

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._read(self._columns).__arrow_c_stream__(requested_schema)

    def lazy(self) -> pl.LazyFrame:
        """It as a LazyFrame of Polars, whose queries decode only the columns that they use."""
        polars = require("polars", "polars")
        # Older releases can drop a query's filter on such a source, in silence.
        if tuple(map(int, polars.__version__.split(".")[:2])) < (1, 22):
            raise UsageError(f"lazy() needs Polars 1.22 or later, and this is {polars.__version__}")

        def frames(
            columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            for batch in self._read(columns or self._columns, most):
                frame = polars.from_arrow(batch)
                yield frame if predicate is None else frame.filter(predicate)

        schema = polars.from_arrow(self.schema.empty_table()).schema
        frame: pl.LazyFrame = require("polars.io.plugins", "polars").register_io_source(frames, schema=schema)
        return frame

    def _read(self, columns: list[str] | None, most: int | None = None) -> pa.RecordBatchReader:
        names = "*" if columns is None else ", ".join(map(_quoted, columns))
        limit = "" if most is None else f"LIMIT {most:d}"
        query = f"SELECT {names} FROM series($1) WHERE {self._condition} {limit}"
        return _answer(self._catalog, query, self._parameters, "batches", self._options)


def _within(
    catalog: _native.Catalog, streams: str, start: Time | None, stop: Time | None
) -> tuple[str, list[object]]:
    """The condition that a row is in a time range, and the parameters of a query that has it."""
    ends = [(sign, time_text(time)) for sign, time in [(">=", start), ("<", stop)] if time is not None]
    if not ends:
        return "true", [streams]
    found = _answer(catalog, "SELECT DISTINCT name FROM columns($1) WHERE is_time", [streams], "arrow", {})
    if not (times := found["name"].to_pylist()):
        raise UsageError(f"no series of {streams!r} has a time column, so there is no time range")
    ranges = [
        " AND ".join(f"{_quoted(time)} {sign} ${number}" for number, (sign, _) in enumerate(ends, 2))
        for time in times
    ]
    return " OR ".join(ranges), [streams, *(text for _, text in ends)]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _catalog_at(location: str | os.PathLike[str]) -> _native.Catalog:
    catalog, notices = _native.Catalog.of_replica(os.path.expanduser(location))
    warn(notices)
    return catalog


def _answer(
    catalog: _native.Catalog, query: str, parameters: Sequence[object], kind: str, options: Mapping[str, Any]
) -> Any:
    import pyarrow as pa

    if kind not in get_args(AnswerKind):
        raise UsageError(f'{kind!r} is not a kind of answer; choose "pandas", "polars", "arrow" or "batches"')
    answer, notices = catalog.run(query, _row_of(parameters), dict(options))
    warn(notices)

    def take(most: int) -> pa.Table:
        rows, notices = answer.take(most)
        warn(notices)
        return pa.table(rows)

    def batches() -> Iterator[pa.RecordBatch]:
        while (rows := take(1)).num_rows:
            yield from rows.to_batches()

    if kind == "batches":
        return pa.RecordBatchReader.from_batches(take(0).schema, batches())
    table = take(sys.maxsize)
    if kind == "polars":
        return require("polars", "polars").from_arrow(table)
    return table if kind == "arrow" else _frame_of(table)


def _row_of(parameters: Sequence[object]) -> pa.Table:
    import pyarrow as pa

    if isinstance(parameters, str | bytes | Mapping):
        raise UsageError("give the parameters as a list, with a value for each ? in the query")
    try:
        return pa.table({f"${number}": pa.array([value]) for number, value in enumerate(parameters, 1)})
    except (pa.ArrowException, OverflowError) as error:
        raise UsageError(f"a parameter is a number, a text, a time or a list of those: {error}") from None


def _frame_of(table: pa.Table) -> Any:
    from . import _tables  # pandas takes a while to import.

    frame = _tables.to_frame(table)
    for name, key in [("bounds", b"ripplestream.bound"), ("units", b"ripplestream.unit")]:
        described = [field for field in table.schema if key in (field.metadata or {})]
        if described:
            frame.attrs[name] = {field.name: field.metadata[key].decode() for field in described}
    if stored := (table.schema.metadata or {}).get(b"ripplestream.bounds"):
        frame.attrs["stored_bounds"] = json.loads(stored)
    return frame
