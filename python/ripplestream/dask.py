"""Dask reads the series of a store or a replica in parallel, and ingests an archive across its workers.

Every worker needs this package, and must reach the same folders or bucket. See `docs/spark-dask.md`.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from . import _columns, _native
from ._dask_ingest import ingest
from ._extras import require
from ._options import Time, time_text
from ._replication import PathLike
from ._scan import PARTITION_ROWS, Scan, location_of
from ._tables.frames import masked_dtype

if TYPE_CHECKING:
    import dask.dataframe as dd

__all__ = ["ingest", "read_series"]


def read_series(
    path: PathLike,
    stream: str | Iterable[str] = "*",
    *,
    start: Time | None = None,
    stop: Time | None = None,
    columns: str | Iterable[str] | None = None,
    summary: bool = False,
    exact: bool = False,
    partition_rows: int = PARTITION_ROWS,
) -> dd.DataFrame:
    """The series of a store or a replica as one Dask DataFrame, as they are now.

    >>> with rs.Store(folder) as store:
    ...     for name, flow in [("pump-1", [4, 9]), ("pump-2", [7, 5])]:
    ...         stats = store.write_series(name, {"flow": flow})
    >>> read_series(folder, "pump-*").groupby("stream")["flow"].max().compute().to_dict()
    {'pump-1': 9, 'pump-2': 7}

    Each row has its `writer`, its `stream` and its `offset`, and then the columns of all the chosen streams.

    Args:
        path: A directory, or "s3://bucket/prefix" with the endpoint and keys in each worker's AWS_ variables.
        stream: Names or globs.
        start, stop: Only the rows at or after `start`, and before `stop`. Other blocks are not read.
        columns: Only these of the streams' columns.
        summary: A row for each period's exact summary, in place of the values.
        exact: The values as they were written with `keep_exact=True`.
        partition_rows: About how many rows a partition has. A block is never divided.
    """
    frames = require("dask.dataframe", "dask")
    scan = Scan(
        location_of(path),
        streams=_texts(stream),
        columns=None if columns is None else _texts(columns),
        start=time_text(start),
        stop=time_text(stop),
        summary=summary,
        exact=exact,
        partition_rows=partition_rows,
    )
    source = _native.Source(scan.location)
    streams, heads = scan.choose(source), source.heads()
    schema = scan.schema(source, streams)
    partitions = [
        partition
        for writer, names in streams.items()
        for partition in scan.partitions(source, writer, names, 0, heads[writer][1])
    ]
    meta = _read("", scan, schema)
    rows: dd.DataFrame = frames.from_map(
        _read, partitions or [""], args=(scan, schema), meta=meta, label="ripplestream"
    )
    return rows


def _texts(given: str | Iterable[object]) -> list[str]:
    return [given] if isinstance(given, str) else list(map(str, given))


def _read(partition: str, scan: Scan, schema: pa.Schema, columns: list[str] | None = None) -> pd.DataFrame:
    """Dask gives `columns` where a query needs only some. An empty `partition` has no rows."""
    schema = schema if columns is None else pa.schema([schema.field(name) for name in columns])
    parts: dict[str, list[pa.Array]] = {name: [] for name in schema.names}
    rows = 0
    for batch in scan.read(partition) if partition else ():
        absent = pa.nulls(len(batch["stream"]))
        rows += len(absent)
        for field in schema:
            parts[field.name].append(_columns.convert(batch.get(field.name.lower(), absent), field))
    series = {
        it.name: pa.chunked_array(parts[it.name], it.type).to_pandas(types_mapper=_dtype) for it in schema
    }
    # The copy is what makes the frame writable: Arrow's buffers are not.
    return pd.DataFrame(series, index=pd.RangeIndex(rows), copy=True)


def _dtype(stored: pa.DataType) -> Any:
    """A type that is the same in every partition, whether or not that has gaps. None is NumPy's."""
    types = pa.types
    if types.is_floating(stored) or types.is_timestamp(stored) or types.is_duration(stored):
        return None
    if types.is_integer(stored) or types.is_boolean(stored):
        return masked_dtype(stored)
    return pd.StringDtype("pyarrow") if types.is_string(stored) else pd.ArrowDtype(stored)
