"""The notebooks run from top to bottom, on the public data and without it."""

import os
from pathlib import Path

import nbclient
import nbformat
import pytest
from conftest import need

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


@pytest.mark.parametrize("has_data", [True, False], ids=["public", "generated"])
@pytest.mark.parametrize("name", ["citypulse", "kitti"])
def test_a_notebook_runs(name, has_data, tmp_path, monkeypatch):
    if has_data:
        need(os.environ.get("RIPPLESTREAM_DATA"), "this needs the public data at RIPPLESTREAM_DATA")
    else:
        monkeypatch.setenv("RIPPLESTREAM_DATA", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "outputs would hold the public data"

    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("is not here" in output.get("text", "") for output in outputs) is not has_data
    assert any("Recommended" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 4
