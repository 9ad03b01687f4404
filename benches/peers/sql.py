"""SQL over the traffic table, beside DuckDB on Parquet.

Usage: sql.py compare STORE TRAFFIC, sql.py lengthen STORE LONG WRITES, or sql.py scale STORE
"""

import json
import math
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import ripplestream as rs

RUNS, TIMES = 11, 10
ONE, OTHER = "AarhusTrafficData182955", "AarhusTrafficData158505"
DAY = "timestamp >= '2014-09-01' AND timestamp < '2014-09-02'"
HOUR = "date_trunc('hour', timestamp)"
BY_STREAM = "GROUP BY 1 ORDER BY 1"
TARGETS = {
    "fleet hourly means": f"SELECT {HOUR}, avg(avgSpeed) FROM FLEET GROUP BY 1 ORDER BY 1",
    "top five of the last week": """SELECT stream, sum(vehicleCount) FROM FLEET
        WHERE timestamp >= '2014-09-24' GROUP BY 1 ORDER BY 2 DESC LIMIT 5""",
    "latest values": f"SELECT stream, max(timestamp), arg_max(avgSpeed, timestamp) FROM FLEET {BY_STREAM}",
    "one sensor's day": f"SELECT * FROM FLEET WHERE stream = '{ONE}' AND {DAY} ORDER BY timestamp, _id",
    "two sensors joined": f"""SELECT count(*), corr(a.avgSpeed, b.avgSpeed)
        FROM FLEET a JOIN FLEET b USING (timestamp) WHERE a.stream = '{ONE}' AND b.stream = '{OTHER}'""",
}
OTHERS = {
    "whole-stream totals": f"""SELECT stream, count(*), sum(vehicleCount), avg(avgSpeed), max(avgSpeed)
        FROM FLEET {BY_STREAM}""",
    "each sensor's hourly means": f"""SELECT stream, {HOUR}, avg(avgSpeed) FROM FLEET
        GROUP BY 1, 2 ORDER BY 1, 2""",
    "the fleet's day": f"SELECT stream, avg(avgSpeed) FROM FLEET WHERE {DAY} {BY_STREAM}",
}
Row = dict[str, Any]


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start)


def are_equal(ours: pd.DataFrame, theirs: pd.DataFrame) -> bool:
    try:
        pd.testing.assert_frame_equal(
            ours, theirs.set_axis(ours.columns, axis=1), check_dtype=False, rtol=1e-9
        )
    except AssertionError:
        return False
    return True


def compare(store: rs.Store, traffic: Path) -> list[Row]:
    import duckdb

    peer, parquet = duckdb.connect(), store.path.with_name("traffic.parquet")
    rows = """SELECT parse_filename(filename, true) AS stream, * EXCLUDE filename
        FROM read_csv(?, filename = true)"""
    table = peer.sql(f"{rows} ORDER BY stream, timestamp", params=[str(traffic / "*.stream")])
    table.write_parquet(str(parquet), compression="zstd")
    peer.execute("SET parquet_metadata_cache = true")
    peer.read_parquet(str(parquet)).create_view("traffic")

    def measure(name: str, query: str) -> Row:
        def ours() -> Any:
            return store.sql(query.replace("FLEET", "series('*')"))

        def theirs() -> Any:
            return peer.sql(query.replace("FLEET", "traffic")).df()

        is_equal = are_equal(ours(), theirs())
        pairs = [(milliseconds(ours), milliseconds(theirs)) for _ in range(RUNS)]
        own, other = map(statistics.median, zip(*pairs, strict=True))
        return {
            "query": name,
            "ours, ms": own,
            "DuckDB, ms": other,
            "ours / DuckDB": own / other,
            "equal": is_equal,
        }

    targets = [measure(*each) for each in TARGETS.items()]
    mean = math.prod(row["ours / DuckDB"] for row in targets) ** (1 / len(targets))
    sizes = store.stats().bytes_stored, parquet.stat().st_size
    return [
        *targets,
        {"query": "geometric mean", "ours / DuckDB": mean},
        *(measure(*each) for each in OTHERS.items()),
        {"query": f"bytes: {sizes[0]:,} and {sizes[1]:,}", "ours / DuckDB": sizes[0] / sizes[1]},
    ]


def lengthen(store: rs.Store, target: str, writes: int) -> list[Row]:
    """Each sensor gets nine earlier copies of its two months, in so many writes."""
    with rs.Store(target) as long:
        for name in store.streams():
            rows = store.read_series(name)
            copies = [
                rows.assign(TIMESTAMP=rows["TIMESTAMP"] - pd.Timedelta(days=61 * back).as_unit("s"))
                for back in reversed(range(TIMES))
            ]
            for first in range(0, TIMES, TIMES // writes):
                long.write_series(
                    name, pd.concat(copies[first : first + TIMES // writes], ignore_index=True), mode="append"
                )
    return []


def scale(store: rs.Store) -> list[Row]:
    """The rows are read in batches, and the peak is that of this whole process."""

    def run(query: str) -> float:
        return milliseconds(
            lambda: sum(map(len, store.sql(query.replace("FLEET", "series('*')"), kind="batches")))
        )

    figures = {}
    for queries, peak in [(TARGETS, "peak of those five, MB"), (OTHERS, "peak of all, MB")]:
        figures |= {name: min(run(query) for _ in range(3)) for name, query in queries.items()}
        figures[peak] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return [figures]


def main() -> None:
    with rs.Store(sys.argv[2], "r") as store:
        match sys.argv[1:]:
            case ["compare", _, traffic]:
                rows = compare(store, Path(traffic))
            case ["lengthen", _, target, writes]:
                rows = lengthen(store, target, int(writes))
            case _:
                rows = scale(store)
    json.dump(rows, sys.stdout)


if __name__ == "__main__":
    main()
