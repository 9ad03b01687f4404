"""A PySpark data source for the series of a store or a replica, in batch and as a stream.

Every executor needs this package, and must reach the folder or the bucket. `register` lists the options.
"""

from __future__ import annotations

import calendar
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from . import _columns, _native, _spark_types
from ._errors import DataError, StoreError, UsageError
from ._extras import require
from ._scan import PARTITION_ROWS, Scan, Streams, location_of

require("pyspark.sql.streaming.datasource", "spark")

from pyspark.sql import datasource as api  # noqa: E402
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema  # noqa: E402
from pyspark.sql.streaming.datasource import ReadLimit, SupportsTriggerAvailableNow  # noqa: E402

if TYPE_CHECKING:
    from pyspark.sql import SparkSession
    from pyspark.sql.types import StructType

__all__ = ["register"]

_Heads = dict[str, Any]
"""For each writer, its "identity" and the number of a "commit". It is what a checkpoint holds."""

_CHOICES = {
    "summary": ("false", "true"),
    "exact": ("false", "true"),
    "nanoseconds": ("fail", "truncate", "long"),
    "pushFilters": ("false", "true"),
    "failOnDataLoss": ("true", "false"),
}
_OPTIONS = ("path", "stream", "columns", "start", "stop", "partitionRows", *_CHOICES)


def register(spark: SparkSession) -> None:
    """Gives a session the format "ripplestream".

    >>> with rs.Store(folder) as store:
    ...     for name, flow in [("pump-1", [4, 9]), ("pump-2", [7, 5])]:
    ...         stats = store.write_series(name, {"flow": flow})
    >>> register(spark)
    >>> rows = spark.read.format("ripplestream").load(str(folder), stream="pump-*")
    >>> sorted(map(tuple, rows.groupBy("stream").max("flow").collect()))
    [('pump-1', 9), ('pump-2', 7)]

    Each row has its `writer`, its `stream` and its `offset`, and then the columns of all the chosen streams.
    A time without a zone is a `timestamp_ntz`, unsigned integers widen, and a time of day is text.

    `load` takes these options:

    - `stream`: Names or globs, set apart by commas. The default is every series.
    - `columns`: Only these, set apart by commas.
    - `start`, `stop`: Only the rows at or after `start`, and before `stop`.
    - `summary`: A row for each period's exact summary, in place of the values.
    - `exact`: The values as they were written, from the exact layer.
    - `partitionRows`: The size of a partition, by default 500,000.
    - `nanoseconds`: For times that are finer than Spark's: "fail", the default, "truncate", or "long".
    - `pushFilters`: Filters leave out streams and blocks. It is safe only for a frame that is queried once.
    - `failOnDataLoss`: Unless this is false, a streaming query stops at commits that were pruned or lost.

    `spark.readStream` gives commits as they arrive, so its first batch has the whole history. With `summary`,
    a period whose rows came in several batches has a partial row in each. The rows of a stream that is
    removed before the query has read them are passed over.
    """
    spark.conf.set("spark.sql.python.filterPushdown.enabled", "true")
    spark.dataSource.register(_Source)


def _choice(options: Mapping[str, str], name: str) -> str:
    if (value := options.get(name, _CHOICES[name][0]).lower()) not in _CHOICES[name]:
        raise UsageError(f"the option {name} is {' or '.join(_CHOICES[name])}, not {value!r}")
    return value


def _scan(options: Mapping[str, str]) -> Scan:
    if unknown := set(options) - {name.lower() for name in _OPTIONS}:
        raise UsageError(f"there is no option {min(unknown)!r}; there are: {', '.join(_OPTIONS)}")
    if "path" not in options:
        raise UsageError('give one store or replica, as in load("core")')
    rows = options.get("partitionRows", str(PARTITION_ROWS))
    if not rows.isdecimal():
        raise UsageError(f"the option partitionRows is a whole number, not {rows!r}")
    return Scan(
        location_of(options["path"]),
        streams=[options.get("stream", "*")],
        columns=[options["columns"]] if "columns" in options else None,
        start=options.get("start"),
        stop=options.get("stop"),
        summary=_choice(options, "summary") == "true",
        exact=_choice(options, "exact") == "true",
        partition_rows=int(rows),
    )


def _heads(source: _native.Source, streams: Streams) -> _Heads:
    heads = source.heads()
    return {writer: {"identity": heads[writer][0], "commit": heads[writer][1]} for writer in streams}


def _require_same(writer: str, before: _Heads, now: _Heads) -> None:
    if writer in before and writer in now and before[writer]["identity"] != now[writer]["identity"]:
        raise StoreError(
            f"the writer {writer!r} is not the one that was read before, but another of that name"
        )


def _plan(scan: Scan, source: _native.Source, streams: Streams, heads: _Heads) -> list[str]:
    now, partitions = _heads(source, streams), []
    for writer in sorted(streams.keys() & heads.keys()):
        _require_same(writer, heads, now)
        partitions += scan.partitions(source, writer, streams[writer], 0, heads[writer]["commit"])
    return partitions


def _count(partitions: list[str]) -> int:
    return sum(json.loads(partition)["rows"] for partition in partitions)


class _Source(api.DataSource):
    heads: _Heads | None = None
    """The commits at which the schema was inferred, unless the user gave one."""
    count = 0
    """How many rows those commits then held in the blocks that are to be read."""

    @classmethod
    def name(cls) -> str:
        return "ripplestream"

    def schema(self) -> StructType:
        scan, nanoseconds = _scan(self.options), _choice(self.options, "nanoseconds")
        source = _native.Source(scan.location)
        streams = scan.choose(source)
        self.heads = _heads(source, streams)
        self.count = _count(_plan(scan, source, streams, self.heads))
        fields = [
            (each.name, _spark_types.type_for(each.type, nanoseconds))
            for each in scan.schema(source, streams)
        ]
        return from_arrow_schema(pa.schema(fields), prefer_timestamp_ntz=True)

    def reader(self, schema: StructType) -> _BatchReader:
        kind = _FilteringReader if _choice(self.options, "pushFilters") == "true" else _BatchReader
        return kind(self._rows(schema), self.heads, self.count)

    def streamReader(self, schema: StructType) -> _StreamReader:
        rows = self._rows(schema)
        has_all_columns = self.heads is not None and rows.scan.columns is None
        return _StreamReader(rows, has_all_columns, _choice(self.options, "failOnDataLoss") == "true")

    def _rows(self, schema: StructType) -> _Rows:
        arrow = to_arrow_schema(schema, timezone="UTC")
        return _Rows(_scan(self.options), arrow, _choice(self.options, "nanoseconds"))


@dataclass
class _Rows:
    """What an executor needs to read a partition."""

    scan: Scan
    schema: pa.Schema
    nanoseconds: str

    def read(self, partition: api.InputPartition) -> Iterator[pa.RecordBatch]:
        # Where there are no partitions, Spark makes one with no value.
        for columns in self.scan.read(partition.value) if partition.value else ():
            absent = pa.nulls(len(columns["stream"]))
            arrays = [
                _spark_types.convert(columns.get(field.name.lower(), absent), field, self.nanoseconds)
                for field in self.schema
            ]
            yield pa.RecordBatch.from_arrays(arrays, schema=self.schema)


class _BatchReader(api.DataSourceReader):
    def __init__(self, rows: _Rows, heads: _Heads | None, count: int) -> None:
        self.rows, self.heads, self.count = rows, heads, count

    def partitions(self) -> list[api.InputPartition]:
        scan, source = self.rows.scan, _native.Source(self.rows.scan.location)
        streams = scan.choose(source)
        heads = self.heads or _heads(source, streams)
        # Spark asks at the first action, which may be long after the load.
        if _count(partitions := _plan(scan, source, streams, heads)) < self.count:
            raise DataError(
                "rows were pruned, removed or replaced after the source was loaded; load it again"
            )
        if (narrowed := self.narrow(source, streams)) != (scan, streams):
            partitions = _plan(narrowed[0], source, narrowed[1], heads)
        return [api.InputPartition(partition) for partition in partitions]

    def narrow(self, source: _native.Source, streams: Streams) -> tuple[Scan, Streams]:
        return self.rows.scan, streams

    def read(self, partition: api.InputPartition) -> Iterator[pa.RecordBatch]:
        return self.rows.read(partition)


class _FilteringReader(_BatchReader):
    """Leaves out the streams and the blocks that a query's filters rule out.

    It is not the default, because Spark 4.3 keeps one list of partitions for all queries of a loaded
    DataFrame: a later query, or the other side of a union, would get only what the last filter left.
    """

    filters: Iterable[api.Filter] = ()

    def pushFilters(self, filters: list[api.Filter]) -> list[api.Filter]:
        self.filters = filters
        # Spark still tests each row.
        return filters

    def narrow(self, source: _native.Source, streams: Streams) -> tuple[Scan, Streams]:
        scan = self.rows.scan
        streams = {
            writer: kept
            for writer, names in streams.items()
            if self._allows("writer", writer)
            and (kept := [name for name in names if self._allows("stream", name)])
        }
        times = {_columns.time_of(schema) for _, schema in scan.schemas(source, streams)}
        spans = [span for each in self._on(times.pop() if len(times) == 1 else None) if (span := _span(each))]
        if spans:
            scan = replace(scan, seconds=(max(first for first, _ in spans), min(last for _, last in spans)))
        return scan, streams

    def _on(self, column: str | None) -> list[Any]:
        return [
            each for each in self.filters if [*map(str.lower, getattr(each, "attribute", ()))] == [column]
        ]

    def _allows(self, column: str, name: str) -> bool:
        tests: dict[type, Any] = {
            api.EqualTo: str.__eq__,
            api.In: lambda name, values: name in values,
            api.StringStartsWith: str.startswith,
            api.StringEndsWith: str.endswith,
            api.StringContains: str.__contains__,
        }
        return all(tests[type(each)](name, each.value) for each in self._on(column) if type(each) in tests)


def _span(condition: api.Filter) -> tuple[int, int] | None:
    """The whole seconds since 1970 outside which no time meets a condition."""
    if not isinstance(value := getattr(condition, "value", None), date):
        return None
    second = calendar.timegm(value.utctimetuple() if isinstance(value, datetime) else value.timetuple())
    if isinstance(condition, api.GreaterThan | api.GreaterThanOrEqual):
        return second, 2**63 - 1
    if isinstance(condition, api.LessThan | api.LessThanOrEqual):
        return -(2**63), second
    return (second, second) if isinstance(condition, api.EqualTo) else None


class _StreamReader(api.DataSourceStreamReader, SupportsTriggerAvailableNow):
    """Offsets are commit numbers, which are the same in every copy and are never reused."""

    def __init__(self, rows: _Rows, has_all_columns: bool, fails_on_loss: bool) -> None:
        self.rows, self.has_all_columns, self.fails_on_loss = rows, has_all_columns, fails_on_loss
        self.source: _native.Source | None = None
        self.goal: _Heads | None = None

    def initialOffset(self) -> _Heads:
        return {}

    def prepareForTriggerAvailableNow(self) -> None:
        self.goal = _heads(*self._look())

    def latestOffset(self, start: _Heads, limit: ReadLimit) -> _Heads:
        now = _heads(*self._look()) if self.goal is None else self.goal
        latest = dict(start)
        for writer, head in now.items():
            _require_same(writer, start, now)
            # A copy that is being filled again is behind for a while.
            if writer not in start or head["commit"] > start[writer]["commit"]:
                latest[writer] = head
        return latest

    def partitions(self, start: _Heads, end: _Heads) -> list[api.InputPartition]:
        (source, streams), scan = self._look(), self.rows.scan
        known = {name.lower() for name in self.rows.schema.names}
        for stream, schema in scan.schemas(source, streams) if self.has_all_columns else ():
            if new := [name for name in _columns.names_of(schema) if name.lower() not in known]:
                raise DataError(
                    f"stream {stream!r} has a new column, {new[0]!r}; load the source again, and the query "
                    "goes on from its checkpoint with it"
                )
        now, partitions = _heads(source, streams), []
        for writer, head in end.items():
            after, through = start[writer]["commit"] if writer in start else None, head["commit"]
            if after == through or writer not in streams:
                continue
            _require_same(writer, end, now)
            if self.fails_on_loss and (missing := source.missing_commit(writer, after, through)):
                raise StoreError(
                    f"commit {missing} of {writer!r} was pruned or never arrived, and the query has not read "
                    "it; to go on without it, set the option failOnDataLoss to false"
                )
            partitions += scan.partitions(source, writer, streams[writer], after or 0, through)
        return [api.InputPartition(partition) for partition in partitions]

    def read(self, partition: api.InputPartition) -> Iterator[pa.RecordBatch]:
        return self.rows.read(partition)

    def _look(self) -> tuple[_native.Source, Streams]:
        self.source = self.source or _native.Source(self.rows.scan.location)
        return self.source, self.rows.scan.choose(self.source, must_match=False)
