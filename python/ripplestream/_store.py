"""A store on disk."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._errors import StreamNotFoundError, UsageError, warn
from ._options import Bounds, ExportOptions, IngestOptions, Mode, SeriesOptions, Time, VideoOptions, time_text
from ._replication import PathLike, Replication
from ._stats import Stats
from ._video import Detections, Footage, Preset, annotations_of, origin_of

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa
    from numpy.typing import ArrayLike, NDArray
    from typing_extensions import Self, Unpack


class Store(Replication):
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
        warn([f"the newest data is left out, because {problem}" for problem in self._store.problems()])

    @property
    def path(self) -> Path:
        """The store's folder."""
        return self._store.path

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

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

    def verify(self) -> list[str]:
        """Checks every byte against its checksum, and describes each file that is missing or damaged."""
        return self._store.verify()

    def remove(self, name: str) -> int:
        """Removes a stream, and returns the bytes freed. Files that other streams need stay."""
        return self._store.remove(name)

    def ingest(
        self,
        inputs: PathLike | Iterable[PathLike],
        *,
        stream: str | None = None,
        include: str | Iterable[str] | None = None,
        again: bool = False,
        error: Bounds = 0,
        **options: Unpack[IngestOptions],
    ) -> Stats:
        """Appends tables, videos, folders of frames or folder trees, as `ripplestream ingest` does.

        Args:
            inputs: A path, or several. Each file becomes a stream, named after it.
            stream: Joins the inputs into this one stream instead, in natural order.
            include: In folders, only the files that match these globs are read.
            again: Reads an input even if its stream already holds it.
            error: How far values may move, as in {"vehicleCount": 1, "avgSpeed": "2%"}. The key "*"
                means every other numeric column. A bare bound needs a table with one numeric column.
            **options: The command's other flags, such as summary="1h" or preset="semantic".
        """
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        keywords = {"stream": stream, "include": include, "again": again, "error": error, **options}
        stats = Stats._from_json(self._store.ingest([os.path.expanduser(path) for path in paths], keywords))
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
        **options: Unpack[ExportOptions],
    ) -> int:
        """Writes a stream to a file or folder, as `ripplestream export` does. Returns the rows or frames.

        Args:
            output: A .csv, .tsv, .jsonl or .parquet file; for video an .mp4 or .mkv file, or a folder.
            start, stop: Only what is at or after `start`, and before `stop`.
            force: Overwrites the output if it exists.
            **options: The command's other flags, such as columns=["avgSpeed"] or representatives=True.
        """
        keywords = {"start": time_text(start), "stop": time_text(stop), "force": force, **options}
        items, notices = self._store.export(name, os.path.expanduser(output), keywords)
        warn(notices)
        return items

    def report(
        self, output: PathLike, *, stream: str | Iterable[str] | None = None, force: bool = False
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
        """
        path = Path(output).expanduser()
        warn(self._store.report(os.fspath(path), _names(stream), force))
        return path

    def write_series(
        self,
        name: str,
        data: Any,
        error: Bounds = 0,
        *,
        mode: Mode = "create",
        **options: Unpack[SeriesOptions],
    ) -> Stats:
        """Writes a NumPy array, a pandas Series or DataFrame, or an Arrow table.

        Args:
            data: Time runs along the first axis. An index, times, text and missing values stay exact.
            error: How far values may move: a number or a share such as "2%", or a map of those by column.
                A bare bound covers a whole array, but only a table that has one numeric column.
            mode: "create" refuses a stream that exists, so that running a cell twice does not double the
                data. "append" adds to it, and "replace" starts it again.
            **options: As for `ingest`, such as missing=-200 or summary="1h".
        """
        try:
            stored = self._schema(name) if mode == "append" else None
        except StreamNotFoundError:
            stored = None
        rows, error = _rows_and_bounds(data, error, stored)
        return Stats._from_json(
            _native.write_series(self._store, name, rows, mode, {"error": error, **options})
        )

    def read_series(
        self,
        name: str,
        *,
        start: Time | None = None,
        stop: Time | None = None,
        columns: Iterable[Hashable] | None = None,
        exact: bool = False,
    ) -> Any:
        """Reads a series as the kind that was written. A table that came from a file is a DataFrame.

        Args:
            start, stop: Only the rows at or after `start`, and before `stop`. A time without a zone is in
                that of the stream. Only the blocks in the range are decoded.
            columns: Only these columns, in this order. An index comes along.
            exact: The values as they were written with `keep_exact=True`. If the exact layer for them is
                not in the store, that is an error.
        """
        import pyarrow as pa

        from . import _tables

        names = _names(columns)
        names = names and _tables.index_columns(self._schema(name)) + names
        rows = _native.read_series(self._store, name, time_text(start), time_text(stop), names, exact)
        return _tables.from_arrow(pa.table(rows), is_whole=not names)

    def read_summary(
        self,
        name: str,
        *,
        start: Time | None = None,
        stop: Time | None = None,
        columns: Iterable[Hashable] | None = None,
    ) -> pd.DataFrame:
        """Reads the exact summaries of a series that was written with `summary=`, and none of its values.

        There is a row for each period: `start`, and for each numeric column `COLUMN_count`, `COLUMN_sum`,
        `COLUMN_min` and `COLUMN_max`. The arguments are those of `read_series`.
        """
        import pyarrow as pa

        from . import _tables

        rows = _native.read_summary(self._store, name, time_text(start), time_text(stop), _names(columns))
        return _tables.to_frame(pa.table(rows))

    def write_video(
        self,
        name: str,
        frames: Footage,
        preset: Preset = "guarded",
        *,
        mode: Mode = "create",
        detections: Detections | None = None,
        embeddings: Iterable[ArrayLike] | None = None,
        times: Iterable[float] | None = None,
        **options: Unpack[VideoOptions],
    ) -> Stats:
        """Writes one recording: a video file, a folder of frames, or HxWx3 uint8 RGB arrays.

        Arrays are taken as 10 a second, unless `fps` or `times` says otherwise. Those that are kept are
        encoded with x264; `crf=0` keeps them exactly.

        Args:
            frames, preset, detections, embeddings, times: As for `dedup_frames`.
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

        Args:
            start, stop: Only the frames at or after `start`, and before `stop`: seconds into the stream, or
                dates and times. Only the snippets that those frames show are decoded.
            exact: As for `read_series`.
        """
        return _native.FrameReader(self._store, name, time_text(start), time_text(stop), exact)

    def _schema(self, name: str) -> pa.Schema:
        import pyarrow as pa

        return pa.table(_native.empty_series(self._store, name)).schema


def _rows_and_bounds(
    data: Any, error: Bounds, stored: pa.Schema | None
) -> tuple[pa.RecordBatchReader, Bounds]:
    from . import _tables  # pandas takes a while to import.

    rows = _tables.to_arrow(data, stored)
    if _tables.kind_of(rows.schema) == "array" and not isinstance(error, Mapping) and error != 0:
        error = {"*": error}
    return rows, error


def _names(columns: Iterable[Hashable] | None) -> list[str]:
    return (
        [columns] if isinstance(columns, str) else [] if columns is None else [str(name) for name in columns]
    )
