import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure

import ripplestream as rs

RANDOM = np.random.default_rng(1)
LEVEL = np.round(20 * np.sin(np.arange(6000) / 90) + RANDOM.normal(0, 0.3, 6000), 3)
TIMES = pd.date_range("2026-01-01", periods=6000, freq="min", tz="Europe/Copenhagen")
TANK = pd.DataFrame({"level": LEVEL, "count": RANDOM.integers(0, 200, 6000)}, TIMES)
GREYS = [np.full((48, 64, 3), level, np.uint8) for level in (100, 110, 130, 100, 160)]


def alarms(frame):
    return (frame["level"].resample("6h").max() > 20.5).tolist()


def test_the_recommended_settings_keep_the_answer_and_the_next_do_not(store):
    tuning = rs.tune(TANK, preserve=alarms)
    best = tuning.recommended
    changed = next(trial for trial in tuning.trials if not trial.same_answer)
    assert best.errors
    assert best.bytes < tuning.trials[0].bytes

    for trial, is_same in ((best, True), (changed, False)):
        store.write_series("tank", TANK, mode="replace", **trial.settings)
        read = store.read_series("tank")
        assert (alarms(read) == alarms(TANK)) is is_same
        changes = read["level"] - TANK["level"]
        errors = trial.errors["level"]
        expected = (changes.abs().max(), changes.abs().mean(), changes.mean())
        assert (errors.worst, errors.mean, errors.bias) == pytest.approx(expected)


@pytest.mark.parametrize("size", [6e3, "6kB", "12.5%"])
def test_a_size_is_bytes_or_a_share(store, size):
    tuning = rs.tune(LEVEL, size=size)
    assert (tuning.size, tuning.bytes_in) == (6000, 48_000)
    assert store.write_series("level", LEVEL, **tuning.recommended.settings).bytes_stored <= 6000


@pytest.mark.parametrize("data", [LEVEL, LEVEL.reshape(-1, 2, 3), TANK["level"], TANK, pa.table(TANK)])
def test_the_function_is_first_given_the_data_as_it_was(data):
    given = []
    rs.tune(data, preserve=lambda sample: given.append(sample) or 1, bounds=[1], windows=32)
    assert type(given[0]) is type(data)
    assert np.array_equal(given[0], data) if isinstance(data, np.ndarray) else given[0].equals(data)


def test_tables_in_a_folder_come_by_name_and_one_file_as_itself(tmp_path):
    (tmp_path / "tanks").mkdir()
    TANK.to_csv(tmp_path / "tanks" / "north.csv", index_label="time")
    for path, kind in ((tmp_path / "tanks", dict), (tmp_path / "tanks" / "north.csv", pd.DataFrame)):
        given = []
        rs.tune(path, preserve=lambda sample, given=given: given.append(sample) or 1, bounds=1)
        assert type(given[0]) is kind
    assert given[0]["level"].tolist() == LEVEL.tolist()


@pytest.mark.parametrize(
    "answer",
    [
        lambda values: np.where(np.abs(values - LEVEL) < 0.6, np.nan, 1),
        lambda values: pd.Series(np.abs(values - LEVEL).max() < 0.6),
        lambda values: {"near": [np.abs(values - LEVEL) < 0.6, float("nan")]},
        lambda values: (row for row in range(6000) if abs(values[row] - LEVEL[row]) > 0.6),
        lambda values: set(np.flatnonzero(np.abs(values - LEVEL) > 0.6)),
    ],
)
def test_answers_of_any_usual_kind_are_compared(answer):
    tuning = rs.tune(LEVEL, preserve=answer, bounds=[0.5, 1], windows=32)
    assert [trial.same_answer for trial in tuning.trials] == [True, True, False]


@pytest.mark.filterwarnings("ignore:preserve raised IndexError:ripplestream.Notice")
@pytest.mark.parametrize(
    "answer",
    [
        lambda near: True if near.all() else None,
        lambda near: np.flatnonzero(near)[len(near) - 1],
        lambda near: np.ma.masked_array(TIMES.asi8, ~near),
    ],
    ids=["none", "fails", "mask"],
)
def test_an_answer_that_goes_missing_has_changed(answer):
    tuning = rs.tune(LEVEL, preserve=lambda it: answer(np.abs(it - LEVEL) < 0.6), bounds=[0.5, 1], windows=32)
    assert [trial.same_answer for trial in tuning.trials] == [True, True, False]


def test_the_settings_have_the_options_that_they_were_tried_with(store):
    level = np.where(np.arange(6000) % 9, LEVEL, -200.1)
    trial = rs.tune(level, missing=iter([-200.1]), summary=None, bounds=1, windows=32).trials[1]
    assert trial.settings == {"missing": [-200.1], "error": {"value": 1}, "window": 32}
    store.write_series("level", level, **trial.settings)
    assert (store.read_series("level")[::9] == -200.1).all()

    tuning = rs.tune(GREYS, preset="semantic", embeddings=np.eye(5), block_limit=9, crf=0, bounds=0.1)
    assert tuning.trials[0].settings == {"preset": "semantic", "block_limit": 9, "crf": 0, "threshold": 0.1}
    assert tuning.to_pandas()["threshold"].tolist() == [0.1]


def test_every_tables_columns_count(tmp_path):
    TANK.assign(count=np.nan).to_csv(tmp_path / "a.csv", index=False)
    TANK.assign(extra=LEVEL).to_csv(tmp_path / "b.csv", index=False)
    with pytest.warns(rs.Notice, match='"extra"] stay exact, because not every table'):
        assert list(rs.tune(tmp_path, bounds=1, windows=32).trials[1].errors) == ["level", "count"]
    with pytest.raises(rs.DataError, match='"a" has no column "extra"'):
        rs.tune(tmp_path, error={"*": 1})
    with pytest.raises(rs.DataError, match="would cover all the others"):
        rs.tune(TANK.rename(columns={"level": "*"}))


def test_a_sample_has_no_row_twice(tmp_path):
    for name, rows in (("a", TANK[:100]), ("b", TANK[100:2100])):
        rows.to_csv(tmp_path / f"{name}.csv", index_label="time")
    given = []
    rs.tune(tmp_path, sample=2048, preserve=lambda it: given.append(it) or 1, bounds=0, windows=32)
    assert pd.concat(given[0].values())["time"].nunique() == 2048


def test_a_small_table_does_not_stand_for_a_large_one(tmp_path):
    TANK[:10].to_csv(tmp_path / "a.csv", index=False)
    TANK.to_parquet(tmp_path / "b.parquet", index=False)
    # A hole before the footer makes the file large, and is never read.
    whole = (tmp_path / "b.parquet").read_bytes()
    footer = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    with open(tmp_path / "b.parquet", "r+b") as file:
        file.seek(130 << 20)
        file.write(whole[footer:])
    tuning = rs.tune(tmp_path, bounds=0, windows=32)
    assert (tuning.items, tuning.share) == (6010, 1)


def test_ctrl_c_leaves_no_copy_of_the_data(tmp_path):
    command = [sys.executable, "-m", "ripplestream", "tune", "-", "--stream", "tank"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}) as run:
        # This is more than a pipe holds, so the command has started once it is written.
        run.stdin.write(TANK.to_csv(index_label="time").encode())
        run.stdin.flush()
        run.send_signal(signal.SIGINT)
    assert (run.returncode, list(tmp_path.iterdir())) == (1, [])


def test_a_function_that_cannot_judge_is_told_why():
    with pytest.raises(rs.UsageError, match="returned None"):
        rs.tune(LEVEL, preserve=lambda values: None)
    with pytest.raises(rs.UsageError, match="two answers for the same data"):
        rs.tune(LEVEL, preserve=lambda values: object(), bounds=1)
    with pytest.raises(rs.UsageError, match="a function"):
        rs.tune(LEVEL, preserve="mean")
    with pytest.raises(ZeroDivisionError):
        rs.tune(LEVEL, preserve=lambda values: 1 // 0)
    with pytest.raises(TypeError, match="'crf'"):
        rs.tune(LEVEL, crf=3)


@pytest.mark.parametrize("kind", [list, iter, np.stack])
def test_frames_are_tuned_for_a_function(kind):
    def bright(frames):
        return [frame.mean() > 120 for frame in frames]

    tuning = rs.tune(kind(GREYS), preserve=bright, crf=0)
    assert 10 <= tuning.recommended.settings["block_limit"] < 30
    assert tuning.recommended.errors["block mean"] == rs.Deviation(worst=10, mean=2, bias=-2)


def test_a_sample_of_frames_knows_its_share_if_they_have_a_length():
    assert rs.tune(GREYS, sample=2, bounds=0).share == 0.4
    assert rs.tune(iter(GREYS), sample=2, bounds=0).share is None
    with pytest.raises(rs.UsageError, match="as a share"):
        rs.tune(iter(GREYS), sample=2, size="1MB")


def test_thresholds_are_swept_with_the_callers_own_embeddings():
    vectors = [[np.cos(angle), np.sin(angle)] for angle in (0, 0.08, 0.25, 0, 1)]
    tuning = rs.tune(GREYS, preset="semantic", embeddings=vectors, bounds=[0.05, 0.1, 0.3])
    assert tuning.to_pandas()[["threshold", "linked"]].to_numpy().tolist() == [
        [0.05, 0.2],
        [0.1, 0.4],
        [0.3, 0.6],
    ]


def test_the_table_neither_rounds_a_bound_nor_claims_everything():
    shown = repr(rs.tune(np.tile([0.0, 1], 400_000), bounds=1234.5, windows=32, sample=10**6))
    assert " 99.99% " in shown
    assert " 1234.5 " in shown
    assert list(rs.tune(np.c_[LEVEL, LEVEL], columns=1, bounds=1, windows=32).trials[1].errors) == ["1"]


def test_it_shows_as_text_a_table_and_a_plot():
    name = "<b>$x^$</b>"
    tuning = rs.tune(TANK.rename(columns={"level": name}), size="5%", bounds=[1, 5], windows=32)
    assert repr(tuning).endswith(f'error={{"{name}": 1, "count": 1}}, window=32')
    assert "<b>" not in tuning._repr_html_()
    assert "&lt;b&gt;" in tuning._repr_html_()
    assert tuning.to_pandas().loc[2, "bound"].tolist() == [5, 5]

    figure = Figure()
    worst = tuning.plot(name, ax=figure.subplots()).lines[0]
    figure.draw_without_rendering()
    assert worst.get_xydata()[2].tolist() == [tuning.trials[2].bytes, tuning.trials[2].errors[name].worst]
    with pytest.raises(rs.UsageError, match="'count'"):
        tuning.plot("depth")
