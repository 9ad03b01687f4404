"""The keyword arguments that several methods share. Each is the command's flag of the same name."""

import os
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, Literal, TypedDict

import numpy as np

from ._dedup import Transform
from ._video import ClusterOptions, Preset

Bound = float | str
"""How far a value may move: a number, or a share of the value such as "2%"."""

Mode = Literal["create", "append", "merge", "replace"]
TableKind = Literal["pandas", "polars", "arrow"]
Time = str | date | np.datetime64


class SeriesOptions(TypedDict, total=False):
    """How series are stored."""

    missing: float | Iterable[float]
    reuse_bounds: bool
    on_conflict: Literal["replace", "keep", "append"]
    refill: bool
    unit: Mapping[Any, str]
    tag: Mapping[str, str | float]
    summary: str
    window: int
    transform: Transform
    coefficients: int
    form: Literal["cheapest", "coded", "signature"]
    series_memory: int
    pointwise: bool
    effort: Literal["low", "normal", "high"]
    keep_exact: bool


class VideoOptions(ClusterOptions, total=False):
    """How footage is stored."""

    crf: int
    codec: Literal["h264", "hevc", "av1"]
    effort: Literal["low", "normal", "high"]
    time_pattern: str
    start: Time | float
    share_with: str | Iterable[str]
    keep_exact: bool


class IngestOptions(SeriesOptions, VideoOptions, total=False):
    """How files are read, beside how they are stored."""

    preset: Preset
    kind: str
    tolerance: float
    item_field: str
    item_memory: int | str
    key: str | Iterable[str]
    text: str | Iterable[str]
    time: str
    time_unit: Literal["s", "ms", "us", "ns"]
    date_order: Literal["dmy", "mdy", "ymd"]
    delimiter: str
    decimal: Literal[".", ","]
    header: int
    encoding: str
    sheet: str


class ExportOptions(TypedDict, total=False):
    """What is written of a stream."""

    exact: bool
    columns: str | Iterable[str]
    summary: bool
    blocks: int
    format: Literal["csv", "tsv", "jsonl", "parquet"]
    files: bool
    representatives: bool
    detector: str | os.PathLike[str]
    smooth: bool
    no_sound: bool
    skip_gaps: bool
    crf: int


class TransferOptions(TypedDict, total=False):
    """How a push or a pull goes."""

    writer: str | Iterable[str]
    limit: int | str
    retries: int
    trust: bool
    stream: str | Iterable[str]


Bounds = Bound | Mapping[Any, Bound]
"""One bound, or one for each column. The key "*" means every other numeric column."""


def time_text(time: Time | float | None) -> str | None:
    if time is None:
        return None
    return time.isoformat() if isinstance(time, date) else str(time)
