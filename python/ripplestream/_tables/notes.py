"""What Arrow's types do not say, as JSON in the metadata of a schema and its fields.

Notes are stored, so `docs/formats/series.md` lists them.
"""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from .._errors import DataError, warn

NOTE = b"ripplestream.python"
TIME = b"ripplestream.time"
_ATTRS = b"PANDAS_ATTRS"
_LABEL = b"ripplestream.label"
_MOST_CATEGORIES = 1000

Note = dict[str, Any]
Column = tuple[pa.Field, Any]


def note_of(holder: pa.Schema | pa.Field) -> Note:
    note: Note = json.loads((holder.metadata or {}).get(NOTE, "{}"))
    return note


def metadata_for(note: Note) -> dict[bytes, str]:
    """Leaves out what is empty, since a small store feels every byte. A label may be 0 or None."""
    kept = {key: value for key, value in note.items() if value or key == "label"}
    metadata = {NOTE: json.dumps(kept, separators=(",", ":"))} if kept else {}
    return metadata | ({_LABEL: ""} if note.get("index") or note.get("dtype") == "category" else {})


def attrs_metadata(attrs: Mapping[Any, Any]) -> dict[bytes, str]:
    """Leaves out, with a notice, the entries that JSON cannot hold."""
    kept = {}
    for key, value in attrs.items():
        try:
            json.dumps({key: value}, default=_plain)
        except (TypeError, ValueError):
            warn([f"attrs[{key!r}] is not stored, because JSON cannot hold it"])
        else:
            kept[key] = value
    return {_ATTRS: json.dumps(kept, default=_plain)}


def _plain(value: object) -> object:
    if isinstance(value, np.number | np.bool_) and isinstance(plain := value.item(), int | float):
        return plain
    raise TypeError


def attrs_of(schema: pa.Schema) -> dict[Any, Any]:
    """A Parquet file may have brought anything under that key."""
    try:
        return dict(json.loads((schema.metadata or {}).get(_ATTRS, "{}")))
    except (TypeError, ValueError):
        return {}


def kind_of(schema: pa.Schema) -> str:
    """What a stream reads back as. Tables from files become data frames."""
    return str(note_of(schema).get("kind", "frame"))


def index_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if note_of(field).get("index")]


def category_note(name: str, categories: list[Any], *, ordered: bool) -> Note:
    """Categories that are not listed come back sorted, and only if a row has them."""
    is_plain = all(
        isinstance(each, str | int) or (isinstance(each, float) and math.isfinite(each))
        for each in categories
    )
    if ordered and not is_plain and categories != sorted(categories):
        raise DataError(
            f"the order of the categories of column {name!r} can be kept only for text and numbers"
        )
    is_listed = is_plain and (ordered or len(categories) <= _MOST_CATEGORIES)
    return {"dtype": "category", "ordered": ordered, "categories": categories if is_listed else []}


def categories_of(note: Note, present: Iterable[Any]) -> list[Any]:
    """Those that were noted, and then those that came with later rows."""
    listed: list[Any] = note.get("categories", [])
    return listed + sorted(set(present) - set(listed))


def table_of(columns: list[Column], metadata: dict[bytes, str]) -> pa.Table:
    schema = pa.schema([field for field, _ in columns], metadata)
    return pa.Table.from_arrays([array for _, array in columns], schema=schema)


def convert(name: str, values: Any, *, nan_is_missing: bool) -> pa.Array:
    """A column of NumPy's or of pandas's."""
    if values.dtype == "float16":
        raise DataError(f"column {name!r} holds float16; convert it to float32")
    try:
        array = pa.array(values, from_pandas=nan_is_missing)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        if values.dtype != object:
            raise unstorable(name, values.dtype) from None
        raise DataError(f"column {name!r} is not all of one type that can be stored: {error}") from None
    if isinstance(array.type, pa.BaseExtensionType):
        raise unstorable(name, values.dtype)
    # Arrow gives objects the type of the first, and drops the hours, nanoseconds or zones of the others.
    if values.dtype == object and pa.types.is_temporal(array.type):
        for written, read in zip(values, array.to_pylist(), strict=True):
            if read is not None and written != read:
                raise DataError(
                    f"column {name!r} mixes kinds of time, such as {written!r}; use pd.to_datetime"
                )
    return array


def unstorable(name: str, dtype: object) -> DataError:
    return DataError(f"column {name!r} holds {dtype}; a series holds numbers, booleans, text and times")
