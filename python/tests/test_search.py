"""Searching a store, and finding duplicates."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import image
from numpy.lib.stride_tricks import sliding_window_view

import ripplestream as rs


def scene(seed):
    return np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8).repeat(8, 0).repeat(8, 1)


def standard(windows):
    return (windows - windows.mean(-1, keepdims=True)) / windows.std(-1, keepdims=True)


@pytest.mark.parametrize("normalize", [False, True])
def test_similar_gives_what_numpy_does_on_the_values_that_are_read_back(store, normalize):
    rng = np.random.default_rng(1)
    times = pd.date_range("2026-03-28", periods=40_000, freq="min", tz="CET")
    for name in "ab":
        table = pd.DataFrame({"co2": rng.normal(size=len(times)).cumsum(), "heat": 1.0}, times)
        store.write_series(f"rooms/{name}", table[:30_000], error={"co2": 0.1})
        store.write_series(f"rooms/{name}", table[30_000:], error={"co2": 0.1}, mode="append")
    like = table["co2"].iloc[29_980:30_030]
    shape = standard if normalize else np.asarray
    windows = {name: sliding_window_view(store.read_series(name)["co2"], 50) for name in store.streams()}
    left = {name: np.linalg.norm(shape(it) - shape(like.to_numpy()), axis=1) for name, it in windows.items()}

    found = store.similar("rooms/*", like, k=6, normalize=normalize)
    assert list(found.columns) == ["stream", "offset", "time", "distance"]
    assert len(found) == 6
    for match in found.itertuples():
        assert match.distance == pytest.approx(min(map(np.min, left.values())))
        assert (match.offset, match.time) == (left[match.stream].argmin(), times[match.offset])
        left[match.stream][max(0, match.offset - 49) : match.offset + 50] = np.inf
    assert str(found["time"].dt.tz) == "CET"
    drawn = store.plot(found.head(1)).axes[0].lines[-1].get_ydata()
    assert drawn.tolist() == windows["rooms/b"][29_980].tolist()


def test_a_pattern_is_any_row_of_numbers_and_a_series_needs_no_times(store):
    store.write_series("tank", np.array([0.0, 1, 2, 9, 0]))
    for like in [(2, 9), np.array([[2], [9]]), pl.Series("other", [2, 9]), pd.DataFrame({"a": [2, 9]})]:
        found = store.similar("tank", like, k=1)
        assert found["offset"].tolist() == [2]
        assert found["time"].isna().all()
    assert "row 2" in store.plot(found).axes[0].get_title("left")
    assert store.similar("tank", range(9)).empty
    for like in [[], [1, np.nan], ["a"], 5, np.zeros((2, 2))]:
        with pytest.raises(rs.Error):
            store.similar("tank", like)
    with pytest.raises(rs.UsageError, match="window"):
        store.unusual("tank", "1h")


def test_frames_are_searched_for_an_array_and_each_result_is_drawn(store):
    store.write_video("door", [scene(seed) for seed in (1, 1, 2, 3, 3, 2, 1)], fps=3)
    found = store.similar("door", scene(2), k=2, embedder="gist")
    assert found[["offset", "distance"]].values.tolist() == [[2, 0], [5, 0]]
    assert found["time"].tolist() == pytest.approx([2 / 3, 5 / 3])
    assert (store.plot(found).axes[1].images[0].get_array() == scene(2)).all()
    odd = store.unusual("door", window=2, k=1, embedder="gist")
    assert odd["offset"].tolist() == [3]
    assert store.plot(store.similar("door", scene(1), k=1, embedder="gist")).axes[0].images

    events = store.find("door", "motion", gap=0)
    assert events["frames"].tolist() == [2, 2]
    assert events["date"].isna().all()
    assert len(store.plot(events).axes[0].collections[0].get_paths()) == 2
    assert store.plot(store.find("door", "motion", stop=0.5)).axes


def test_duplicates_are_a_table_with_a_row_for_each_copy(tmp_path):
    files = {"train/a.png": scene(1), "train/b.png": scene(2), "val/c.png": scene(1)[::2, ::2]}
    for name, pixels in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        image.imsave(tmp_path / name, pixels)
    for inputs in ([tmp_path / "train", tmp_path / "val"], tmp_path, tmp_path.glob("*/*.png")):
        found = rs.find_duplicates(inputs, embedder="gist")
        assert list(found.columns) == ["file", "duplicate_of", "distance"]
        assert found.iloc[:, :2].values.tolist() == [[f"{tmp_path}/val/c.png", f"{tmp_path}/train/a.png"]]
    assert rs.find_duplicates(tmp_path / "train", tmp_path / "page.html", embedder="gist").empty
    assert "0 duplicates among 2 images" in (tmp_path / "page.html").read_text()
