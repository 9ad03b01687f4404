"""Parquet files as pandas writes them."""

from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ripplestream as rs

TIMES = pd.to_datetime(["2024-03-13 07:05", "2024-03-14 19:00"]).tolist()


@pytest.fixture
def ingest(store, tmp_path):
    def ingest(columns, **options):
        pd.DataFrame({**columns, "v": [1, 2]}).to_parquet(tmp_path / "t.parquet")
        store.ingest(tmp_path / "t.parquet", **options)
        return store.read_series("t", start="2024-03-14")

    return ingest


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"at": TIMES}, {}),
        ({"timestamp": ["2024-03-13T07:05:00", "2024-03-14T19:00:00"]}, {}),
        ({"Date": ["13/03/2024", "14/03/2024"], "Time": ["07:05", "19:00"]}, {}),
        ({"ts": [1710313500000, 1710442800000]}, {}),
        ({"epoch": [1710313500.0, 1710442800.0]}, {}),
        ({"sent": TIMES[::-1], "n": [1710313500, 1710442800]}, {"time": "n"}),
    ],
)
def test_a_time_may_be_typed_spelled_or_counted(ingest, columns, options):
    late = ingest(columns, **options)
    assert late["v"].tolist() == [2]
    assert late.iloc[0, -2].tz_localize(None) == TIMES[1]


def test_what_is_ambiguous_is_named(ingest):
    with pytest.raises(rs.DataError, match="date_order="):
        ingest({"date": ["01/02/2024", "03/02/2024"]})
    with pytest.raises(rs.DataError, match='no column "when"'):
        ingest({"at": TIMES}, time="when")


def test_a_far_time_as_spark_writes_it_keeps_its_year(store, tmp_path):
    until = [datetime(2024, 3, 14, 19), datetime(9999, 12, 31)]
    rows = pa.table({"at": TIMES, "until": until})
    pq.write_table(rows, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    store.ingest(tmp_path / "t.parquet", time="at")
    assert [time.year for time in store.read_series("t")["until"]] == [2024, 9999]
