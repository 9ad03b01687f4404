"""What can go wrong, and what is worth knowing. Trouble with a file is Python's own `OSError`."""

import re
import warnings
from collections.abc import Sequence

from ._native import without_secrets

_FLAG = re.compile(r"(?<=\s)--([a-z]+(?:-[a-z]+)*)")
_KEYWORDS = {"from": "start", "to": "stop"}


def _with_keywords(message: str) -> str:
    """Adds the keywords that stand for the flags which a message names."""
    flags = dict.fromkeys(_FLAG.findall(message))
    keywords = [f"{_KEYWORDS.get(flag, flag.replace('-', '_'))}=" for flag in flags]
    return f"{message} (in Python: {', '.join(keywords)})" if keywords else message


class Error(Exception):
    """The base of RippleStream's own errors. A write that fails leaves the store as it was."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(without_secrets(arg) if isinstance(arg, str) else arg for arg in args))

    def __str__(self) -> str:
        return _with_keywords(super().__str__())


class UsageError(Error, ValueError):
    """The arguments are wrong, or do not suit the data."""


class DataError(Error, ValueError):
    """The data cannot be read or stored. The message names the file and the place."""


class StoreError(Error):
    """The store is locked, damaged or only partly copied, or a replica cannot be reached or has diverged."""


class StreamNotFoundError(Error, LookupError):
    """The store has no stream of this name."""


class ClusterError(Error):
    """A cluster's server cannot be reached or refuses, or a task has failed or hung."""


class Notice(UserWarning):
    """Something that went as designed and is worth knowing, such as an input that was skipped."""


def warn(notices: Sequence[str]) -> None:
    """Warns the caller of the public function that calls this."""
    if notices:
        warnings.warn(without_secrets("\n".join(map(_with_keywords, notices))), Notice, stacklevel=3)
