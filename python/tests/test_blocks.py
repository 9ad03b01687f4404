"""A series exported as aligned blocks, which NumPy reads back."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import ripplestream as rs


def column(folder, name):
    parts = []
    for files in json.loads((folder / "manifest.json").read_text())["columns"][name]:
        mask = np.load(folder / files["missing"]) if "missing" in files else False
        parts.append(np.ma.array(np.load(folder / files["values"]), mask=mask))
    return np.ma.concatenate(parts)


def test_every_column_comes_back_whatever_its_type_name_and_commit(store, tmp_path):
    rows = pd.DataFrame(
        {
            "time": pd.date_range("2026-01-01", periods=10, freq="h"),
            "../up": np.linspace(-1, 1, 10, dtype="float32"),
            "__/up": pd.array([1, 2, 3, 4, None, -6, 7, 8, 9, 10], "Int16"),
            "Ø" * 300: np.arange(10, dtype="uint64") + 2**63,
            "state": list("abcdefghij"),
        }
    )
    for part in (rows[:3], rows[3:]):
        store.write_series("pump", part.reset_index(drop=True), mode="append")
    out = tmp_path / "out"
    assert store.export("pump", out, blocks=4) == 10
    for name in rows.columns[1:4]:
        values = column(out, name)
        assert values.tolist() == [None if value is pd.NA else value for value in rows[name]]
        assert values.dtype == str(rows[name].dtype).lower()
    names = sorted(file.name for file in (out / "3-___up").iterdir())
    assert names == ["000000.npy", "000001.missing.npy", "000001.npy", "000002.npy"]
    assert pd.read_parquet(out / "others.parquet").to_dict("list") == rows[["time", "state"]].to_dict("list")
    assert "DELTA_BINARY_PACKED" in pq.read_metadata(out / "others.parquet").row_group(0).column(0).encodings
    store.export("pump", tmp_path / "late", blocks=4, start="2026-01-01 07:00", columns="__/up")
    assert column(tmp_path / "late", "__/up").tolist() == [8, 9, 10]


@pytest.mark.parametrize(("error", "distinct"), [(0, 20), (0.1, 1)])
def test_days_that_were_linked_are_equal_files(store, tmp_path, error, distinct):
    pressure = rs.datasets.pumps(1, days=20)["pressure"].to_numpy()
    store.write_series("pump", rs.dedup_series(pressure, error, window=1440).values)
    command = ["export", store.path, "--stream", "pump", "--blocks", "1440", "-o", tmp_path / "out"]
    subprocess.run([sys.executable, "-m", "ripplestream", *command], check=True)
    blocks = [file.read_bytes() for file in (tmp_path / "out").glob("*/*.npy")]
    assert (len(blocks), len(set(blocks))) == (20, distinct)


@pytest.mark.parametrize(
    ("name", "output", "blocks", "message"),
    [
        ("numbers", "out", 0, "from 1 to 65536 values"),
        ("numbers", "out", 2**40, "from 1 to 65536 values"),
        ("numbers", "out.csv", 4, "go to a folder"),
        ("words", "out", 4, "no column has any"),
    ],
)
def test_misuse_writes_nothing(store, tmp_path, name, output, blocks, message):
    store.write_series("numbers", [1, 2])
    store.write_series("words", pd.DataFrame({"word": ["a"]}))
    with pytest.raises(rs.UsageError, match=message):
        store.export(name, tmp_path / output, blocks=blocks)
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
