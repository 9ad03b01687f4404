"""What a store or a write holds, costs and has lost."""

import json
from dataclasses import dataclass, field


@dataclass(frozen=True)
class _Figures:
    items: int
    """Rows or frames."""
    decided: int
    """Streamlets or frames that could have become links."""
    linked: int
    """Those that did."""
    bytes_in: int
    """The size of the input files, or of the data in memory."""
    bytes_stored: int
    """The size in the store."""
    bytes_exact: int
    """How much of that is the exact layer."""
    worst_error: dict[str, float]
    """The worst error of each column, or each measure of a frame, that has any."""
    recoverable: bool
    """Whether the originals can be read back from the store."""


@dataclass(frozen=True)
class StreamStats(_Figures):
    """One stream's figures. Its `bytes_stored` leaves out the commit files."""

    name: str
    writer: str
    kind: str
    pruned: int
    """The number of items that it has had and that have been pruned."""


@dataclass(frozen=True, repr=False)
class Stats(_Figures):
    """The figures of a store, or of one write to it. It shows as a short summary."""

    streams: list[StreamStats]
    notices: list[str]
    """What a write warned of, such as inputs that it skipped."""
    _summary: str = field(compare=False)

    def __repr__(self) -> str:
        return self._summary

    @classmethod
    def _from_json(cls, text: str) -> "Stats":
        reply = json.loads(text)
        streams = [StreamStats(**stream) for stream in reply["figures"].pop("streams")]
        return cls(**reply["figures"], streams=streams, notices=reply["notices"], _summary=reply["summary"])


@dataclass(frozen=True)
class Transferred:
    """What a push or a pull moved."""

    commits: int
    files: int
    bytes: int
    exact_bytes: int
    """How many of those bytes are of the exact layer."""
    exact_files_absent: int
    """The files of the exact layer that were asked for, and that neither side has."""
    repaired: int
    """The damaged or missing files that were restored."""


@dataclass(frozen=True)
class Pruned:
    """What a prune did."""

    commits: int
    bytes_freed: int
    bytes: int
    """The size of the store now."""
    held_back: list[str]
    """Why more could not go, though a limit asked for it."""
