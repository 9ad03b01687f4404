"""Polars's frames and series. Polars is imported only to give one back."""

import sys
from typing import Any

import pyarrow as pa

from .._extras import require
from . import arrow
from .notes import Note, categories_of, category_note, note_of, unstorable


def owns(data: object) -> bool:
    pl = sys.modules.get("polars")
    return pl is not None and isinstance(data, pl.DataFrame | pl.LazyFrame | pl.Series)


def to_arrow(data: Any) -> pa.Table:
    pl = sys.modules["polars"]
    is_single = isinstance(data, pl.Series)
    frame = data.to_frame(data.name or "value") if is_single else data.lazy().collect()
    notes = [_note(pl, name, dtype) for name, dtype in frame.schema.items()]
    if is_single and not data.name:
        notes[0]["label"] = ""
    return arrow.noted(frame.to_arrow(), {"kind": "polars", "single": is_single}, notes)


def _note(pl: Any, name: str, dtype: Any) -> Note:
    if dtype == pl.Enum:
        return category_note(name, dtype.categories.to_list(), ordered=True)
    if dtype.is_nested() or str(dtype) in ("Object", "Int128", "UInt128", "Float16"):
        raise unstorable(name, dtype)
    return {"dtype": "category"} if dtype == pl.Categorical else {}


def from_arrow(table: pa.Table) -> Any:
    pl = require("polars", "polars")
    columns = []
    for field, values in zip(table.schema, table.columns, strict=True):
        column, note = pl.Series(field.name, values), note_of(field)
        if note.get("dtype") == "category" and column.dtype == pl.String:
            present = column.drop_nulls().unique()
            column = column.cast(
                pl.Enum(categories_of(note, present)) if "ordered" in note else pl.Categorical
            )
        columns.append(column)
    return pl.DataFrame({column.name: column for column in columns})
