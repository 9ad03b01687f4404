"""The core's Spark job. For each replica it prints the busiest streams of each period, as JSON.

Usage: hotspots.py SECONDS COUNT (values:REPLICA | summaries:REPLICA)...
"""

import json
import os
import sys

from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as sql

import ripplestream.spark

SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.session.timeZone": "UTC",
}


def busiest(spark: SparkSession, source: str, seconds: int, count: int) -> list[list[str]]:
    kind, replica = source.split(":", 1)
    rows = spark.read.format("ripplestream").load(replica, summary=kind == "summaries")
    time, value = ("start", "average_sum") if kind == "summaries" else ("time", "average")
    periods = rows.groupBy(sql.window(time, f"{seconds} seconds").start.alias("period"), "stream")
    # Rounding keeps the order of the additions from settling a tie.
    totals = periods.agg(sql.round(sql.sum(value), 6).alias("total"))
    rank = sql.row_number().over(Window.partitionBy("period").orderBy(sql.desc("total"), "stream"))
    ranked = totals.withColumn("rank", rank).filter(sql.col("rank") <= count).collect()
    rankings: dict[object, list[str]] = {}
    for row in sorted(ranked, key=lambda row: (row.period, row.rank)):
        rankings.setdefault(row.period, []).append(row.stream)
    return list(rankings.values())


def main() -> None:
    seconds, count, *sources = sys.argv[1:]
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    with SparkSession.builder.master("local[*]").config(map=dict(SETTINGS)).getOrCreate() as spark:
        ripplestream.spark.register(spark)
        print(json.dumps([busiest(spark, source, int(seconds), int(count)) for source in sources]))


if __name__ == "__main__":
    main()
