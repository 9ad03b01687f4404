"""Arrays and data frames as Arrow tables, and back as the kind that they were.

What Arrow's types do not say is kept as JSON in the metadata of the schema and its fields. That is stored,
so `docs/series-format.md` lists it.
"""

import json
import math
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ._errors import DataError, UsageError

_NOTE = b"ripplestream.python"
_LABEL = b"ripplestream.label"
_TIME = b"ripplestream.time"
_MOST_COLUMNS = 4096
_MOST_CATEGORIES = 1000
_NOUNS = {"array": "an array", "series": "a pandas Series", "frame": "a table", "arrow": "a table"}

Note = dict[str, Any]


def _note(holder: Any) -> Note:
    """What was noted about a schema or a field."""
    note: Note = json.loads((holder.metadata or {}).get(_NOTE, "{}"))
    return note


def _to_json(note: Note) -> str:
    """Leaves out what is empty, since a small store feels every byte. A label may be 0 or None."""
    return json.dumps(
        {key: value for key, value in note.items() if value or key == "label"}, separators=(",", ":")
    )


def kind_of(schema: pa.Schema) -> str:
    """What a stream reads back as. Tables from files become data frames."""
    return str(_note(schema).get("kind", "frame"))


def index_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if _note(field).get("index")]


def to_arrow(data: Any, stored: pa.Schema | None) -> pa.RecordBatchReader:
    """The rows to write. `stored` is the schema of the stream that they are appended to."""
    if isinstance(data, pd.Series):
        rows = _from_pandas(data.index, [(data.name, data)], "series", stored)
    elif isinstance(data, pd.DataFrame):
        rows = _from_pandas(data.index, list(data.items()), "frame", stored)
    elif isinstance(data, dict):
        return to_arrow(pd.DataFrame(data), stored)
    elif hasattr(data, "__arrow_c_stream__") and not isinstance(data, pa.ChunkedArray):
        reader = pa.RecordBatchReader.from_stream(data)
        schema = reader.schema.with_metadata(
            {**(reader.schema.metadata or {}), _NOTE: _to_json({"kind": "arrow"})}
        )
        rows = pa.RecordBatchReader.from_batches(schema, reader)
    else:
        rows = _from_array(np.asanyarray(data))
    if stored is not None and _describe(stored) != _describe(rows.schema):
        raise UsageError(f"the stream holds {_describe(stored)}, and this is {_describe(rows.schema)}")
    if stored is not None and index_columns(stored) not in ([], new := index_columns(rows.schema)):
        raise UsageError(f"the stream's index is {index_columns(stored)}, and this one's is {new}")
    if stored is not None and (added := set(index_columns(rows.schema)) - set(stored.names)):
        raise UsageError(f"the stream has no index {sorted(added)}; drop it with reset_index(drop=True)")
    return rows


def _describe(schema: pa.Schema) -> str:
    shape = _note(schema).get("shape")
    return _NOUNS[kind_of(schema)] + (f" whose rows have shape {tuple(shape)}" if shape else "")


def _reader(columns: list[tuple[pa.Field, Any]], metadata: dict[bytes, str]) -> pa.RecordBatchReader:
    schema = pa.schema([field for field, _ in columns], metadata)
    return pa.Table.from_arrays([array for _, array in columns], schema=schema).to_reader(1 << 18)


def _convert(name: str, values: Any, *, nan_is_missing: bool) -> Any:
    if values.dtype == np.float16:
        raise DataError(f"column {name!r} holds float16; convert it to float32")
    try:
        array = pa.array(values, from_pandas=nan_is_missing)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise DataError(f"column {name!r} is not all of one type that can be stored: {error}") from None
    if isinstance(array.type, pa.BaseExtensionType):
        raise DataError(
            f"column {name!r} holds {values.dtype}; a series holds numbers, booleans, text and times"
        )
    # Arrow gives objects the type of the first, and drops the hours, nanoseconds or zones of the others.
    if values.dtype == object and pa.types.is_temporal(array.type):
        for written, read in zip(values, array.to_pylist(), strict=True):
            if read is not None and written != read:
                raise DataError(
                    f"column {name!r} mixes kinds of time, such as {written!r}; use pd.to_datetime"
                )
    return array


def _from_array(array: NDArray[Any]) -> pa.RecordBatchReader:
    if array.ndim == 0:
        raise UsageError("a series is an array, a pandas Series or DataFrame, or an Arrow table")
    width = math.prod(array.shape[1:])
    if not 1 <= width <= _MOST_COLUMNS:
        raise DataError(
            f"a series has from 1 to {_MOST_COLUMNS} columns, not {width}; time is the first axis"
        )
    note = {
        "kind": "array",
        "shape": array.shape[1:],
        "masked": np.ma.isMaskedArray(array),
        "dtype": array.dtype.kind if array.dtype.kind in "UOT" else None,
    }
    plain = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    # Arrow would cut fixed-width text at its first NUL.
    plain = plain.astype(object) if array.dtype.kind in "UT" else plain
    names = ["value"] if array.ndim == 1 else map(str, range(width))
    columns = zip(names, plain.reshape(len(array), width).T, strict=True)
    arrays = [(name, _convert(name, column, nan_is_missing=False)) for name, column in columns]
    return _reader([(pa.field(name, array.type), array) for name, array in arrays], {_NOTE: _to_json(note)})


def _from_pandas(
    index: "pd.Index[Any]", columns: list[tuple[Hashable, Any]], kind: str, stored: pa.Schema | None
) -> pa.RecordBatchReader:
    fields = [_column("value" if label is None else str(label), label, values) for label, values in columns]
    taken = {field.name for field, _ in fields}
    levels = list(_levels(index, taken, stored))
    metadata = {_NOTE: _to_json({"kind": kind, "freq": getattr(index, "freqstr", None)})}
    if isinstance(index, pd.DatetimeIndex):
        metadata[_TIME] = levels[0][0].name
    return _reader(levels + fields, metadata)


def _levels(
    index: "pd.Index[Any]", taken: set[str], stored: pa.Schema | None
) -> Iterator[tuple[pa.Field, Any]]:
    """The index as columns, unless it only counts the rows."""
    if index.name is None and index.dtype.kind == "i":
        is_count = index.equals(pd.RangeIndex(len(index)))
        # A slice of a frame goes on counting where the one before it stopped.
        if (
            is_count
            if stored is None
            else not index_columns(stored) and (is_count or isinstance(index, pd.RangeIndex))
        ):
            return
    for level, label in enumerate(index.names):
        values = index.get_level_values(level)
        name = str(label) if label is not None else "time" if values.dtype.kind == "M" else "index"
        while name in taken:
            name += "_"
        taken.add(name)
        yield _column(name, label, values, is_index=True)


def _column(name: str, label: Hashable, values: Any, *, is_index: bool = False) -> tuple[pa.Field, Any]:
    dtype = values.dtype
    # NaN in a plain float column is a value, so that its bits are kept.
    array = _convert(name, values, nan_is_missing=not (isinstance(dtype, np.dtype) and dtype.kind == "f"))
    note: Note = {"index": True} if is_index else {}
    if label != name:
        with suppress(TypeError):
            note["label"] = json.loads(json.dumps(label.item() if isinstance(label, np.generic) else label))
    if isinstance(dtype, pd.CategoricalDtype):
        is_listed = (
            dtype.categories.inferred_type in ("string", "integer")
            and len(dtype.categories) <= _MOST_CATEGORIES
        )
        note |= {
            "dtype": "category",
            "ordered": dtype.ordered,
            "categories": dtype.categories.tolist() if is_listed else [],
        }
    elif isinstance(dtype, pd.ArrowDtype):
        note["dtype"] = "arrow"
    elif isinstance(dtype, pd.StringDtype):
        note |= {"dtype": "string"} if dtype.na_value is pd.NA else {}
    elif not isinstance(dtype, np.dtype) and dtype.kind in "iufb":
        note["dtype"] = "masked"
    elif dtype.kind == "O":
        note["dtype"] = "object"
    metadata = {_NOTE: _to_json(note)} if note else {}
    if is_index or note.get("dtype") == "category":
        metadata[_LABEL] = ""
    return pa.field(name, array.type, metadata=metadata), array


def from_arrow(table: pa.Table, *, is_whole: bool) -> Any:
    """The rows as the kind that was written. `is_whole` says that no column was left out."""
    kind = kind_of(table.schema)
    if kind == "arrow":
        return table.replace_schema_metadata({k: v for k, v in table.schema.metadata.items() if k != _NOTE})
    if kind == "array":
        return _to_array(table, is_whole=is_whole)
    frame = to_frame(table)
    return frame.iloc[:, 0].rename(frame.columns[0]) if kind == "series" and frame.shape[1] == 1 else frame


def _to_array(table: pa.Table, *, is_whole: bool) -> NDArray[Any]:
    note = _note(table.schema)
    row = note.get("shape", []) if is_whole or "shape" not in note else [table.num_columns]
    shape = (table.num_rows, *row)
    is_masked = "masked" in note or (
        "dtype" not in note and any(_has_gaps(column) for column in table.columns)
    )
    columns = [_filled(column) if is_masked else column for column in table.columns]
    values: NDArray[Any] = np.stack([column.to_numpy() for column in columns], axis=-1).reshape(shape)
    if "dtype" in note:
        values = values.astype(note["dtype"])
    if not is_masked:
        return values
    mask = np.stack([column.is_null().to_numpy() for column in table.columns], axis=-1).reshape(shape)
    return np.ma.masked_array(values, mask)


def _has_gaps(column: pa.ChunkedArray) -> bool:
    """Whether values are missing that NumPy has no spelling for, as it has NaT for times."""
    return bool(column.null_count) and not pa.types.is_temporal(column.type)


def _filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.fill_null(pa.scalar(0).cast(column.type)) if _has_gaps(column) else column


def to_frame(table: pa.Table) -> pd.DataFrame:
    index: list[pd.Series[Any]] = []
    columns: list[pd.Series[Any]] = []
    for field, array in zip(table.schema, table.columns, strict=True):
        note = _note(field)
        label = note.get("label", field.name)
        values = _to_pandas(array, note)
        values.name = tuple(label) if isinstance(label, list) else label
        (index if note.get("index") else columns).append(values)
    # The copy is what makes the frame writable: Arrow's buffers are not.
    frame = pd.DataFrame(dict(enumerate(columns)), index=pd.RangeIndex(table.num_rows), copy=True)
    frame.columns = pd.Index([values.name for values in columns])
    if len(index) > 1:
        frame.index = pd.MultiIndex.from_arrays(index)
    elif index:
        frame.index = pd.Index(index[0])
        # Appended rows may have broken the rhythm.
        with suppress(ValueError):
            if freq := _note(table.schema).get("freq"):
                frame.index.freq = freq
    return frame


def _to_pandas(array: pa.ChunkedArray, note: Note) -> "pd.Series[Any]":
    dtype, types = note.get("dtype"), pa.types
    is_whole = types.is_integer(array.type) or types.is_boolean(array.type)
    values: pd.Series[Any]
    if dtype == "arrow":
        values = array.to_pandas(types_mapper=pd.ArrowDtype)
    elif dtype == "object":
        values = pd.Series(array.to_pylist(), dtype=object)
    # Integers with gaps would otherwise become floats, and lose digits.
    elif (dtype == "masked" and (is_whole or types.is_floating(array.type))) or (
        is_whole and array.null_count
    ):
        masked = pd.array(np.empty(0, array.type.to_pandas_dtype())).dtype
        values = array.to_pandas(types_mapper=lambda _: masked)
    else:
        values = array.to_pandas()
    if dtype == "category":
        known = set(note.get("categories", []))
        categories = note.get("categories", []) + sorted(
            value for value in values.dropna().unique() if value not in known
        )
        return values.astype(pd.CategoricalDtype(categories, "ordered" in note))
    return values.astype("string") if dtype == "string" else values
