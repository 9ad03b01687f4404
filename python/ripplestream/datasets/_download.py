"""Fetching a public set."""

from pathlib import Path

from .. import _native
from .._errors import warn
from ._arguments import Place, expanded


def download(name: str, data: Place | None = None, *, url: str | None = None, force: bool = False) -> Path:
    """Fetches and unpacks a set, and returns its folder, which appears whole or not at all.

    Args:
        name: "citypulse-traffic", "citypulse-pollution", "greend", "tracebase" or "nab". KITTI needs an
            account, and cannot be fetched.
        data: The folder in which the set gets one of its own. The default is `RIPPLESTREAM_DATA`.
        url: The address of a .tar.gz or .zip file, in place of the publisher's.
        force: Replaces the set's folder if it exists.
    """
    folder, notices = _native.download(name, expanded(data), url, force)
    warn(notices)
    return folder
