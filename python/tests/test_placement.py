import _thread
import json
import math
import os
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import ripplestream as rs

EXAMPLES = Path(__file__).parents[2] / "placement" / "examples"
LINEAR = EXAMPLES / "linear.toml"


def command(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "ripplestream", *map(str, arguments), "--json"], capture_output=True, text=True
    )
    return done.returncode, json.loads(done.stdout)


def changed(folder, old, new):
    path = folder / "changed.toml"
    path.write_text(LINEAR.read_text().replace(old, new))
    return path


def test_a_plan_is_the_commands(tmp_path):
    plan = rs.plan(LINEAR, "wan", events=1000)
    assert [task for task, host in plan.hosts.items() if host == "xeon"] == ["classify", "store"]
    assert (plan.value, plan.unit, plan.solver.optimal) == (500 * 1024 / 4, "B/s", True)

    svg, mzn = tmp_path / "plan.svg", tmp_path / "plan.mzn"
    flags = ["plan", LINEAR, "--objective", "wan", "--events", 1000, "--picture", svg, "--minizinc", mzn]
    assert command(*flags) == (0, json.loads(plan.json))
    assert (svg.read_text(), mzn.read_text()) == (plan.svg, rs.placement.minizinc(LINEAR, "wan"))
    assert "--force" in command(*flags)[1]["error"]
    assert command(*flags, "--force")[0] == 0
    assert command("plan", LINEAR, "--picture", tmp_path / "plan.png")[0] == 2


def test_a_simulation_is_the_commands():
    simulation = rs.simulate(LINEAR, events=1000)
    status, printed = command("simulate", LINEAR, "--events", 1000)
    for name in ("optimised", "edge_only", "cloud_only"):
        outcome = getattr(simulation, name)
        assert (outcome.latency_ms, outcome.energy_mj) == (
            printed[name]["latency_ms"],
            printed[name]["energy_mj"],
        )
    assert status == 0
    assert 8.56 < simulation.optimised.latency_ms < simulation.edge_only.latency_ms


def test_overload_and_conflict(tmp_path):
    model = changed(tmp_path, "6 Mbit/s", "0.5 Mbit/s")
    with pytest.raises(rs.DataError, match="bandwidth of wan"):
        rs.plan(model)
    status, printed = command("plan", model)
    assert status == 1
    assert "bandwidth of wan" in printed["conflict"][-1]

    with pytest.warns(rs.Notice, match="cannot all hold"):
        outcome = rs.simulate(model).cloud_only
    assert (outcome.overloaded, outcome.latency_ms, math.isnan(outcome.energy_mj)) == (True, math.inf, True)
    assert command("simulate", model)[1]["cloud_only"]["latency_ms"] is None


def test_results_show_with_names_as_text(tmp_path):
    model = changed(tmp_path, '"filter"', '"<script>&"')
    plan, simulation = rs.plan(model, events=1000), rs.simulate(model, events=1000)
    for result in (plan, simulation):
        html = result._repr_html_()
        assert ("<script>" in html, "&lt;script&gt;&amp;" in html, "<img" in html) == (False, True, True)
        assert "<script>&" in repr(result)
    assert "<script>&" in ElementTree.fromstring(simulation.edge_only._repr_svg_()).itertext()


def test_bad_arguments(tmp_path):
    for arguments in ({"objective": "cost"}, {"time_limit": math.nan}, {"events": 0}, {"seed": -1}):
        with pytest.raises(rs.UsageError):
            rs.plan(LINEAR, **arguments)
    with pytest.raises(FileNotFoundError):
        rs.simulate(tmp_path / "absent.toml")
    with pytest.raises(rs.DataError, match="line 11: `count`"):
        rs.plan(changed(tmp_path, "count = 50", "count = -1"))


def test_ctrl_c_stops_a_simulation():
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        rs.simulate(LINEAR, events=100_000_000)


def test_a_table_cannot_be_profiled(tmp_path):
    (tmp_path / "road.csv").write_text("time,speed\n1,50\n")
    with pytest.raises(rs.DataError, match="not one video file or one folder of frames"):
        rs.profile(tmp_path / "road.csv", tmp_path / "model.toml")
    assert not (tmp_path / "model.toml").exists()


@pytest.mark.filterwarnings("ignore:box has no `idle_power`")
def test_a_profile_is_a_model_with_the_link_rate_as_its_selectivity(tmp_path, store):
    random = np.random.default_rng(0)
    scenes = random.integers(0, 256, (5, 6, 8, 3), np.uint8).repeat(16, 1).repeat(16, 2)
    store.write_video("scenes", scenes.repeat(8, 0), fps=20, crf=0)
    clip, model = tmp_path / "clip.mkv", tmp_path / "model.toml"
    store.export("scenes", clip, crf=0)

    profile = rs.profile(clip, model)
    stages = {stage.name: stage for stage in profile.stages}
    assert list(stages) == ["decode", "gist", "look-up", "encode", "push"]
    assert all(stage.cycles > 0 for stage in profile.stages)
    assert (profile.frames, profile.linked, stages["look-up"].selectivity) == (40, 35, 0.125)
    assert (profile.frames_per_second, stages["decode"].bytes) == (pytest.approx(20), 96 * 128 * 3)
    assert "look-up" in profile._repr_html_()

    stored = store.write_video("clip", clip, "guarded").bytes_stored
    plan = rs.plan(profile, "wan", refine=False)
    assert plan.wan_bytes_per_second == pytest.approx(stored / 2, rel=0.05)
    assert command("profile", clip, "-o", model)[0] == 1
    assert command("profile", clip, "-o", clip, "--force")[0] == 2


def test_the_semantic_preset_has_a_stage_for_the_detector(tmp_path, store):
    if not os.environ.get("RIPPLESTREAM_DETECTOR"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("it needs RIPPLESTREAM_DETECTOR")
    store.write_video("grey", np.full((3, 48, 64, 3), 100, np.uint8))
    store.export("grey", tmp_path / "grey.mkv")
    profile = rs.profile(tmp_path / "grey.mkv", tmp_path / "model.toml", "semantic")
    assert [stage.name for stage in profile.stages][:3] == ["decode", "detect", "gist"]
    assert profile.stages[1].cycles > 0
    assert profile.linked == store.write_video("again", tmp_path / "grey.mkv", preset="semantic").linked
    assert 'input = "detect"' in profile.path.read_text()
