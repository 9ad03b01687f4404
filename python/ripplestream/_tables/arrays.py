"""NumPy arrays, of any layout."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._errors import DataError, UsageError
from .notes import Column, Note, convert, metadata_for, note_of, table_of

_MOST_COLUMNS = 4096


def to_arrow(array: NDArray[Any]) -> pa.Table:
    if array.ndim == 0:
        raise UsageError("a series is an array, or a table or a column of pandas, Polars or Arrow")
    is_masked = np.ma.isMaskedArray(array)
    if array.dtype.names:
        if array.ndim > 1 or any(array[name].ndim > 1 for name in array.dtype.names):
            raise DataError("a structured array needs one axis, and one value in each field")
        fields = [_column(name, *_plain(name, array[name])) for name in array.dtype.names]
        return table_of(fields, metadata_for({"kind": "records", "masked": is_masked}))
    width = math.prod(array.shape[1:])
    if not 1 <= width <= _MOST_COLUMNS:
        raise DataError(
            f"a series has from 1 to {_MOST_COLUMNS} columns, not {width}; time is the first axis"
        )
    plain, note = _plain("value", array)
    names = ["value"] if array.ndim == 1 else map(str, range(width))
    columns = zip(names, plain.reshape(len(array), width).T, strict=True)
    note = {"kind": "array", "shape": array.shape[1:], "masked": is_masked, **note}
    return table_of([_column(name, column, {}) for name, column in columns], metadata_for(note))


def _plain(name: str, array: NDArray[Any]) -> tuple[NDArray[Any], Note]:
    """The values in a type that Arrow has, and what it takes to bring their own back."""
    dtype = array.dtype
    if dtype.kind in "UOT":
        # Arrow would cut fixed-width text at its first NUL.
        return array.astype(object, copy=False), {"dtype": dtype.str if dtype.kind == "U" else dtype.kind}
    plain = array.astype(dtype if dtype.isnative else dtype.newbyteorder("="), copy=False)
    if dtype.kind in "Mm":
        unit, count = np.datetime_data(dtype)
        if count > 1 or (unit not in ("s", "ms", "us", "ns") and (dtype.kind, unit) != ("M", "D")):
            plain = plain.astype(f"{dtype.kind}8[{unit if unit in ('ms', 'us', 'ns') else 's'}]")
            if not _is_same(plain.astype(dtype), array):
                raise DataError(f"column {name!r} holds {dtype}, and would change as {plain.dtype}")
    return plain, {} if plain.dtype == dtype else {"dtype": dtype.str}


def _column(name: str, values: NDArray[Any], note: Note) -> Column:
    array = convert(name, values, nan_is_missing=False)
    return pa.field(name, array.type, metadata=metadata_for(note)), array


def _is_same(one: NDArray[Any], other: NDArray[Any]) -> bool:
    return np.array_equal(one, other, equal_nan=True)


def from_arrow(table: pa.Table, *, is_whole: bool) -> NDArray[Any]:
    note = note_of(table.schema)
    row = note.get("shape", []) if is_whole or "shape" not in note else [table.num_columns]
    return _stack(table.columns, note).reshape((table.num_rows, *row))


def records_from_arrow(table: pa.Table) -> NDArray[Any]:
    pairs = zip(table.schema, table.columns, strict=True)
    fields = {field.name: _stack([column], note_of(table.schema) | note_of(field)) for field, column in pairs}
    empty: Any = np.ma.empty if any(map(np.ma.isMaskedArray, fields.values())) else np.empty
    records: NDArray[Any] = empty(table.num_rows, [(name, values.dtype) for name, values in fields.items()])
    for name, values in fields.items():
        records[name] = values[:, 0]
    return records


def _stack(columns: list[pa.ChunkedArray], note: Note) -> NDArray[Any]:
    dtype = note.get("dtype")
    is_text = dtype is not None and np.dtype(dtype).kind in "UOT"
    is_masked = "masked" in note or (not is_text and any(map(_has_gaps, columns)))
    values: NDArray[Any] = np.stack(
        [(_filled(it) if is_masked else it).to_numpy() for it in columns], axis=-1
    )
    # Appended rows may need a wider type than the first did.
    if dtype and is_text:
        values = values.astype(np.dtype(dtype).kind)
        values = values.astype(np.promote_types(values.dtype, dtype), copy=False)
    elif dtype:
        with np.errstate(all="ignore"):
            own = values.astype(dtype)
        values = own if _is_same(own, values) else values
    if not is_masked:
        return values
    return np.ma.masked_array(values, np.stack([it.is_null().to_numpy() for it in columns], axis=-1))


def _has_gaps(column: pa.ChunkedArray) -> bool:
    """Whether values are missing that NumPy has no spelling for, as it has NaT for times."""
    return bool(column.null_count) and not pa.types.is_temporal(column.type)


def _filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.fill_null(pa.scalar(0).cast(column.type)) if _has_gaps(column) else column
