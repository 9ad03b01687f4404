"""Arrow's own tables, arrays and streams. A store holds fewer types than Arrow has, so the rest are noted."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .._errors import DataError
from .notes import NOTE, Note, categories_of, category_note, metadata_for, note_of

_RESPELLED = ("large_string", "string_view", "halffloat", "date64", "decimal32", "decimal64")


def to_arrow(data: Any) -> pa.Table | pa.RecordBatchReader:
    is_single = isinstance(data, pa.Array | pa.ChunkedArray)
    if is_single or isinstance(data, pa.Table | pa.RecordBatch):
        rows = pa.table({"value": data} if is_single else data)
        notes = [type_note(name, it) for name, it in zip(rows.column_names, rows.columns, strict=True)]
    else:
        try:
            rows = pa.RecordBatchReader.from_stream(data)
        except pa.ArrowInvalid as error:
            raise DataError(f"a {type(data).__name__} cannot be read as a table: {error}") from None
        # The dictionaries of a stream are not known before it is read, and so nor is their order.
        notes = [type_note(it.name, pa.chunked_array([], it.type)) | {"ordered": False} for it in rows.schema]
    return noted(rows, {"kind": "arrow", "single": is_single}, notes)


def type_note(name: str, values: pa.ChunkedArray) -> Note:
    own, note = values.type, {}
    if pa.types.is_dictionary(own):
        categories = dict.fromkeys(each for chunk in values.chunks for each in chunk.dictionary.to_pylist())
        categories.pop(None, None)
        note = category_note(name, list(categories), ordered=own.ordered) | {"codes": str(own.index_type)}
        own = own.value_type
    return note | {"type": next((each for each in _RESPELLED if str(own).startswith(each)), None)}


def noted(rows: Any, note: Note, notes: list[Note]) -> Any:
    """The rows with a note about the whole, and one about each column."""

    def with_note(holder: Any, note: Note) -> Any:
        others = {key: value for key, value in (holder.metadata or {}).items() if key != NOTE}
        return holder.with_metadata(others | metadata_for(note))

    fields = [with_note(field, own) for field, own in zip(rows.schema, notes, strict=True)]
    return with_schema(rows, with_note(pa.schema(fields, rows.schema.metadata), note))


def with_schema(rows: Any, schema: pa.Schema) -> Any:
    """The schema differs from the rows' own in its metadata alone."""
    if isinstance(rows, pa.Table):
        return pa.Table.from_arrays(rows.columns, schema=schema)
    return pa.RecordBatchReader.from_batches(schema, rows)


def from_arrow(table: pa.Table) -> pa.Table:
    columns = [restore(it, note_of(field)) for field, it in zip(table.schema, table.columns, strict=True)]
    fields = [
        _without_note(field.with_type(it.type)) for field, it in zip(table.schema, columns, strict=True)
    ]
    return pa.Table.from_arrays(columns, schema=_without_note(pa.schema(fields, table.schema.metadata)))


def _without_note(holder: Any) -> Any:
    others = {key: value for key, value in (holder.metadata or {}).items() if key != NOTE}
    return holder.with_metadata(others) if others else holder.remove_metadata()


def restore(values: pa.ChunkedArray, note: Note) -> pa.ChunkedArray:
    """The values in the type that they were written in, unless later rows or a bound have outgrown it."""
    if note.get("dtype") != "category" or pa.types.is_null(values.type):
        return _respelled(values, note.get("type"))
    categories = pa.array(categories_of(note, values.drop_null().unique().to_pylist()), values.type)
    codes = pc.index_in(values, categories).combine_chunks()
    with suppress(pa.ArrowInvalid):
        codes = codes.cast(note.get("codes", "int32"))
    categories = _respelled(categories, note.get("type"))
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, categories, ordered="ordered" in note)])


def _respelled(values: Any, name: str | None) -> Any:
    stored = values.type
    with suppress(pa.ArrowException, AttributeError, ValueError):
        if name in ("decimal32", "decimal64"):
            return values.cast(getattr(pa, name)(stored.precision, stored.scale))
        if name in _RESPELLED:
            own = values.cast(name)
            if pa.types.is_string(stored) or pc.all(_is_same(own.cast(stored), values), min_count=0).as_py():
                return own
    return values


def _is_same(one: Any, other: Any) -> Any:
    """NaN is the same as itself."""
    return pc.or_(pc.equal(one, other), pc.not_equal(other, other))
