"""A store on disk."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from . import _native
from ._errors import Error, UsageError, warn
from ._items import Items
from ._options import Bounds, ExportOptions, IngestOptions, Mode, Time, VideoOptions, time_text
from ._plugin import Plugins, checked
from ._replication import PathLike, Replication
from ._search import Search
from ._sql import Sql
from ._stats import Stats
from ._store_series import Series
from ._video import Detections, Footage, Preset, annotations_of, origin_of

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray
    from typing_extensions import Self, Unpack


class Store(Series, Sql, Search, Items, Replication):
    """A folder of named, append-only streams. Each write is one commit, which is whole or absent.

    >>> import numpy as np
    >>> with Store(folder) as store:
    ...     stats = store.write_series("boiler", np.array([60, 61, 59, 75]), error=1)
    ...     store.streams(), store.read_series("boiler")
    (['boiler'], array([60, 60, 60, 75]))

    Args:
        path: The store's folder.
        mode: "a" creates the store if it is absent, and locks this writer's part of it until the store is
            closed. "r" only reads, and neither creates nor locks.
        writer: The name to write under. The default is $RIPPLESTREAM_WRITER, or else the host's name.
    """

    def __init__(self, path: PathLike, mode: Literal["a", "r"] = "a", *, writer: str | None = None) -> None:
        if mode not in ("a", "r"):
            raise UsageError(f'{mode!r} is not a mode of a store; choose "a" to write or "r" to read')
        self._store = _native.Store(os.path.expanduser(path), mode == "a", writer)
        warn(self._store.new_shortfalls())

    @property
    def path(self) -> Path:
        """The store's folder."""
        return self._store.path

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def _repr_html_(self) -> str | None:
        try:
            return self.stats()._repr_html_()
        except (Error, OSError):
            return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Releases the writer's lock. Every write that returned is on disk already."""
        self._store.close()

    def streams(self) -> list[str]:
        """The names of the streams. A name that several writers use is given as WRITER/STREAM."""
        return self._store.streams()

    def stats(self) -> Stats:
        """What each stream holds, costs and has lost."""
        return Stats._from_json(self._store.stats())

    def verify(self, *, repair: bool = False) -> list[str]:
        """Checks every byte against its checksum, and describes each file that is missing or damaged.

        Args:
            repair: First restores what is damaged from the store's replicas, and goes on without the rest.
        """
        if repair:
            warn(self._store.repair())
        return self._store.verify()

    def remove(self, name: str, *, everywhere: bool = False) -> int:
        """Removes a stream from this copy of the store, and returns by how many bytes that has shrunk.

        Args:
            everywhere: Removes it from each replica too, at the next push. Otherwise they keep their copies.
        """
        freed, notices = self._store.remove(name, everywhere)
        warn(notices)
        return freed

    def ingest(
        self,
        inputs: PathLike | Iterable[PathLike],
        *,
        stream: str | None = None,
        include: str | Iterable[str] | None = None,
        again: bool = False,
        error: Bounds | None = None,
        plugin: Plugins | None = None,
        **options: Unpack[IngestOptions],
    ) -> Stats:
        """Appends tables, videos, folders of frames or folder trees, as `ripplestream ingest` does.

        >>> table = folder.with_name("road.csv")
        >>> size = table.write_text("time,speed\\n2026-01-05 08:00,50\\n2026-01-05 08:05,52\\n")
        >>> with Store(folder) as store:
        ...     store.ingest(table, error={"speed": 2}).items, store.streams()
        (2, ['road'])

        Args:
            inputs: A path, or several. Each file becomes a stream, named after it.
            stream: Joins the inputs into this one stream instead, in natural order.
            include: In folders, only the files that match these globs are read.
            again: Reads an input even if its stream already holds it.
            error: How far values may move, as in {"vehicleCount": 1, "avgSpeed": "2%"}. The key "*"
                means every other numeric column. A bare bound needs a table with one numeric column.
            plugin: One or several. Each takes the files of JSON Lines whose first line is an item of its own.
            **options: The command's other flags, such as summary="1h" or preset="semantic".
        """
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        keywords = {"stream": stream, "include": include, "again": again, "error": error, **options}
        expanded = [os.path.expanduser(path) for path in paths]
        stats = Stats._from_json(self._store.ingest(expanded, checked(plugin), keywords))
        warn(stats.notices)
        return stats

    def export(
        self,
        name: str,
        output: PathLike,
        *,
        start: Time | float | None = None,
        stop: Time | float | None = None,
        force: bool = False,
        plugin: Plugins | None = None,
        **options: Unpack[ExportOptions],
    ) -> int:
        """Writes a stream to a file or folder, as `ripplestream export` does. Returns the items written.

        >>> with Store(folder) as store:
        ...     stats = store.write_series("boiler", [60, 61, 59, 75])
        ...     store.export("boiler", folder.with_name("boiler.csv"))
        4

        Args:
            name: A stream, or a glob of series that go into one table, with a first column `stream`.
            output: A .csv, .tsv, .jsonl or .parquet file; for video an .mp4 or .mkv file, or a folder.
            start, stop: Only what is at or after `start`, and before `stop`.
            force: Overwrites the output if it exists.
            plugin: The one whose items the stream holds. They go to a .jsonl file.
            **options: The command's other flags, such as columns=["avgSpeed"]. For footage, files=True
                gives back the input files, under their names and byte for byte.
        """
        keywords = {"start": time_text(start), "stop": time_text(stop), "force": force, **options}
        items, notices = self._store.export(name, os.path.expanduser(output), checked(plugin), keywords)
        warn(notices + self._store.new_shortfalls())
        return items

    def report(
        self,
        output: PathLike,
        *,
        stream: str | Iterable[str] | None = None,
        force: bool = False,
        plugin: Plugins | None = None,
    ) -> Path:
        """Writes one web page about the savings, values and replacements, as `ripplestream report` does.

        >>> with Store(folder) as store:
        ...     stats = store.write_series("boiler", [60, 61, 59, 75], error=1, keep_exact=True)
        ...     store.report(folder.with_name("boiler.html")).name
        'boiler.html'

        Args:
            output: An .html file. It needs no network and no other file.
            stream: Only these streams, each a name or a glob.
            force: Overwrites the output if it exists.
            plugin: One or several, so that the page can show their representatives.
        """
        path = Path(output).expanduser()
        warn(self._store.report(os.fspath(path), checked(plugin), {"stream": stream, "force": force}))
        return path

    def write_video(
        self,
        name: str,
        frames: Footage,
        preset: Preset | None = None,
        *,
        mode: Mode = "create",
        detections: Detections | None = None,
        embeddings: Iterable[ArrayLike] | None = None,
        times: Iterable[float] | None = None,
        **options: Unpack[VideoOptions],
    ) -> Stats:
        """Writes one recording: a video file, a folder of frames, or HxWx3 uint8 RGB arrays.

        Arrays are taken as 10 a second, unless `fps` or `times` says otherwise. Every file and every pixel is
        kept, unless a preset or a setting that implies one, such as `block_limit`, asks for loss.

        >>> frames = [np.full((48, 64, 3), level, np.uint8) for level in (100, 110, 200, 100)]
        >>> with Store(folder) as store:
        ...     store.write_video("door", frames).linked, store.write_video("gate", frames, "guarded").linked
        (1, 2)

        Args:
            frames, detections, embeddings, times: As for `dedup_frames`.
            preset: Replaces similar frames, and encodes what has changed in the rest.
            mode: As for `write_series`. An appended recording follows the last, unless `start` is given.
            **options: As for `ingest`, such as crf=18 or mask=(0, 0, 320, 40).
        """
        origin, known = origin_of(frames), annotations_of(detections, embeddings, times)
        keywords = {"preset": preset, **options}
        stats = Stats._from_json(_native.write_video(self._store, name, origin, known, mode, keywords))
        warn(stats.notices)
        return stats

    def read_frames(
        self,
        name: str,
        *,
        start: Time | float | None = None,
        stop: Time | float | None = None,
        exact: bool = False,
    ) -> Iterator[tuple[float, NDArray[np.uint8]]]:
        """Yields each frame as its seconds since the stream's first, and an HxWx3 uint8 RGB array.

        >>> with Store(folder) as store:
        ...     stats = store.write_video("door", np.zeros((3, 48, 64, 3), np.uint8), fps=2)
        ...     [(seconds, frame.shape) for seconds, frame in store.read_frames("door", start=0.5)]
        [(0.5, (48, 64, 3)), (1.0, (48, 64, 3))]

        Args:
            start, stop: Only the frames at or after `start`, and before `stop`: seconds into the stream, or
                dates and times. Only the snippets that those frames show are decoded.
            exact: As for `read_series`.
        """
        frames = _native.FrameReader(self._store, name, time_text(start), time_text(stop), exact)
        warn(self._store.new_shortfalls())
        return frames
