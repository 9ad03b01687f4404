"""The examples in the manual run."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import tutorials
from conftest import need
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


def outline(text):
    """Without sizes and errors, which differ a little with the libraries and with the moments of commits."""
    return re.sub(r"(under )?-?(\d[\d.]* [kM]?B|[\d.]+%|\d+\.\d+)", "N", text).split()


@pytest.mark.parametrize("page", tutorials.PAGES, ids=lambda page: page.stem)
def test_a_tutorial_prints_what_it_shows(page, tmp_path):
    need(page.stem != "gateway" or shutil.which("mosquitto_pub"), "this needs Mosquitto and its clients")
    for printed, shown in zip(tutorials.run(page, tmp_path), tutorials.shown(page), strict=True):
        assert shown is None or outline(printed) == outline(shown)
    assert all(source.exists() for _, source in tutorials.pictures(page, tmp_path))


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
