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
