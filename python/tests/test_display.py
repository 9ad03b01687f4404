"""What a notebook shows: summaries, plots and progress."""

import io
import re
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest

import ripplestream as rs

AWKWARD = r"<img src=x onerror=alert(1)> & $\nonsense$"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def cells(result):
    table = ElementTree.fromstring(result._repr_html_())
    assert {element.tag for element in table.iter()} <= {"table", "caption", "tr", "th", "td"}
    return [[cell.text for cell in row] for row in table.iter("tr")]


def drawn(result, **options):
    ax = result.plot(**options)
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return ax


def test_figures_show_users_text_as_text(store):
    store.write_series(AWKWARD, {AWKWARD: np.arange(5000) % 100}, error=2)
    store.write_series("exact", np.zeros(9000))
    stats = store.stats()
    _, whole, awkward, exact = cells(stats)
    assert cells(store) == cells(stats)
    assert (whole[:2], exact[-2:]) == (["All", "14,000"], ["0", "kept"])
    assert (awkward[0], awkward[3], awkward[-2:]) == (AWKWARD, "40.0 kB", [f"2 in {AWKWARD}", "gone"])
    assert f"({whole[5]} saved)" in repr(stats)
    assert cells(stats.streams[0])[1] == awkward
    bars = {bars.get_label(): list(bars.datavalues) for bars in drawn(stats).containers}
    assert bars["in"] == [72_000, 40_000]
    assert bars["stored"] == [stream.bytes_stored for stream in stats.streams[::-1]]
    store.close()
    assert store._repr_html_() is None


@pytest.mark.parametrize(("kept", "all", "share"), [(28, 108, "74.1%"), (1, 2500, "99.9%")])
def test_a_table_and_its_text_agree(store, kept, all, share):
    class Equal(rs.Plugin):
        kind = "equal"

        def signature(self, item):
            return item

        def accept(self, item, representative):
            return item == representative

    stats = store.write_items("codes", [number % kept for number in range(all)], Equal())
    assert cells(stats)[1][2] == f"{all - kept:,} ({share})"
    assert f"({share})" in repr(stats)


def test_a_rewritten_series_shows_its_copies():
    frame = pd.DataFrame(
        {"id": range(6), AWKWARD: [10, 20, 50, 50, 11, 19]},
        index=pd.date_range("2026-01-05", periods=6, tz="CET"),
    )
    result = rs.dedup_series(frame, error={AWKWARD: 1}, window=2)
    assert cells(result)[1:] == [["id", "3", "0 (0.0%)", "0"], [AWKWARD, "3", "1 (33.3%)", "1"]]
    original, copies = drawn(result).lines
    assert original.get_xdata()[0] == np.datetime64("2026-01-05")
    assert original.get_ydata().tolist() == frame[AWKWARD].tolist()
    np.testing.assert_array_equal(copies.get_ydata(), [np.nan] * 4 + [10, 20])
    with pytest.raises(rs.UsageError, match="there is no column 'v'"):
        result.plot("v")


def test_frames_transfers_and_prunes_show(store, tmp_path):
    frames = rs.dedup_frames([np.full((48, 64, 3), level, np.uint8) for level in (100, 110, 200, 100)])
    assert cells(frames)[1] == ["4", "2", "2 (50.0%)", "10"]
    assert drawn(frames).lines[0].get_xdata().tolist() == [0, 2]
    store.write_series("s", [1, 2])
    sent, pruned = store.push(tmp_path / "core"), store.prune(older_than="0s")
    assert cells(sent)[1][:3] == ["1", str(sent.files), f"{sent.bytes} B"]
    assert list(drawn(pruned).containers[0].datavalues) == [pruned.bytes_freed, pruned.bytes]
    given = plt.subplots()[1]
    assert sent.plot(ax=given) is given


def test_empty_results_show(store):
    for result in (store.stats(), rs.dedup_series([]), rs.dedup_frames([])):
        assert "0" in cells(result)[1]
        assert drawn(result).get_title(loc="left").startswith("0 ")


def test_a_notebook_has_a_bar_while_work_is_slow(tmp_path):
    code = """
import time, numpy as np, ripplestream as rs

class Slow(list):
    def __iter__(self):
        for frame in super().__iter__():
            time.sleep(0.02)
            yield frame

rs.dedup_frames(Slow([np.zeros((16, 16, 3), np.uint8)] * 80))
"""
    shown = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *rest):
            if message["msg_type"] == "update_display_data":
                shown.append(message["content"]["data"]["text/html"])
            return super().process_message(message, *rest)

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    bar, result = Client(notebook, resources={"metadata": {"path": tmp_path}}).execute().cells[0].outputs
    shares = [float(re.match('<progress value="([0-9.]+)"', html)[1]) for html in shown[:-1]]
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] <= 1
    assert shown[-1] == bar.data["text/html"] == ""
    assert "79 of 80 frames linked" in result.data["text/html"]
