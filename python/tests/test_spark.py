"""A real Spark in local mode. Each query takes a second or two, so each checks as much as it can."""

import datetime as dt
import doctest
import shutil
import sys
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from conftest import need
from two_edges import day, replicate

import ripplestream as rs


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    need(shutil.which("java"), "Spark needs Java")
    from pyspark.sql import SparkSession

    import ripplestream.spark

    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": "America/Lima",
        "spark.sql.warehouse.dir": str(folder),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    ripplestream.spark.register(session)
    yield session
    session.stop()


def load(spark, path, **options):
    return spark.read.format("ripplestream").load(str(path), **options)


@pytest.fixture
def core(tmp_path):
    return replicate(tmp_path)


def test_a_replica_is_one_table_however_often_it_is_queried(spark, core):
    rows = load(spark, core, partitionRows=1)
    assert rows.schema.simpleString() == (
        "struct<writer:string,stream:string,offset:bigint,time:timestamp_ntz,flow:double,hot:boolean>"
    )
    with rs.Store(core, writer="core") as store:
        store.write_series("pump", day(9))
    assert rows.filter("writer = 'west' and time >= '2026-01-07'").count() == 24
    read = rows.selectExpr("*", "spark_partition_id() as part").toArrow().to_pandas()
    assert read.groupby("part").size().tolist() == [24] * 6
    east, west = (own.reset_index() for _, own in read.groupby("writer"))
    written = pd.concat(map(day, range(3)), ignore_index=True)
    assert east.offset.tolist() == list(range(72))
    assert east.time.tolist() == west.time.tolist() == written.time.tolist()
    assert east.flow.tolist() == (west.flow - 0.5).tolist() == written.flow.tolist()
    assert east.hot.tolist() == [None] * 48 + [True] * 24


def test_filters_leave_out_streams_and_blocks(spark, core):
    rows = load(spark, core, partitionRows=1, pushFilters=True, columns="time")
    rows = rows.filter("writer in ('west', 'north') and stream like 'pu%' and time > '2026-01-06 22:00'")
    read = rows.selectExpr("*", "spark_partition_id() as part").toArrow()
    assert read.column_names == ["writer", "stream", "offset", "time", "part"]
    assert read["offset"].to_pylist() == list(range(47, 72))
    assert read["part"].to_pylist() == [0] + [1] * 24


def test_a_read_fails_if_rows_go_before_its_first_action(spark, store):
    for name in ("a", "b"):
        store.write_series(name, day(0))
    rows = load(spark, store.path)
    store.write_series("a", day(1), mode="replace")
    with pytest.raises(Exception, match="after the source was loaded"):
        rows.count()


def test_summaries_are_merged_across_commits(spark, core):
    [week] = load(spark, core, summary=True, stream="east/pump", columns="flow").collect()
    assert tuple(week) == ("east", "pump", dt.datetime(2026, 1, 5), 72, 3 * 276 + 24 * 300, 0, 223)


def test_no_value_changes_on_the_way(spark, store):
    instant = pd.Timestamp("2026-03-29 03:00:00.000001", tz="Europe/Oslo")
    columns = {
        "at": pa.array([instant], pa.timestamp("ns", "Europe/Oslo")),
        "fine": pa.array([-1], pa.timestamp("ns")),
        "large": pa.array([2**64 - 1], pa.uint64()),
        "byte": pa.array([255], pa.uint8()),
        "day": [dt.date(1500, 1, 1)],
        "clock": pa.array([1], pa.time64("ns")),
        "took": pa.array([90], pa.duration("s")),
        "price": [Decimal("1.10")],
        "Stream": ["its own"],
        "nothing": [None],
    }
    store.write_series("kinds", pa.table(columns))
    with pytest.raises(Exception, match=r"column 'fine' holds timestamp\[ns\].*set the option nanoseconds"):
        load(spark, store.path).collect()
    [row] = load(spark, store.path, nanoseconds="truncate").toArrow().drop_columns("writer").to_pylist()
    assert row == {
        "stream": "kinds",
        "offset": 0,
        "at": instant,
        "fine": dt.datetime(1969, 12, 31, 23, 59, 59, 999_999),
        "large": 2**64 - 1,
        "byte": 255,
        "day": dt.date(1500, 1, 1),
        "clock": "00:00:00.000000001",
        "took": dt.timedelta(seconds=90),
        "price": Decimal("1.10"),
        "Stream_": "its own",
        "nothing": None,
    }
    [row] = load(spark, store.path, nanoseconds="long", columns="at,fine").collect()
    assert (row.at, row.fine) == (instant.value, -1)


def test_the_example_runs(spark, doctest_namespace):
    result = doctest.testmod(rs.spark, extraglobs={**doctest_namespace, "spark": spark})
    assert (result.attempted, result.failed) == (4, 0)


def test_a_misspelt_option_is_refused(spark, core):
    with pytest.raises(Exception, match="there is no option 'streams'"):
        load(spark, core, streams="pump")


def test_a_query_resumes_with_nothing_lost_or_repeated(spark, store, tmp_path):
    seen = {}

    def start(**options):
        def take(rows, number):
            seen[number] = sorted((row.stream, row.offset, row.asDict().get("hot")) for row in rows.collect())

        rows = spark.readStream.format("ripplestream").load(str(store.path), **options)
        return rows.writeStream.foreachBatch(take).option("checkpointLocation", str(tmp_path / "checkpoint"))

    def rows(stream, number, hot=None):
        return [(stream, offset, hot) for offset in range(24 * number, 24 * number + 24)]

    store.write_series("a", day(0))
    query = start().start()
    try:
        query.processAllAvailable()
        store.write_series("b", day(0))
        query.processAllAvailable()
        assert seen == {0: rows("a", 0), 1: rows("b", 0)}
        # The batch is planned, and then fails, so it is what the next run begins with.
        store.write_series("a", day(1, hot=True), mode="append")
        with pytest.raises(Exception, match="has a new column, 'hot'"):
            query.processAllAvailable()
    finally:
        query.stop()

    store.write_series("b", day(1), mode="append")
    store.compact()
    start().trigger(availableNow=True).start().awaitTermination()
    assert (seen.pop(2), seen.pop(3)) == (rows("a", 1, hot=True), rows("b", 1))

    store.write_series("a", day(2), mode="append")
    store.prune(max_size=0, discard="unreplicated")
    store.write_series("a", day(3), mode="append")
    with pytest.raises(Exception, match=r"commit 5 of .* was pruned"):
        start().trigger(availableNow=True).start().awaitTermination()
    start(failOnDataLoss=False).trigger(availableNow=True).start().awaitTermination()
    assert seen == {0: rows("a", 0), 1: rows("b", 0), 4: rows("a", 3)}


def test_deleted_rows_are_left_out(spark, tmp_path):
    with rs.Store(tmp_path / "store") as store:
        store.write_series("pump", {"time": pd.date_range("2026-01-01", periods=4), "flow": [4, 9, 7, 5]})
        store.delete("pump", start="2026-01-02", stop="2026-01-04")
    assert [(row.offset, row.flow) for row in load(spark, tmp_path / "store").collect()] == [(0, 4), (3, 5)]
