"""The methods of a store that move it, trim it and follow it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._errors import warn
from ._options import TableKind, Time, TransferOptions, time_text
from ._plugin import Checked, Plugin
from ._stats import Pruned, Stats, Transferred

if TYPE_CHECKING:
    from typing_extensions import Unpack

PathLike = str | os.PathLike[str]

_POLL_SECONDS = 0.2
_CORRECTED = "some earlier rows have been replaced or deleted; on_correction= is told which"


@dataclass(frozen=True)
class Correction:
    """A change to rows that a follower has had. No offset moves."""

    offsets: list[range]
    """Those of the rows, as far as this copy has not pruned them."""
    rows: Any
    """The rows as they are now, or None if this is a deletion."""
    start: str | None
    """The time from which a deletion was asked for."""
    stop: str | None
    """The time before which it was."""
    columns: list[str]
    """Those whose values it has deleted. With none, the whole rows are gone."""


class Replication:
    _store: _native.Store

    def push(
        self,
        replica: PathLike,
        *,
        exact: bool = False,
        start: Time | float | None = None,
        stop: Time | float | None = None,
        verify: bool = False,
        **options: Unpack[TransferOptions],
    ) -> Transferred:
        """Sends a replica the commits that it lacks, as `ripplestream push` does.

        >>> from ripplestream import Store
        >>> with Store(folder / "edge") as edge:
        ...     stats = edge.write_series("boiler", [60, 61, 59, 75])
        ...     edge.push(folder / "core").commits, edge.push(folder / "core").commits
        (1, 0)

        Args:
            replica: A directory, or "s3://bucket/prefix" with the endpoint and keys in the AWS_ variables.
            exact: After the view, the exact layer too.
            start, stop: Only the exact layer of this time range.
            verify: Reads all of both copies, and repairs each from the other.
            **options: The command's other flags, such as limit="2Mbit/s" or stream="boiler".
        """
        keywords = {"exact": exact, "start": time_text(start), "stop": time_text(stop), **options}
        moved, notices = _native.push(self._store, os.path.expanduser(replica), keywords | {"verify": verify})
        warn(notices)
        return Transferred(**json.loads(moved))

    def pull(
        self,
        replica: PathLike,
        *,
        exact: bool = False,
        start: Time | float | None = None,
        stop: Time | float | None = None,
        verify: bool = True,
        take_over: bool = False,
        **options: Unpack[TransferOptions],
    ) -> Transferred:
        """Fetches the commits that this store lacks, and repairs its damaged files.

        To find those it reads the whole store first, unless `verify=False`.

        >>> with rs.Store(folder / "core") as core, rs.Store(folder / "laptop", writer="me") as laptop:
        ...     stats = core.write_series("boiler", [60, 61, 59, 75])
        ...     laptop.pull(folder / "core").commits, laptop.streams()
        (1, ['boiler'])

        Args:
            replica, exact, start, stop, **options: As for `push`.
            take_over: Fetches only what it takes to go on writing under this store's writer name.
        """
        keywords = {"exact": exact, "start": time_text(start), "stop": time_text(stop), **options}
        keywords |= {"verify": bool(verify), "take_over": take_over}
        moved, notices = _native.pull(self._store, os.path.expanduser(replica), keywords)
        warn(notices)
        return Transferred(**json.loads(moved))

    def follow(
        self,
        name: str,
        *,
        offset: int | None = None,
        consumer: str | None = None,
        timeout: float | None = None,
        kind: TableKind | None = None,
        plugin: Plugin[Any] | None = None,
        on_correction: Callable[[Correction], object] | None = None,
    ) -> Iterator[tuple[int, Any]]:
        """Yields what a stream holds, and then whole commits as they arrive, each after its first offset.

        A series comes as `read_series` gives it, and video as `read_frames` does. A plugin's items come as
        a list or, without the plugin, as their number. The stream need not exist yet. Deleted rows are left
        out and keep their offsets, so the rows after them come as a further table.

        >>> from ripplestream import Store
        >>> with Store(folder) as store:
        ...     stats = store.write_series("boiler", [60, 61, 59, 75])
        ...     list(store.follow("boiler", offset=2, timeout=0))
        [(2, array([59, 75]))]

        Args:
            offset: The first row or frame, counted from 0. The default is the first that is there.
            consumer: Keeps the place in the store under this name, each time that more is asked for. It goes
                on from there the next time, and `prune` leaves what it has yet to read.
            timeout: Stops once nothing has arrived for this many seconds. The default is never.
            kind: As for `read_series`.
            plugin: The one whose items the stream holds.
            on_correction: Is told how earlier rows have been replaced or deleted. Otherwise a notice says so.
        """
        holds = None if plugin is None else Checked(plugin).kind
        follower, last = _native.Follower(self._store, name, offset, consumer), time.monotonic()
        while True:
            if new := follower.poll(holds):
                revisions, runs = new
                if on_correction is None:
                    warn([_CORRECTED] if revisions else [])
                else:
                    for offsets, rows, start, stop, columns in revisions:
                        ranges = [range(*run) for run in offsets]
                        on_correction(Correction(ranges, unpacked(rows, kind, None), start, stop, columns))
                for first, contents in runs:
                    yield first, unpacked(contents, kind, plugin)
                last = time.monotonic()
            elif timeout is not None and time.monotonic() - last >= timeout:
                return
            else:
                time.sleep(_POLL_SECONDS)

    def prune(
        self,
        *,
        older_than: timedelta | str | None = None,
        by_data_time: bool = False,
        max_size: int | str | None = None,
        only_exact: bool = False,
        discard: Literal["exact", "unreplicated"] | None = None,
        forget: PathLike | Iterable[PathLike] | None = None,
    ) -> Pruned:
        """Deletes the oldest commits from this copy, as far as its replicas and consumers have got.

        Each replica is checked first, so nothing goes while one is away.

        >>> with rs.Store(folder / "edge") as edge:
        ...     stats, sent = edge.write_series("boiler", [60, 61, 59, 75]), edge.push(folder / "core")
        ...     edge.prune(older_than="0s").commits
        1

        Args:
            older_than: Those written longer ago than this, such as "30d".
            by_data_time: Counts that age by their data's own times, as for history that was imported.
            max_size: Until the store has at most this many bytes, such as "2GB".
            only_exact: Deletes from the exact layer alone.
            discard: What may go though it has not been pushed.
            forget: Replicas or consumers to stop waiting for.
        """
        limits = {"older_than": older_than, "by_data_time": by_data_time, "max_size": max_size}
        keywords = {**limits, "only_exact": only_exact, "discard": discard, "forget": forget}
        reply, notices = _native.prune(self._store, keywords)
        pruned = Pruned(**json.loads(reply))
        warn(notices + [f"kept more, because {reason}" for reason in pruned.held_back])
        return pruned

    def compact(self) -> int:
        """Codes small commits again as large blocks, and returns how many files the store then has.

        It also purges what has been deleted or replaced. What readers get stays the same.
        """
        files, notices = _native.compact(self._store)
        warn(notices)
        return files

    def snapshot(
        self,
        name: str,
        folder: PathLike,
        *,
        before: str | None = None,
        after: str | None = None,
        strict: bool = False,
    ) -> Stats:
        """Appends a folder as it is now, such as a broker's log, and stores only its new chunks.

        >>> (log := folder / "log").mkdir(parents=True)
        >>> size = (log / "0.log").write_text("started")
        >>> with rs.Store(folder / "store") as store:
        ...     stats, number = store.snapshot("broker", log), store.restore("broker", folder / "copy")
        >>> (folder / "copy/0.log").read_text()
        'started'

        Args:
            before, after: Shell commands that make the application flush or pause, and let it go on.
            strict: Stores nothing if any file changes meanwhile.
        """
        keywords = {"before": before, "after": after, "strict": strict}
        reply = _native.take_snapshot(self._store, name, os.path.expanduser(folder), keywords)
        stats = Stats._from_json(reply)
        warn(stats.notices)
        return stats

    def restore(self, name: str, folder: PathLike, *, number: int | None = None, force: bool = False) -> int:
        """Writes a snapshot to a folder, and returns its number.

        Args:
            number: The snapshot, counted from 0. The default is the latest.
            force: Replaces all that the folder holds. Otherwise it must be empty or absent.
        """
        keywords = {"number": number, "force": force}
        return _native.restore(self._store, name, os.path.expanduser(folder), keywords)


def unpacked(contents: Any, kind: TableKind | None, plugin: Plugin[Any] | None) -> Any:
    """What the native module gives of a stream of any kind, as the package's readers give it."""
    if plugin is not None:
        return [plugin.decode(data) for data, _, _ in contents]
    if not hasattr(contents, "__arrow_c_stream__"):
        return contents
    import pyarrow as pa

    from . import _tables

    return _tables.from_arrow(pa.table(contents), kind)
