"""A stream's columns in the types that Spark has."""

import pyarrow as pa
import pyarrow.compute as pc

from . import _columns

_SIGNED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}
_NANOSECONDS = '; Spark has microseconds, so set the option nanoseconds to "truncate" or "long"'


def type_for(stored: pa.DataType, nanoseconds: str) -> pa.DataType:
    if _has_nanoseconds(stored) and nanoseconds == "long":
        return pa.int64()
    if pa.types.is_timestamp(stored):
        return pa.timestamp("us", stored.tz and "UTC")
    if pa.types.is_duration(stored):
        return pa.duration("us")
    # Spark's own type for a time of day is switched off by default.
    return pa.string() if pa.types.is_time(stored) else _SIGNED.get(stored, stored)


def convert(values: pa.Array, field: pa.Field, nanoseconds: str) -> pa.Array:
    stored = values.type
    if pa.types.is_time(stored) and pa.types.is_string(field.type):
        return values.cast(field.type)
    if pa.types.is_temporal(stored) and pa.types.is_int64(field.type):
        # Other streams, or older rows, may count in a coarser unit.
        fine = (
            pa.duration("ns")
            if pa.types.is_duration(stored)
            else pa.timestamp("ns", getattr(stored, "tz", None))
        )
        return _columns.convert(values, field.with_type(fine)).cast(field.type)
    if _has_nanoseconds(stored) and nanoseconds == "truncate":
        # Rounding down keeps a time before 1970 in its own second.
        counts = values.cast(pa.int64())
        rest = pc.subtract(counts, pc.multiply(pc.divide(counts, 1000), 1000))
        rest = pc.if_else(pc.less(rest, 0), pc.add(rest, 1000), rest)
        values = pc.subtract(counts, rest).cast(stored)
    return _columns.convert(values, field, _NANOSECONDS if _has_nanoseconds(stored) else "")


def _has_nanoseconds(stored: pa.DataType) -> bool:
    return getattr(stored, "unit", None) == "ns" and not pa.types.is_time(stored)
