"""An ingest across Dask's workers. Each share of the streams has a writer, and so a chain, of its own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._errors import Error, UsageError, warn
from ._extras import require
from ._options import Bounds, IngestOptions
from ._replication import PathLike
from ._scan import location_of
from ._stats import Stats

if TYPE_CHECKING:
    from typing_extensions import Unpack

_COMMIT_BYTES = 256 << 20
"""Input of about this size makes a task and a commit, which is what a failure costs."""
_PATHS = ("detector", "annotations")


class _Feed(NamedTuple):
    stream: str
    bytes: int
    inputs: str


class _Outcome(NamedTuple):
    streams: int
    result: str | Exception


def ingest(
    store: PathLike,
    inputs: PathLike | Iterable[PathLike],
    *,
    include: str | Iterable[str] | None = None,
    error: Bounds = 0,
    writers: int | None = None,
    writer: str | None = None,
    **options: Unpack[IngestOptions],
) -> Stats:
    """Does what `Store.ingest` does, with the streams divided among Dask's workers, and waits for them.

    >>> (archive := folder / "archive").mkdir(parents=True)
    >>> for name in ("north", "south"):
    ...     size = (archive / f"{name}.csv").write_text("time,flow\\n2026-01-05 08:00,4\\n")
    >>> stats = ingest(folder / "store", archive, writers=2, writer="lab")
    >>> [(stream.writer, stream.name) for stream in stats.streams]
    [('lab.dask-0', 'north'), ('lab.dask-1', 'south')]

    Each writer commits about 256 MB of input at a time. If some commits fail the others stay, and a second
    run adds only what is missing: a stream keeps its writer, however the archive or the cluster has changed.
    If a worker dies, no row is stored twice, and the figures leave out what that worker had committed.

    Args:
        store: A folder that every worker can write to. It is created if it is absent.
        inputs, include, error, **options: As for `Store.ingest`.
        writers: How many shares new streams are divided into. The default is the number of Dask's threads.
        writer: What the writers' names start with. The default is that of a `Store`.
    """
    dask = require("dask", "dask")
    if "://" in (path := location_of(store)):
        raise UsageError(f"a store is a folder; ingest into one, and push that to {path}")
    if "stream" in options:
        raise UsageError("one stream cannot be divided among workers; join inputs with Store.ingest")
    if "again" in options:
        raise UsageError(
            "again= is not offered here, since a task that Dask repeats would add its rows twice"
        )
    writers = _threads() if writers is None else writers
    if not isinstance(writers, int) or not 1 <= writers <= 10_000:
        raise UsageError(f"writers is a whole number from 1 to 10,000, not {writers!r}")
    # A task may run in another folder, and an iterator would be used up by the first.
    keywords: dict[str, Any] = {"include": include, "error": error, **options}
    keywords = {name: list(it) if isinstance(it, Iterator) else it for name, it in keywords.items()}
    keywords |= {name: location_of(keywords[name]) for name in _PATHS if keywords.get(name)}
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    planned, notices = _native.plan_ingest(path, [os.path.expanduser(each) for each in paths], keywords)

    own = _native.claim_writer(path) if writer is None else writer
    shares = _divide(
        [_Feed(*feed) for feed in planned], _owners(path, own, options.get("key") is not None), own, writers
    )
    tasks = []
    for name, feeds in shares.items():
        earlier = None
        for batch in _batches(feeds):
            # One process at a time may write under a name, so each task waits for the one before it.
            earlier = dask.delayed(_write, pure=False)(path, name, batch, _Opaque(keywords), earlier)
            tasks.append(earlier)
    outcomes: list[_Outcome] = dask.compute(*tasks)

    if failed := [outcome for outcome in outcomes if isinstance(outcome.result, Exception)]:
        raise _failure(failed, len(planned))
    stats = Stats._from_json(_native.sum_stats([str(outcome.result) for outcome in outcomes], notices))
    warn(stats.notices)
    return stats


class _Opaque:
    """Keeps Dask from looking for its own keys and tasks among a user's values."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _threads() -> int:
    try:
        threads = sum(require("distributed", "dask").get_client().nthreads().values())
    except (ImportError, ValueError):
        threads = 0
    return int(threads or require("dask.system", "dask").CPU_COUNT)


def _stem(own: str) -> str:
    """A writer's name has at most 64 characters."""
    return f"{own[:54]}.dask-"


def _owners(path: str, own: str, is_keyed: bool) -> dict[str, str]:
    """The writer of each stream that this host has ingested. Others' chains are not ours to add to."""
    is_ours = re.compile(f"{re.escape(own)}|{re.escape(_stem(own))}[0-9]+").fullmatch
    owners: dict[str, str] = {}
    for writer, name, _ in _native.Source(path).refresh():
        if is_ours(writer):
            # A table with a key has become the streams NAME/KEY, and a key may hold a slash.
            tables = [name[: slash.start()] for slash in re.finditer("/", name)] if is_keyed else []
            owners |= {each: writer for each in [name, *tables] if each not in owners}
    return owners


def _divide(feeds: list[_Feed], owners: dict[str, str], own: str, writers: int) -> dict[str, list[_Feed]]:
    """New streams go, largest first, to the writer that has the fewest bytes so far."""
    loads = {f"{_stem(own)}{number}": 0 for number in range(writers)}
    owners = dict(owners)
    for feed in sorted(feeds, key=lambda feed: -feed.bytes):
        if feed.stream not in owners:
            owners[feed.stream] = lightest = min(loads, key=loads.__getitem__)
            loads[lightest] += feed.bytes + 1
    shares: dict[str, list[_Feed]] = {}
    for feed in feeds:
        shares.setdefault(owners[feed.stream], []).append(feed)
    return dict(sorted(shares.items()))


def _batches(feeds: list[_Feed]) -> Iterator[_Opaque]:
    batch: list[str] = []
    size = 0
    for feed in feeds:
        if batch and size + feed.bytes > _COMMIT_BYTES:
            yield _Opaque(batch)
            batch, size = [], 0
        batch.append(feed.inputs)
        size += feed.bytes
    yield _Opaque(batch)


def _write(path: str, writer: str, feeds: _Opaque, keywords: _Opaque, _earlier: object) -> _Outcome:
    """Returns its error. Were it raised, the other tasks would go on writing after `ingest` had ended."""
    try:
        store = _native.Store(path, True, writer)
        try:
            return _Outcome(len(feeds.value), _native.ingest_planned(store, feeds.value, keywords.value))
        finally:
            store.close()
    except (Error, OSError) as error:
        return _Outcome(len(feeds.value), error)


def _failure(failed: list[_Outcome], streams: int) -> Exception:
    first, missing = failed[0].result, sum(outcome.streams for outcome in failed)
    assert isinstance(first, Exception)
    if missing == streams or not isinstance(first, Error):
        return first
    rest = f"{streams - missing:,} of {streams:,} inputs are stored, and a second run adds only the rest"
    return type(first)(f"{first.args[0]}\n{rest}")
