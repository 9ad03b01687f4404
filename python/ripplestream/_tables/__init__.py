"""Arrays and data frames as Arrow tables, and back as the kind that they were."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .._errors import UsageError
from . import arrays, arrow, frames, polars
from .frames import from_arrow as to_frame
from .notes import NOTE, attrs_metadata, index_columns, kind_of, note_of

__all__ = ["from_arrow", "index_columns", "kind_of", "table_kind", "to_arrow", "to_frame"]

_TABLES = {"pandas": to_frame, "polars": polars.from_arrow, "arrow": arrow.from_arrow}
_NOUNS = {"array": "an array", "records": "a structured array", "series": "a pandas Series"}


def to_arrow(data: Any, stored: pa.Schema | None) -> pa.Table | pa.RecordBatchReader:
    """The rows to write. `stored` is the schema of the stream that they are appended to."""
    rows = _convert(data, stored)
    if isinstance(data, pd.Series | pd.DataFrame) and data.attrs:
        rows = arrow.with_schema(
            rows, rows.schema.with_metadata(rows.schema.metadata | attrs_metadata(data.attrs))
        )
    if isinstance(rows, pa.Table):
        # Ctrl-C is noticed between batches.
        rows = pa.Table.from_batches(rows.to_batches(1 << 18), rows.schema)
    if stored is None:
        return rows
    if _describe(stored) != _describe(rows.schema):
        raise UsageError(f"the stream holds {_describe(stored)}, and this is {_describe(rows.schema)}")
    old, new = index_columns(stored), index_columns(rows.schema)
    # Polars and Arrow have no index, and give its levels as columns.
    if table_kind(rows.schema) != "pandas":
        new = [name for name in old if name in rows.schema.names]
    if old not in ([], new):
        raise UsageError(f"the stream's index is {old}, and this one's is {new}")
    if added := set(new) - set(stored.names):
        raise UsageError(f"the stream has no index {sorted(added)}; drop it with reset_index(drop=True)")
    # A stream goes on reading back as what it was, even if that was a file and so has no note.
    metadata = {key: value for key, value in rows.schema.metadata.items() if key != NOTE}
    return arrow.with_schema(rows, rows.schema.with_metadata(metadata))


def _convert(data: Any, stored: pa.Schema | None) -> pa.Table | pa.RecordBatchReader:
    if isinstance(data, pd.Series | pd.DataFrame | dict):
        return frames.to_arrow(pd.DataFrame(data) if isinstance(data, dict) else data, stored)
    if polars.owns(data):
        return polars.to_arrow(data)
    if hasattr(data, "__arrow_c_stream__") or isinstance(data, pa.Array):
        return arrow.to_arrow(data)
    # As an array, another library's table would lose its names, and its integers would become floats.
    if hasattr(data, "columns"):
        raise UsageError(f"convert a {type(data).__module__} table to one of pandas, Polars or Arrow first")
    return arrays.to_arrow(data if np.ma.isMaskedArray(data) else np.asarray(data))


def _describe(schema: pa.Schema) -> str:
    note = note_of(schema)
    if "single" in note:
        return f"the one column {schema.names[0]!r}"
    shape = f" whose rows have shape {tuple(note['shape'])}" if "shape" in note else ""
    return _NOUNS.get(kind_of(schema), "a table") + shape


def table_kind(schema: pa.Schema) -> str:
    """The library whose tables suit a stream."""
    return kind if (kind := kind_of(schema)) in _TABLES else "pandas"


def from_arrow(table: pa.Table, kind: str | None = None, *, is_whole: bool = True) -> Any:
    """The rows as a `kind` of table, or else as what was written. `is_whole` is with every column."""
    if kind is not None:
        if kind not in _TABLES:
            raise UsageError(f'{kind!r} is not a kind of table; choose "pandas", "polars" or "arrow"')
        return _TABLES[kind](table)
    written = kind_of(table.schema)
    if written == "array":
        return arrays.from_arrow(table, is_whole=is_whole)
    if written == "records":
        return arrays.records_from_arrow(table)
    rows = _TABLES[table_kind(table.schema)](table)
    if written == "series" and rows.shape[1] == 1:
        return rows.iloc[:, 0].rename(rows.columns[0])
    if "single" in note_of(table.schema) and table.num_columns == 1:
        column = rows[table.column_names[0]]
        return (
            column.rename(note_of(table.field(0)).get("label", column.name))
            if written == "polars"
            else column
        )
    return rows
