"""pandas's frames and series, with their index, zones, labels and types."""

import datetime as dt
import json
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from . import arrow
from .notes import (
    TIME,
    Column,
    Note,
    attrs_of,
    categories_of,
    category_note,
    convert,
    index_columns,
    metadata_for,
    note_of,
    table_of,
)


def to_arrow(data: "pd.Series[Any] | pd.DataFrame", stored: pa.Schema | None) -> pa.Table:
    note: Note = {"kind": "frame", "freq": getattr(data.index, "freqstr", None)}
    if isinstance(data, pd.Series):
        note["kind"], columns = "series", [(data.name, data)]
    else:
        columns = list(data.items())
        with suppress(TypeError):
            if any(name is not None for name in data.columns.names):
                note["names"] = list(map(_as_json, data.columns.names))
    fields = [_column("value" if label is None else str(label), label, values) for label, values in columns]
    levels = list(_levels(data.index, {field.name for field, _ in fields}, stored))
    metadata = metadata_for(note)
    if isinstance(data.index, pd.DatetimeIndex):
        metadata[TIME] = levels[0][0].name
    return table_of(levels + fields, metadata)


def _levels(index: "pd.Index[Any]", taken: set[str], stored: pa.Schema | None) -> Iterator[Column]:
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


def _column(name: str, label: Hashable, values: Any, *, is_index: bool = False) -> Column:
    dtype = values.dtype
    # NaN in a plain float column is a value, so that its bits are kept.
    array = convert(name, values, nan_is_missing=not (isinstance(dtype, np.dtype) and dtype.kind == "f"))
    note: Note = {"index": is_index}
    if label != name:
        with suppress(TypeError):
            note["label"] = _as_json(label)
    if isinstance(dtype, pd.CategoricalDtype):
        note |= category_note(name, dtype.categories.tolist(), ordered=bool(dtype.ordered))
    elif isinstance(dtype, pd.ArrowDtype):
        note |= {"dtype": "arrow"} | arrow.type_note(name, pa.table([array], [name])[0])
    elif isinstance(dtype, pd.StringDtype):
        note |= {"dtype": "string"} if dtype.na_value is pd.NA else {}
    elif not isinstance(dtype, np.dtype) and dtype.kind in "iufb":
        note["dtype"] = "masked"
    elif dtype.kind == "O":
        note["dtype"] = "object"
    return pa.field(name, array.type, metadata=metadata_for(note)), array


def _as_json(label: Hashable) -> Any:
    return json.loads(json.dumps(label, default=_spelled))


def _spelled(label: object) -> Any:
    """What stands in JSON for a label that it has no type for."""
    if isinstance(label, dt.datetime | np.datetime64):
        time = pd.Timestamp(label)
        zone = time.tz and pa.array([time]).type.tz
        return {"time": time.isoformat(), "zone": zone, "unit": time.unit}
    if isinstance(label, dt.date):
        return {"date": label.isoformat()}
    if isinstance(label, np.integer | np.floating | np.bool_):
        return label.item()
    raise TypeError(label)


def _label(noted: Any) -> Any:
    match noted:
        case list():
            return tuple(map(_label, noted))
        case {"time": text, "zone": zone, "unit": unit}:
            time = pd.Timestamp(text).as_unit(unit)
            return time.tz_convert(zone) if zone else time
        case {"date": text}:
            return dt.date.fromisoformat(text)
    return noted


def from_arrow(table: pa.Table) -> pd.DataFrame:
    index: list[pd.Series[Any]] = []
    columns: list[pd.Series[Any]] = []
    for field, array in zip(table.schema, table.columns, strict=True):
        note = note_of(field)
        values = _to_pandas(array, note)
        values.name = _label(note.get("label", field.name))
        (index if note.get("index") else columns).append(values)
    # The copy is what makes the frame writable: Arrow's buffers are not.
    frame = pd.DataFrame(dict(enumerate(columns)), index=pd.RangeIndex(table.num_rows), copy=True)
    frame.columns = pd.Index([values.name for values in columns])
    if len(names := note_of(table.schema).get("names", [])) == frame.columns.nlevels:
        frame.columns.names = list(map(_label, names))
    if len(index) > 1:
        frame.index = pd.MultiIndex.from_arrays(index)
    elif index:
        frame.index = pd.Index(index[0])
        # Appended rows may have broken the rhythm.
        with suppress(ValueError):
            if freq := note_of(table.schema).get("freq"):
                frame.index.freq = freq
    frame.attrs = attrs_of(table.schema)
    return frame


def masked_dtype(stored: pa.DataType) -> Any:
    """The type, such as Int64, in which pandas holds these numbers or booleans with gaps."""
    return pd.array(np.empty(0, stored.to_pandas_dtype())).dtype


def _to_pandas(array: pa.ChunkedArray, note: Note) -> "pd.Series[Any]":
    dtype, types = note.get("dtype"), pa.types
    is_whole = types.is_integer(array.type) or types.is_boolean(array.type)
    values: pd.Series[Any]
    if dtype == "arrow":
        values = arrow.restore(array, note).to_pandas(types_mapper=pd.ArrowDtype)
    elif dtype == "object":
        values = pd.Series(array.to_pylist(), dtype=object)
    # Integers with gaps would otherwise become floats, and lose digits.
    elif (dtype == "masked" and (is_whole or types.is_floating(array.type))) or (
        is_whole and array.null_count
    ):
        values = array.to_pandas(types_mapper=masked_dtype)
    elif types.is_timestamp(array.type) and (array.type.tz or "").startswith(("+", "-")):
        # Older releases of pyarrow give such a zone as pytz's, and pandas as the standard library's.
        values = array.to_pandas().dt.tz_convert(array.type.tz)
    else:
        values = array.to_pandas()
    if dtype == "category":
        categories = categories_of(note, values.dropna().unique())
        return values.astype(pd.CategoricalDtype(categories, "ordered" in note))
    return values.astype("string") if dtype == "string" else values
