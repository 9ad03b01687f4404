import os
import signal
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

import ripplestream as rs

# A run started in the background ignores Ctrl-C, and the tests that press it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Plots are drawn in memory, even where there is a screen.
os.environ["MPLBACKEND"] = "agg"

# Its example needs a session, so `tests/test_spark.py` runs it.
collect_ignore = ["ripplestream/spark.py"]


def need(found: object, reason: str) -> None:
    """Skips a test that lacks something, or under CI=true fails it."""
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def _surroundings(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, doctest_namespace: dict[str, object]
) -> None:
    """Keeps tests out of the user's cache, and gives the examples in docstrings a `folder`, `np` and `rs`."""
    monkeypatch.setenv("RIPPLESTREAM_CACHE", str(tmp_path / "cache"))
    doctest_namespace.update(folder=tmp_path / "example", np=np, rs=rs)


@pytest.fixture
def store(tmp_path: Path) -> Iterator[rs.Store]:
    with rs.Store(tmp_path / "store") as store:
        yield store
