"""The examples in the manual run."""

import re
from pathlib import Path

import pandas as pd
from two_edges import day


def run_examples(page, heading="# "):
    """Runs the Python examples under a heading of a page in `docs`, and returns what they define."""
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    level = heading.split()[0]
    section = re.search(rf"^{heading}.*?(?=^{level} |\Z)", text, re.MULTILINE | re.DOTALL)[0]
    names = {}
    for code in re.findall(r"```python\n(.*?)```", section, re.DOTALL):
        exec(code, names)
    return names


def test_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples("python.md")
    assert len(names["morning"]) == 360


def test_plugins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples("plugins.md")
    assert len((tmp_path / "bus-7.jsonl").read_text().splitlines()) == 1000
    assert 5 <= names["tuning"].recommended.settings["tolerance"] <= 10


def test_dask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "archive").mkdir()
    pd.concat([day(-1), day(0)]).to_csv("archive/pump-1.csv", index=False)
    names = run_examples("spark-dask.md", "## Dask")
    assert (names["stats"].items, len(names["rows"])) == (48, 24)


def test_sql(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples("sql.md")
    assert len(names["latest"]) == 3
    assert names["by_duckdb"] == names["by_polars"].rows()
