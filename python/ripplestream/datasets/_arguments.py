"""Checks of what the loaders and generators are given."""

import os
from numbers import Integral

from .._errors import UsageError

Place = str | os.PathLike[str]


def expanded(path: Place | None) -> str | None:
    return None if path is None else os.path.expanduser(path)


def whole(name: str, value: object, least: int, most: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise UsageError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)
