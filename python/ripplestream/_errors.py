"""What can go wrong, and what is worth knowing. Trouble with a file is Python's own `OSError`."""

import warnings
from collections.abc import Sequence

from ._native import worded


class Error(Exception):
    """The base of RippleStream's own errors. A write that fails leaves the store as it was."""

    kind: str = "data"
    """What sort of thing went wrong, such as "usage", "data", "not_found", "damaged" or "unavailable"."""
    can_retry: bool = False
    """Whether the same call may succeed later, with nothing changed by the caller."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(worded(arg) if isinstance(arg, str) else arg for arg in args))


class UsageError(Error, ValueError):
    """The arguments are wrong, or do not suit the data."""

    kind = "usage"


class DataError(Error, ValueError):
    """The data cannot be read or stored. The message names the file and the place."""


class StoreError(Error):
    """The store is locked, damaged or only partly copied, or a replica cannot be reached or has diverged."""


class StreamNotFoundError(Error, LookupError):
    """The store has no stream of this name."""

    kind = "not_found"


class ClusterError(Error):
    """A cluster's server cannot be reached or refuses, or a task has failed or hung."""

    kind = "unavailable"
    can_retry = True


class Notice(UserWarning):
    """Something that went as designed and is worth knowing, such as an input that was skipped."""


def warn(notices: Sequence[str]) -> None:
    """Warns the caller of the public function that calls this."""
    if notices:
        warnings.warn("\n".join(map(worded, notices)), Notice, stacklevel=3)
