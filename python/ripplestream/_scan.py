"""What Spark and Dask have in common: choosing series and columns, and reading them in partitions."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import pyarrow as pa

from . import _columns, _native
from ._errors import StreamNotFoundError, UsageError, warn

PARTITION_ROWS = 500_000
_FIGURES = ("count", "sum", "min", "max")

Streams = dict[str, list[str]]
"""Streams' names by their writer."""


def location_of(path: str | os.PathLike[str]) -> str:
    """A path that means the same in another process, or a URL."""
    return os.fspath(path) if "://" in os.fspath(path) else os.path.abspath(os.path.expanduser(path))


@dataclass(frozen=True)
class Scan:
    """What to read. It holds nothing open, so it can be sent to a worker."""

    location: str
    streams: Sequence[str] = ("*",)
    columns: Sequence[str] | None = None
    start: str | None = None
    stop: str | None = None
    summary: bool = False
    exact: bool = False
    partition_rows: int = PARTITION_ROWS
    seconds: tuple[int, int] | None = None
    """Blocks without a time in these seconds since 1970 are left out."""

    def __post_init__(self) -> None:
        if not isinstance(self.partition_rows, int) or not 1 <= self.partition_rows < 2**63:
            raise UsageError(f"a partition has a whole number of rows, not {self.partition_rows!r}")

    def choose(self, source: _native.Source, *, must_match: bool = True) -> Streams:
        """Catches up, and finds the streams. A name is taken as it is, and anything else as a pattern."""
        every = source.refresh()
        chosen: set[tuple[str, str]] = set()
        by_name: dict[str, list[tuple[str, str]]] = {}
        for writer, name, _ in every:
            by_name.setdefault(name, []).append((writer, name))
            by_name.setdefault(f"{writer}/{name}", []).append((writer, name))
        series = [(writer, name) for writer, name, has_rows in every if has_rows]

        def matching(text: str) -> list[tuple[str, str]]:
            return by_name.get(text) or [
                each for each in series if fnmatchcase(each[1], text) or fnmatchcase("/".join(each), text)
            ]

        for text in self.streams:
            for part in [text] if text in by_name else map(str.strip, text.split(",")):
                if not (found := matching(part)) and must_match:
                    some = ", ".join(repr(name) for _, name in series[:5]) + ", ..." * (len(series) > 5)
                    raise StreamNotFoundError(f"no series is called {part!r}; there are: {some or 'none'}")
                chosen.update(found)
        streams: Streams = {}
        for writer, name in sorted(chosen):
            streams.setdefault(writer, []).append(name)
        warn([shortfall for writer in streams if (shortfall := source.shortfall(writer))])
        return streams

    def schemas(self, source: _native.Source, streams: Streams) -> list[tuple[str, pa.Schema]]:
        names = [f"{writer}/{name}" for writer, own in streams.items() for name in own]
        return [(name, pa.table(rows).schema) for name, rows in source.schemas(names, self._json())]

    def schema(self, source: _native.Source, streams: Streams) -> pa.Schema:
        """The labels, and then the streams' columns in types that hold all of them."""
        schemas = self.schemas(source, streams)
        labels = list(_columns.LABELS)[: 2 if self.summary else 3]
        if self.columns is None:
            return pa.schema(labels + list(_columns.union(schemas, None).values()))
        known = {name.lower(): name for _, schema in schemas for name in _columns.names_of(schema)}
        wanted = ["start"] * self.summary
        for text in self.columns:
            for name in [text] if self._find(text, known) else map(str.strip, text.split(",")):
                if not (found := self._find(name, known)) and name.lower() not in _columns.LABELS.names:
                    raise UsageError(f"there is no column {name!r}; there are: {', '.join(known.values())}")
                wanted += found
        fields = _columns.union(schemas, set(wanted))
        return pa.schema(labels + [fields[name] for name in dict.fromkeys(wanted)])

    def partitions(
        self, source: _native.Source, writer: str, names: list[str], after: int, through: int
    ) -> list[str]:
        """Of a writer's commits after one and up to another."""
        return source.partitions([f"{writer}/{name}" for name in names], self._json(), after, through)

    def read(self, partition: str) -> Iterator[dict[str, pa.Array]]:
        """Batches of a partition's rows as they are stored, by the columns' names in lower case."""
        writer = json.loads(partition)["writer"]
        for rows in _native.PartitionReader(self.location, partition):
            for batch in pa.RecordBatchReader.from_stream(rows):
                *own, stream, offset = batch.columns
                names = _columns.names_of(pa.schema(list(batch.schema)[:-2]))
                labels = {"writer": pa.repeat(writer, len(batch)), "stream": stream, "offset": offset}
                yield labels | dict(zip(map(str.lower, names), own, strict=True))

    def _find(self, name: str, known: dict[str, str]) -> list[str]:
        """The column of this name, or the figures that summarise it."""
        figures = [f"{name.lower()}_{figure}" for figure in _FIGURES if self.summary]
        return [each for each in [name.lower(), *figures] if each in known]

    def _json(self) -> str:
        seconds = self.seconds and {"start": self.seconds[0], "end": self.seconds[1]}
        fields = {"summary": self.summary, "exact": self.exact, "rows": self.partition_rows}
        return json.dumps({"from": self.start, "to": self.stop, "seconds": seconds, **fields})
