"""The loaders of series, on files that are laid out as their publishers do, and the generators."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import need

import ripplestream as rs
from ripplestream import datasets

TRAFFIC = (
    "status,avgMeasuredTime,avgSpeed,extID,medianMeasuredTime,TIMESTAMP,vehicleCount,_id,REPORT_ID\n"
    "OK,66,56,668,66,2014-02-13T11:35:00,7,190000,{0}\n"
    "OK,69,53,668,69,2014-02-13T11:30:00,5,190449,{0}\n"
)
POLLUTION = (
    "ozone,particullate_matter,carbon_monoxide,sulfure_dioxide,nitrogen_dioxide,longitude,latitude,timestamp\n"
    "72,84,29,79,49,10.17,56.20,2014-08-01 00:05:00\n"
)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


@pytest.fixture
def traffic(tmp_path):
    folder = tmp_path / "citypulse-traffic"
    for sensor in (158355, 9):
        write(folder / f"traffic_feb_june/trafficData{sensor}.csv", TRAFFIC.format(sensor))
    write(folder / "trafficMetaData.csv", "POINT_1_STREET,REPORT_ID\nSøftenvej,9\n")
    write(folder / "traffic_feb_june/._trafficData9.csv", "\0\5\26\7")
    return folder


def test_traffic_keeps_its_rows_in_order_and_is_found_from_any_level(traffic, monkeypatch):
    rows = datasets.citypulse_traffic(traffic)
    assert rows["sensor"].tolist() == ["9", "9", "158355", "158355"]
    assert rows["vehicleCount"].tolist() == [7, 5, 7, 5]
    assert rows.index[:2].tolist() == [pd.Timestamp("2014-02-13 11:35"), pd.Timestamp("2014-02-13 11:30")]
    monkeypatch.setenv("RIPPLESTREAM_DATA", str(traffic.parent))
    for path in (None, traffic.parent, traffic / "traffic_feb_june"):
        pd.testing.assert_frame_equal(datasets.citypulse_traffic(path), rows)


def test_sensors_are_chosen_by_name_or_by_count(traffic):
    assert datasets.citypulse_traffic(traffic, sensors=[158355, 9])["REPORT_ID"].tolist()[::2] == [158355, 9]
    assert datasets.citypulse_traffic(traffic, first=1)["REPORT_ID"].tolist() == [9, 9]
    with pytest.raises(rs.UsageError, match='no sensor "7"; choose from 9, 158355'):
        datasets.citypulse_traffic(traffic, sensors=7)
    for wrong in ({"first": 0}, {"first": 1.5}, {"sensors": []}):
        with pytest.raises(rs.UsageError):
            datasets.citypulse_traffic(traffic, **wrong)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.replace(",", ";"),
        lambda text: text.lower().replace("ok", "OK"),
        lambda text: text.split("\n", 1)[1],
    ],
)
def test_a_file_that_was_saved_otherwise_reads_the_same(traffic, tmp_path, respell):
    file = write(tmp_path / "AarhusTrafficData9.stream", respell(TRAFFIC.format(9)))
    pd.testing.assert_frame_equal(
        datasets.citypulse_traffic(file), datasets.citypulse_traffic(traffic, sensors=9)
    )


def test_a_set_that_is_absent_or_wrong_says_so(tmp_path, monkeypatch):
    monkeypatch.delenv("RIPPLESTREAM_DATA", raising=False)
    with pytest.raises(FileNotFoundError, match=r"RIPPLESTREAM_DATA is not set.*download greend"):
        datasets.greend()
    with pytest.raises(FileNotFoundError, match=r"nothing like trafficData158324\.csv"):
        datasets.citypulse_traffic(tmp_path)
    write(tmp_path / "trafficData1.csv", POLLUTION)
    with pytest.raises(rs.DataError, match=r"trafficData1\.csv: it has no column"):
        datasets.citypulse_traffic(tmp_path)
    write(tmp_path / "pollutionData1.csv", POLLUTION.replace("2014-08-01", "01/08/2014"))
    with pytest.raises(rs.DataError, match=r"day or its month first.*read it with ingest"):
        datasets.citypulse_pollution(tmp_path)


def test_pollution_has_its_time_last(tmp_path):
    write(tmp_path / "pollution/pollutionData158324.csv", POLLUTION)
    rows = datasets.citypulse_pollution(tmp_path)
    assert rows.loc["2014-08-01 00:05:00", ["sensor", "ozone", "latitude"]].tolist() == ["158324", 72, 56.2]


def test_tracebase_has_the_day_first_and_a_sensor_for_each_plug(tmp_path):
    write(tmp_path / "complete/Lamp/dev_72882E_2012.05.02.csv", "02/05/2012 00:00:01;40;38\n" * 2)
    write(tmp_path / "complete/Lamp/dev_72882E_2012.05.01.csv", "01/05/2012 00:00:01;2;0\n" * 2)
    write(tmp_path / "incomplete/Lamp/dev_72882E_2012.05.03.csv", "03/05/2012 00:00:01;9;9\n" * 2)
    rows = datasets.tracebase(tmp_path, sensors="Lamp/72882E")
    assert rows.index.strftime("%m-%d").tolist() == ["05-01", "05-01", "05-02", "05-02"]
    assert rows[["watts_1s", "watts_8s"]].to_numpy()[1:3].tolist() == [[2, 0], [40, 38]]
    assert datasets.tracebase(tmp_path, sensors="lamp")["sensor"].nunique() == 2


def test_greend_follows_its_headers_and_leaves_out_what_a_power_cut_damaged(tmp_path):
    lines = [
        "timestamp,A,B",
        "1386374137.12285,1.5,NULL",
        "1386374138.1,2.5",
        "1386374139.1,3.5,41386374140.1,5,6",
        "1386374141.1,7,1\0\0\0timestamp,C,A",
        "1386374142.5,8,9",
        "1386374143.5,10,1",
    ]
    write(tmp_path / "building3/dataset_2013-12-07.csv", "\n".join(lines))
    write(tmp_path / "building3/dataset_2013-12-08.csv", "")
    write(tmp_path / "building3/dataset_2013-12-09.csv", "timestamp,B\n1386547183,4\n")
    write(tmp_path / "building0/dataset_2013-12-07.csv", "timestamp,Z\n1386547183,4\n")
    with pytest.warns(rs.Notice, match=r"on 4 of its lines from line 3\n.*12-08\.csv: it has no rows"):
        rows = datasets.greend(tmp_path, building=3)
    assert list(rows.columns) == ["A", "B", "C"]
    nan = np.nan
    np.testing.assert_array_equal(rows.to_numpy(float), [[1.5, nan, nan], [9, nan, 8], [nan, 4, nan]])
    assert rows.index[0].timestamp() == 1386374137.12285
    assert list(datasets.greend(tmp_path).columns) == ["Z"]


def test_the_real_files_read_as_pandas_reads_them():
    data = Path(os.environ.get("RIPPLESTREAM_DATA", "absent"))
    need(data.is_dir(), "RIPPLESTREAM_DATA does not name the data sets")
    rows = datasets.citypulse_traffic(sensors=158324)
    plain = pd.read_csv(next(data.glob("citypulse-traffic/**/*158324.*")), parse_dates=["TIMESTAMP"])
    assert rows["avgSpeed"].tolist() == plain["avgSpeed"].tolist()
    assert rows.index.tolist() == plain["TIMESTAMP"].tolist()
    files = sorted(data.glob("greend/building0*/*.csv"))[:2]
    plain = pd.concat(map(pd.read_csv, files))
    rows = datasets.greend(building=0, days=2)
    np.testing.assert_allclose(rows.to_numpy(float), plain[rows.columns].to_numpy(float), rtol=1e-14)


def test_the_generators_repeat_themselves():
    rows = datasets.pumps(2, days=3)
    pd.testing.assert_frame_equal(rows, datasets.pumps(2, days=3))
    days = rows[rows["sensor"] == "pump-2"]["pressure"].to_numpy().reshape(3, -1)
    assert 0 < np.ptp(days, axis=0).max() < 0.042 < np.ptp(days)
    one, again, other = (datasets.street(2, seed=seed, width=32, height=18) for seed in (1, 1, 2))
    assert np.array_equal(one, again)
    assert not np.array_equal(one, other)


def test_importing_the_package_does_not_import_pandas():
    code = "import sys, ripplestream; print(ripplestream.datasets.__name__, 'pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "ripplestream.datasets False\n"
