"""One table from streams whose columns differ. No value changes on the way."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from ._errors import DataError

LABELS = pa.schema([("writer", pa.string()), ("stream", pa.string()), ("offset", pa.int64())])
"""The columns that say where a row is from."""


def names_of(schema: pa.Schema) -> list[str]:
    """A stream's column names, apart from the labels and from each other in any letter case."""
    taken, names = set(LABELS.names), []
    own = {name.lower() for name in schema.names}
    for name in schema.names:
        if name.lower() in taken:
            while name.lower() in taken | own:
                name += "_"
        taken.add(name.lower())
        names.append(name)
    return names


def time_of(schema: pa.Schema) -> str | None:
    name = (schema.metadata or {}).get(b"ripplestream.time", b"").decode()
    return names_of(schema)[schema.names.index(name)].lower() if name in schema.names else None


def union(schemas: Iterable[tuple[str, pa.Schema]], wanted: set[str] | None) -> dict[str, pa.Field]:
    """The columns of all these streams, or those that are `wanted`, by their names in lower case."""
    fields: dict[str, pa.Field] = {}
    first: dict[str, str] = {}
    for stream, schema in schemas:
        for name, new in zip(names_of(schema), schema.types, strict=True):
            if wanted is not None and name.lower() not in wanted:
                continue
            old = fields.setdefault(name.lower(), pa.field(name, new))
            if not pa.types.is_null(new):
                first.setdefault(name.lower(), stream)
            if (both := _widest(old.type, new)) is None:
                raise DataError(
                    f"column {name!r} holds {old.type} in stream {first[name.lower()]!r}, and {new} in "
                    f"{stream!r}; read them apart, or choose other columns"
                )
            fields[name.lower()] = old.with_type(both)
    return fields


def _widest(old: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    types = pa.types
    if old != new and types.is_timestamp(old) and types.is_timestamp(new) and old.tz and new.tz:
        old, new = (pa.timestamp(each.unit, old.tz if old.tz == new.tz else "UTC") for each in (old, new))
    for one, other in ((old, new), (new, old)):
        if types.is_date(one) and types.is_timestamp(other) and not other.tz:
            return other
        if types.is_integer(one) and types.is_floating(other):
            return pa.float64()
    try:
        both = [pa.schema([("", old)]), pa.schema([("", new)])]
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None


def convert(values: pa.Array, field: pa.Field, advice: str = "") -> pa.Array:
    """The values in the field's type, unless that would change any."""
    old, new = values.type, field.type
    if old == new:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), new)
    try:
        # Arrow checks most conversions, but not a zone that comes or goes, nor the digits of a float.
        if pa.types.is_temporal(new) and bool(getattr(old, "tz", None)) != bool(getattr(new, "tz", None)):
            raise pa.ArrowInvalid("only one of them has a zone")
        converted = values.cast(new)
        is_same = pc.equal(converted.cast(old), values)
        if pa.types.is_floating(old):
            is_same = pc.or_(is_same, pc.is_nan(values))
        if not pc.all(is_same).as_py():
            raise pa.ArrowInvalid("a value would change")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DataError(f"column {field.name!r} holds {old}, and {new} cannot ({error}){advice}") from None
    return converted
