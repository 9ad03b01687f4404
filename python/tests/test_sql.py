"""SQL gives what DuckDB gives on the rows that are read back, whatever it skips."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ripplestream as rs

START = pd.Timestamp("2026-01-01")


def readings(seed, first, count, step="1min"):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "Time": START + pd.Timedelta(step) * np.arange(first, first + count),
            "co2": random.integers(-50, 900, count) + 1000 * (seed % 3),
            "Temp": np.where(random.random(count) < 0.2, np.nan, random.normal(5, 10, count)),
            "state": random.choice(["on", "off"], count),
        }
    )


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Blocks with outlines and without, shared ones, late rows, corrections, and columns that come and go."""
    folder = tmp_path_factory.mktemp("fleet")
    with pytest.MonkeyPatch.context() as patch, rs.Store(folder / "store", writer="edge") as store:
        patch.setenv("RIPPLESTREAM_CACHE", str(folder / "cache"))
        for seed, first in enumerate([0, 10_000, 5000]):
            rows = readings(seed, first, 5000)
            store.write_series("rooms/a", rows, {"co2": 3, "Temp": "2%"}, mode="append", tag={"floor": "1"})
            store.write_series(
                "rooms/b", readings(seed + 3, first, 5000)[::-1].reset_index(drop=True), mode="append"
            )
            store.write_series("rooms/c", readings(seed + 6, first, 4500), mode="append")
        store.delete("rooms/c", start="2026-01-10")
        store.delete("rooms/c", start="2026-01-02", stop="2026-01-03", columns=["co2"])
        with pytest.warns(rs.Notice, match="replaced"):
            store.write_series("rooms/c", readings(9, 10, 20), mode="merge", on_conflict="replace")
        store.write_series("rooms/d", readings(10, 0, 5000).drop(columns="Temp").astype({"co2": "int16"}))
        store.write_series("rooms/d", readings(11, 5000, 30), mode="append")
        for hour in range(3):
            keyed = [readings(20 + hour + key, 60 * hour, 60).assign(key=key) for key in range(4)]
            pd.concat(keyed).to_parquet(folder / "rooms.parquet", index=False)
            store.ingest(folder / "rooms.parquet", stream="rooms/k", key="key")
    with rs.Store(folder / "store", writer="other") as store:
        store.write_series("rooms/e", readings(30, 0, 6000, "1500ms"))
        tables = [store.read_series(name).assign(stream=name) for name in store.streams()]
    peer = duckdb.connect()
    peer.from_df(pd.concat(tables, ignore_index=True)).create("rows")
    with rs.Store(folder / "store", "r") as store:
        yield store, peer


def same(fleet, query, theirs=None):
    store, peer = fleet
    ours = store.sql(query.replace("ROWS", "series('rooms/*')"), kind="arrow")
    expected = peer.sql((theirs or query).replace("ROWS", "rows")).fetchall()
    rows = [tuple(row.values()) for row in ours.to_pylist()]
    assert len(rows) == len(expected), query
    for row, other in zip(rows, expected, strict=True):
        assert row == tuple(pytest.approx(it) if isinstance(it, float) else it for it in other), query


CONDITIONS = [
    "true",
    "time >= '2026-01-04 11:20'",
    "time > '2026-01-04 11:20' AND time <= '2026-01-07 22:39'",
    "time < '2026-01-01 00:00:01.5' OR time > '2026-01-11'",
    "time BETWEEN '2026-01-01 00:30' AND '2026-01-01 01:30' AND stream <> 'rooms/a'",
    "CAST(time AS DATE) = '2026-01-04'",
    "stream LIKE 'rooms/_' AND co2 > 1900",
    "stream IN ('rooms/b', 'rooms/d') AND temp IS NULL",
    "state = 'on' AND co2 < 0",
    "time > (SELECT max(time) - INTERVAL '2 days' FROM ROWS)",
    "stream = 'none'",
]
TOTALS = "count(*), count(temp), sum(co2), avg(temp), min(temp), max(co2), min(time), max(time)"


@pytest.mark.parametrize("condition", CONDITIONS)
def test_totals_and_latest_values_are_those_of_the_rows(fleet, condition):
    rows = f"FROM ROWS WHERE {condition}"
    same(fleet, f"SELECT {TOTALS} {rows}")
    same(fleet, f"SELECT stream, {TOTALS}, max(state) {rows} GROUP BY 1 ORDER BY 1")
    same(fleet, f"SELECT stream, count(*) {rows} GROUP BY 1 ORDER BY 1")
    same(
        fleet,
        f"SELECT stream, max(time), arg_max(temp, time), max_by(co2, time) {rows} GROUP BY 1 ORDER BY 1",
    )
    same(
        fleet,
        f"SELECT stream, count(*), arg_max(temp, time), arg_min(co2, time) {rows} GROUP BY 1 ORDER BY 1",
    )
    same(fleet, f"SELECT stream, sum(co2), arg_max(temp, time) {rows} GROUP BY 1 ORDER BY 1")
    latest = f"SELECT stream, last_value(temp ORDER BY time) {rows} GROUP BY 1 ORDER BY 1"
    same(fleet, latest, latest.replace("last_value", "last"))
    same(fleet, f"SELECT DISTINCT ON (stream) stream, time, co2, state {rows} ORDER BY stream, time DESC")
    same(fleet, f"SELECT stream, time, temp {rows} ORDER BY time DESC, stream LIMIT 7 OFFSET 2")
    same(fleet, f"SELECT time {rows} ORDER BY time DESC LIMIT 1")
    same(fleet, f"SELECT date_trunc('day', time) AS day, avg(co2) {rows} GROUP BY 1 ORDER BY 1")


def test_joins_windows_and_subqueries(fleet):
    same(
        fleet,
        "SELECT count(*), corr(a.co2, b.temp) FROM ROWS a JOIN ROWS b USING (time) WHERE a.stream < b.stream",
    )
    same(fleet, "SELECT time_bucket(INTERVAL '1 week', time), count(*) FROM ROWS GROUP BY 1 ORDER BY 1")
    same(fleet, "SELECT hour(time), strftime(time, '%d.%m'), count(*) FROM ROWS GROUP BY 1, 2 ORDER BY 1, 2")
    same(
        fleet,
        "SELECT stream, first(co2 ORDER BY time), last(co2 ORDER BY time) FROM ROWS GROUP BY 1 ORDER BY 1",
    )
    same(fleet, "SELECT max(n) FROM (SELECT stream, count(*) AS n FROM ROWS GROUP BY 1)")
    same(fleet, "SELECT count(*), sum(co2) FROM (SELECT * FROM ROWS ORDER BY time DESC, stream LIMIT 100)")
    same(fleet, "SELECT count(*), max(c) FROM (SELECT co2 AS c, time AS t FROM ROWS) WHERE t > '2026-01-08'")
    same(fleet, "SELECT max(co2 * co2 * 40) FROM ROWS WHERE stream = 'rooms/d'")
    same(
        fleet, "SELECT stream, avg(temp) FROM ROWS GROUP BY 1 HAVING count(*) > 1000 ORDER BY 2 DESC LIMIT 3"
    )
    steps = "SELECT co2 - lag(co2) OVER (PARTITION BY stream ORDER BY time) AS step FROM ROWS"
    same(fleet, f"SELECT max(step), count(step) FROM ({steps})")
    walk = (
        "SELECT 1 AS n UNION ALL SELECT n + 1 FROM w JOIN ROWS ON co2 = n AND stream = 'rooms/d' WHERE n < 4"
    )
    same(fleet, f"WITH RECURSIVE w AS ({walk}) SELECT count(*) FROM w")


def test_a_stream_is_a_table_in_its_own_order_and_spelling(fleet):
    store, _ = fleet
    stored = store.read_series("rooms/b")
    pd.testing.assert_frame_equal(store.sql('SELECT * FROM "ROOMS/B"'), stored)
    chosen = store.sql(
        "SELECT TEMP, time AS When, co2 + 1, b.co2, co2 FROM 'edge/rooms/b' b WHERE co2 > ?", [2000]
    )
    assert list(chosen) == ["Temp", "When", "co2 + 1", "co2", "co2_1"]
    assert chosen["When"].tolist() == stored["Time"][stored["co2"] > 2000].tolist()


def test_only_what_is_needed_is_read(store):
    for day in range(3):
        store.write_series("a", readings(day, 5000 * day, 5000), mode="append")
    store.write_series("b", readings(4, 0, 5000))
    packs = sorted(store.path.glob("*/*.pack"))
    for pack in (packs[1], packs[3]):
        pack.write_bytes(bytes(pack.stat().st_size))
    answers = {
        "SELECT count(*) FROM series('*')": 20_000,
        "SELECT count(co2) FROM series('*') WHERE stream = 'a' AND time < '2026-01-02'": 1440,
        "SELECT count(*) FROM (SELECT co2 FROM a LIMIT 10)": 10,
    }
    assert {query: store.sql(query).iloc[0, 0] for query in answers} == answers
    with pytest.raises(rs.StoreError, match="damaged"):
        store.sql("SELECT stddev(co2) FROM a")


def test_the_plan_says_what_it_spares(fleet):
    def plan(query):
        return fleet[0].sql(f"EXPLAIN {query}")["plan"].iloc[-1]

    assert "2 streams, columns [co2], skipping" in plan(
        "SELECT co2 FROM series WHERE stream < 'rooms/c' AND co2 > 5"
    )
    assert "from outlines" in plan("SELECT stream, avg(co2) FROM series GROUP BY 1")
    assert "latest rows only" in plan("SELECT stream, arg_max(co2, time) FROM series GROUP BY 1")
    assert "latest rows only" in plan("SELECT co2 FROM series ORDER BY time DESC LIMIT 3")
    assert "a time range" in plan("SELECT co2 FROM series WHERE time > now() - INTERVAL '1 day'")


@pytest.mark.parametrize("seed", range(8))
def test_the_originals_lie_in_every_interval(store, seed):
    random, parts = np.random.default_rng(seed), []
    dtype = ["float64", "float32", "int64", "uint8"][seed % 4]
    for part, bound in enumerate(random.permutation(np.array([0, 0.3, 2.5, "1%", "30%"], object))):
        count = int(random.choice([50, 5000]))
        values = (random.normal(0, 1, count).cumsum() * random.choice([1, 20])).astype(
            "int64" if seed % 4 > 1 else dtype
        )
        parts.append(readings(0, 5000 * part, count)[["Time"]].assign(x=values.astype(dtype)))
        store.write_series("s", parts[-1], {"x": bound}, mode="append", pointwise=bool(seed & 4))
    written = pd.concat(parts, ignore_index=True).astype({"x": float})
    rows = store.sql("SELECT x, low(x) AS l, high(x) AS h, bound(x) AS b FROM s")
    assert written["x"].between(rows["l"], rows["h"]).all()
    assert ((written["x"] - rows["x"]).abs() <= rows["b"]).all()
    assert (rows["b"] == 0).any()

    figures = ", ".join(
        f"{name}({end}(x))" for name in ("sum", "avg", "min", "max") for end in ("low", "high")
    )
    ends = store.sql(
        f"SELECT date_trunc('day', time) AS day, {figures} FROM (SELECT * FROM s) GROUP BY 1 ORDER BY 1"
    )
    true = written.groupby(written["Time"].dt.floor("D"))["x"].agg(["sum", "mean", "min", "max"]).to_numpy()
    ends, rounding = ends.iloc[:, 1:].to_numpy(), 1e-12 * np.abs(true)
    assert (ends[:, 0::2] <= true + rounding).all()
    assert (true - rounding <= ends[:, 1::2]).all()


def test_bounds_and_units_travel_with_the_answer(store, tmp_path):
    rows = readings(1, 0, 100)
    store.write_series("a", rows, {"co2": 3, "Temp": "2%"}, unit={"co2": "ppm"}, keep_exact=True)
    store.write_series("a", readings(1, 100, 100), {"co2": 5}, mode="append", keep_exact=True)
    query = "SELECT max(co2) AS top, sum(co2) AS total, avg(temp) AS mean, min(temp) AS least FROM a"
    assert store.sql(query).attrs == {
        "bounds": {"top": "3, 5", "least": "2%"},
        "units": {"top": "ppm"},
        "stored_bounds": {"Temp": "2%", "co2": "3, 5"},
    }
    early = store.sql("SELECT co2 AS c FROM series('a') WHERE time < '2026-01-01 01:00'", kind="arrow")
    assert early.schema.field("c").metadata[b"ripplestream.bound"] == b"3"
    described = store.sql("DESCRIBE a", kind="arrow").to_pylist()[1]
    assert described == {"name": "co2", "type": "Int64", "unit": "ppm", "bound": "3, 5"}
    exact = store.sql("SELECT co2, bound(co2) AS b FROM a LIMIT 100", exact=True)
    assert exact["co2"].equals(rows["co2"])
    assert not exact["b"].any()
    assert "bounds" not in exact.attrs
    assert (
        store.sql("SELECT DISTINCT ON (stream) bound(co2) FROM series ORDER BY stream, time DESC").iloc[0, 0]
        == 5
    )
    assert store.sql("SELECT max(bound(b.co2)) OVER () FROM a JOIN a b USING (time) LIMIT 1").iloc[0, 0] == 5
    assert len(store.sql("SELECT * FROM a WHERE high(co2) > 1e9 ORDER BY low(co2)").columns) == 4

    command("sql", store.path, query, "-o", tmp_path / "out.parquet")
    assert pq.read_schema(tmp_path / "out.parquet").field("top").metadata[b"ripplestream.bound"] == b"3, 5"


def test_what_means_missing_is_null(store):
    store.write_series("a", np.tile([1.0, np.nan, -200.0, 3.0], 2000) * np.ones(8000), missing=-200)
    assert store.sql("SELECT count(*), count(value), avg(value) FROM a").iloc[0].tolist() == [8000, 4000, 2]
    assert store.sql("SELECT count(*) FROM a WHERE value IS NULL").iloc[0, 0] == 4000


def test_times_without_a_zone_are_in_the_streams(store):
    times = pd.date_range("2026-03-28", periods=72, freq="h", tz="Europe/Paris")
    store.write_series("a", pd.DataFrame({"time": times, "x": 1}))
    days = store.sql("SELECT date_trunc('day', time) AS day, sum(x) AS hours FROM a GROUP BY 1 ORDER BY 1")
    assert days["hours"].tolist() == [24, 23, 24, 1]
    assert store.sql("SELECT min(time) FROM a WHERE time >= '2026-03-29'").iloc[0, 0] == times[24]
    assert (
        store.sql("SELECT min(time) FROM a WHERE time >= ?", [datetime(2026, 3, 29, tzinfo=UTC)]).iloc[0, 0]
        == times[25]
    )


def test_the_tables_about_streams(fleet, store):
    listed = fleet[0].sql("SELECT stream, items, last_time FROM streams WHERE stream = 'rooms/c'")
    rows = fleet[0].read_series("rooms/c")
    assert listed.iloc[0].tolist() == ["rooms/c", len(rows), rows["Time"].max()]
    tagged = """SELECT stream, value, count(*) FROM series JOIN tags USING (stream)
        WHERE tag = 'floor' GROUP BY 1, 2"""
    assert fleet[0].sql(tagged).iloc[0].tolist() == ["rooms/a", "1", 15_000]

    rows = readings(1, 0, 3000)
    store.write_series("a", rows, {"co2": 50}, summary="1h")
    store.write_series("b", rows)
    with pytest.warns(rs.Notice, match="1 stream without summaries"):
        total = store.sql("SELECT sum(co2_sum) FROM summaries WHERE start >= '2026-01-02'").iloc[0, 0]
    assert total == rows["co2"][1440:].sum()


def test_frames_and_objects(store):
    frames = [np.full((48, 64, 3), level, np.uint8) for level in (100, 100, 200)]
    person, dog = {"label": "person", "score": 0.9}, {"label": "dog", "score": 0.3}
    seen = [[person, dog], [person, dog], []]
    store.write_video("door", frames, "semantic", detections=seen, fps=2, start="2026-01-05T08:00:00")
    listed = store.sql("SELECT frame, seconds, is_linked, linked_frame FROM door", kind="arrow").to_pydict()
    assert list(listed.values()) == [[0, 1, 2], [0, 0.5, 1], [False, True, False], [None, 0, None]]
    people = store.sql("SELECT label, max(time) AS last FROM objects('door') GROUP BY 1")
    assert people.iloc[:].to_numpy().tolist() == [["person", pd.Timestamp("2026-01-05 08:00:00.5")]]
    assert store.sql("SELECT count(DISTINCT label) FROM objects('*', 0.2)").iloc[0, 0] == 2


def test_streams_that_do_not_fit_each_other(store):
    store.write_series("a", {"x": [1], "T": [2], "t": [3], "stream": ["own"], "y": [1.5]}, unit={"y": "C"})
    store.write_series("b", {"x": ["one"], "y": [70]}, unit={"y": "F"})
    assert list(store.sql("SELECT * FROM series('a')")) == ["stream", "x", "T_1", "t_2", "stream_1", "y"]
    assert store.sql("SELECT x FROM series WHERE stream = 'a'")["x"].tolist() == [1]
    with pytest.warns(rs.Notice, match="in C in stream"):
        assert store.sql("SELECT y FROM series")["y"].tolist() == [1.5, 70]
    with pytest.raises(rs.UsageError, match='"x" holds Utf8 in stream "b"'):
        store.sql("SELECT x FROM series")


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT nope FROM series", "nope"),
        ("SELECT * FROM rooms/a", "double quotes"),
        ("SELECT * FROM nope", "rooms/a"),
        ("SELECT * FROM series('nope*')", "rooms/a"),
        ("SELECT * FROM series(5)", "single quotes"),
        ("SELECT low(co2 + 1) FROM series", "nothing made from one"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("SELECT ?", "no value"),
        ("SELECT 1 / 0", "zero"),
        ("DELETE FROM series", "only reads"),
        ("SELECT 1 INTO x", "only reads"),
        ("SELECT " + "1 + " * 1000 + "1", "levels"),
        ("SELECT " + "(" * 5000 + "1" + ")" * 5000, "brackets"),
        ("SELECT " + "1 + " * 100_000 + "1", "operators"),
        (
            "WITH t0 AS (SELECT 1), "
            + ", ".join(f"t{n + 1} AS (FROM t{n} UNION ALL FROM t{n})" for n in range(40))
            + " SELECT * FROM t40",
            "too large",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_query_is_told_why(fleet, query, words):
    with pytest.raises(rs.Error, match=words):
        fleet[0].sql(query)


def test_a_query_sees_one_commit_and_keeps_to_its_limits(store):
    store.write_series("a", readings(0, 0, 5000))
    batches = store.sql("SELECT co2 FROM a", kind="batches")
    store.write_series("a", readings(0, 5000, 10), mode="append")
    assert batches.read_all().num_rows == 5000
    endless = "SELECT sum(x.co2 * y.co2 * z.co2) FROM a x, a y, a z"
    with pytest.raises(rs.DataError, match="longer than its timeout"):
        store.sql(endless, timeout="200ms")
    with pytest.raises(rs.DataError, match="more memory"):
        store.sql("SELECT array_agg(x.co2) FROM a x, a y", memory="5MB")


def test_other_engines_query_a_fleet(fleet):
    store, peer = fleet
    rooms = rs.scan(store.path, "rooms/*", start="2026-01-02", columns=["co2", "time"])
    query = "SELECT stream, sum(co2) FROM {} WHERE time >= '2026-01-02' GROUP BY 1 ORDER BY 1"
    expected = peer.sql(query.format("rows")).fetchall()
    assert duckdb.sql(query.format("rooms")).fetchall() == expected
    assert duckdb.sql("SELECT count(*) FROM rooms a JOIN rooms b USING (stream, time)").fetchall() == [
        (pa.table(rooms).num_rows,)
    ]
    lazy = store.scan("rooms/*").lazy().filter(pl.col("Time") >= datetime(2026, 1, 2))
    assert lazy.group_by("stream").agg(pl.sum("co2")).sort("stream").collect().rows() == expected
    assert lazy.select("co2").head(3).collect().height == 3
    assert rooms.schema.field("co2").metadata[b"ripplestream.bound"] == b"3"


def test_a_polars_that_would_drop_filters_is_refused(fleet, monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.20.0")
    with pytest.raises(rs.UsageError, match=r"Polars 1\.22"):
        fleet[0].scan("rooms/*").lazy()


def command(*arguments, text=None):
    arguments = [sys.executable, "-m", "ripplestream", *map(str, arguments)]
    return subprocess.run(arguments, input=text, capture_output=True, text=True, check=True).stdout


def test_the_command_prints_and_writes(store, tmp_path):
    store.write_series("a", {"note": ["=1+1", "\x1b[2J", None], "x": [1.5, 20.0, 3.0]}, {"x": 1e-9})
    query = "SELECT note, round(x, 1) AS x, [1, 2] AS pair FROM a"
    assert command("sql", store.path, "-", text=f"-- a comment\n{query};").splitlines() == [
        "note          x  pair",
        "=1+1        1.5  [1, 2]",
        "\\u{1b}[2J  20.0  [1, 2]",
        "            3.0  [1, 2]",
        "(3 rows; x is stored within 0.000000001)",
    ]
    assert command("sql", store.path, query, "-o", "-").splitlines()[1] == '\'=1+1,1.5,"[1, 2]"'
    assert json.loads(command("sql", store.path, query, "--json").splitlines()[2])["note"] is None
    assert "wrote 3 rows" in command("sql", store.path, query, "-o", tmp_path / "out.jsonl")
    for arguments in (
        [tmp_path / "absent", "SELECT 1"],
        [store.path, "SELECT 1 / 0", "-o", tmp_path / "bad.csv"],
    ):
        with pytest.raises(subprocess.CalledProcessError):
            command("sql", *arguments)
    assert not (tmp_path / "bad.csv").exists()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(n) FROM large",
        "SELECT sum(n) FROM large WHERE n > 0 GROUP BY n > 1",
        "SELECT sum(n) OVER (ORDER BY n ROWS 9 PRECEDING) FROM large",
        "SELECT (SELECT sum(DISTINCT n) FROM large)",
        "SELECT n + n FROM large",
        "SELECT count(*) FROM large WHERE n * 4 > 0",
        "SELECT -n - n FROM large",
        "SELECT 9223372036854775807 + 1",
    ],
)
def test_whole_numbers_never_wrap(tmp_path, query):
    with rs.Store(tmp_path / "store") as store:
        store.write_series("large", {"n": 2**62 + np.arange(5000)})
        with pytest.raises(rs.DataError, match=r"too large.*DECIMAL"):
            store.sql(query)


def test_a_sum_that_fits_is_exact_whatever_it_passes_on_the_way(tmp_path):
    with rs.Store(tmp_path / "store") as store:
        for sign in (1, -1):
            store.write_series("large", {"n": sign * 2**62 + np.arange(5000)}, mode="append")
        answer = store.sql("SELECT sum(n) AS total, sum(n % 2 * 0 + 1) + 1 FROM large")
    assert list(answer.dtypes) == ["int64", "int64"]
    assert list(answer.iloc[0]) == [5000 * 4999, 10_001]
