"""`similar` and `unusual` beside STUMPY.

Usage: search.py similar STORE, or search.py unusual STORE NAB
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import stumpy

import ripplestream as rs

COLUMN, K, RUNS = "avgSpeed", 5, 5
NAB_WINDOW = 64
Row = dict[str, Any]


def timed(work: Callable[[], Any], runs: int = RUNS) -> tuple[float, Any]:
    """The least seconds of some runs, which leaves out Numba's compiling, and the result."""
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def best_apart(ranks: np.ndarray, window: int, k: int) -> list[int]:
    """The rows of the lowest ranks whose windows do not overlap."""
    ranks, rows = np.where(np.isfinite(ranks), ranks, np.inf), []
    while len(rows) < k and np.isfinite(ranks[row := int(ranks.argmin())]):
        rows.append(row)
        ranks[max(0, row - window + 1) : row + window] = np.inf
    return rows


def by_stumpy(columns: list[np.ndarray], like: np.ndarray, normalize: bool) -> list[float]:
    """One call on all sensors, with a NaN between each two, is quicker than a call for each."""
    values = np.concatenate([np.append(column, np.nan) for column in columns])
    distances = stumpy.mass(like, values, normalize=normalize)
    return distances[best_apart(distances, len(like), K)].tolist()


def compare(store: rs.Store, read: Callable[[], list[np.ndarray]], like: np.ndarray, normalize: bool) -> Row:
    ours, found = timed(lambda: store.similar("*", like, K, column=COLUMN, normalize=normalize))
    reading, columns = timed(read, runs=2)
    searching, expected = timed(lambda: by_stumpy(columns, like, normalize), runs=3)
    return {
        "rows": len(like),
        "normalize": normalize,
        "ours, ms": 1e3 * ours,
        "reading, ms": 1e3 * reading,
        "STUMPY, ms": 1e3 * searching,
        "times as fast": (reading + searching) / ours,
        "than STUMPY alone": searching / ours,
        "same distances": bool(np.allclose(found["distance"], expected, atol=1e-4)),
    }


def similar(store: rs.Store) -> list[Row]:
    def read() -> list[np.ndarray]:
        tables = (store.read_series(name, columns=[COLUMN], kind="arrow") for name in store.streams())
        return [table[COLUMN].to_numpy().astype(float) for table in tables]

    source = read()[100][5000:]
    noisy = source + np.random.default_rng(1).normal(0, 2, len(source))
    first, _ = timed(lambda: store.similar("*", noisy[:48], K, column=COLUMN), runs=1)
    rows = [compare(store, read, noisy[:length], shape) for length in (48, 288) for shape in (False, True)]
    return [{**row, "first search, ms": 1e3 * first} for row in rows]


def unusual(store: rs.Store, nab: Path) -> list[Row]:
    """Each series gets as many guesses as it has labelled windows. A guess finds those that it overlaps."""
    labels = json.loads((nab / "labels/combined_windows.json").read_text())
    totals: dict[tuple[str, bool], list[float]] = {}
    for name, windows in ((name, windows) for name, windows in labels.items() if windows):
        table = pd.read_csv(nab / "data" / name, parse_dates=["timestamp"])
        store.write_series(name, table)
        for normalize in (False, True):
            for method, (seconds, rows) in guesses(store, name, table, len(windows), normalize).items():
                spans = [table["timestamp"].iloc[[row, row + NAB_WINDOW - 1]].tolist() for row in rows]
                found = sum(
                    any(first <= pd.Timestamp(end) and last >= pd.Timestamp(start) for first, last in spans)
                    for start, end in windows
                )
                total = totals.setdefault((method, normalize), [0, 0, 0.0])
                total[:] = total[0] + len(windows), total[1] + found, total[2] + seconds
    return [
        {"method": method, "normalize": normalize, "windows": windows, "found": found, "seconds": seconds}
        for (method, normalize), (windows, found, seconds) in totals.items()
    ]


def guesses(
    store: rs.Store, name: str, table: pd.DataFrame, k: int, normalize: bool
) -> dict[str, tuple[float, list[int]]]:
    def discords(values: np.ndarray) -> list[int]:
        profile = stumpy.stump(values, NAB_WINDOW, normalize=normalize)[:, 0].astype(float)
        return best_apart(-profile, NAB_WINDOW, k)

    values = table["value"].to_numpy(float)
    discords(values[:200])
    return {
        "ours": timed(lambda: store.unusual(name, NAB_WINDOW, k, normalize=normalize)["offset"].tolist(), 1),
        "STUMPY": timed(lambda: discords(values), 1),
    }


def main() -> None:
    with rs.Store(sys.argv[2]) as store:
        rows = similar(store) if sys.argv[1] == "similar" else unusual(store, Path(sys.argv[3]))
    json.dump(rows, sys.stdout)


if __name__ == "__main__":
    main()
