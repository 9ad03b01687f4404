"""Semantic deduplication of time series and video, within a limit that you set.

`dedup_series` rewrites an array in memory, and `dedup_frames` finds the frames that others can stand in for.
`find_duplicates` finds edited copies in sets of images. A `Store` keeps streams on disk, reads them back,
searches them and answers SQL, and a `Plugin` teaches it another kind of item.
"""

from . import _telemetry, cluster, datasets, placement  # noqa: F401
from ._dedup import DeduplicatedSeries, dedup_series
from ._duplicates import find_duplicates
from ._errors import ClusterError, DataError, Error, Notice, StoreError, StreamNotFoundError, UsageError
from ._items import Entry, check_plugin
from ._native import __version__
from ._plugin import Plugin
from ._replication import Correction
from ._sql import Fleet, scan, sql
from ._stats import Pruned, Stats, StreamStats, Transferred
from ._store import Store
from ._tune import tune
from ._tuning import Deviation, Trial, Tuning
from ._video import DeduplicatedFrames, dedup_frames
from .placement import plan, profile, simulate

__all__ = [
    "ClusterError",
    "Correction",
    "DataError",
    "DeduplicatedFrames",
    "DeduplicatedSeries",
    "Deviation",
    "Entry",
    "Error",
    "Fleet",
    "Notice",
    "Plugin",
    "Pruned",
    "Stats",
    "Store",
    "StoreError",
    "StreamNotFoundError",
    "StreamStats",
    "Transferred",
    "Trial",
    "Tuning",
    "UsageError",
    "__version__",
    "check_plugin",
    "cluster",
    "datasets",
    "dedup_frames",
    "dedup_series",
    "find_duplicates",
    "placement",
    "plan",
    "profile",
    "scan",
    "simulate",
    "sql",
    "tune",
]
