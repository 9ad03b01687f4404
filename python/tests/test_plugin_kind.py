"""What a plugin gets beside links: times, the exact layer, tuning, the command, and a source in the agent."""

import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import need

import ripplestream as rs

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.append(str(EXAMPLES))
from spectra import Spectra, pump  # noqa: E402

PACKAGE = [sys.executable, "-m", "ripplestream", "--plugin", "spectra:Spectra"]


def until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copy(EXAMPLES / "spectra.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def broker(tmp_path):
    program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
    need(program and shutil.which("mosquitto_pub"), "mosquitto and its clients are not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "broker.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    with subprocess.Popen([program, "-c", tmp_path / "broker.conf"], stderr=subprocess.DEVNULL) as server:
        yield port
        server.terminate()


def test_spectra_go_from_a_broker_to_the_core(folder, broker):
    (folder / "agent.toml").write_text(
        f'store = "edge"\npush = "core"\ninterval = "200ms"\n[[source]]\nurl = "mqtt://127.0.0.1:{broker}"\n'
        'topic = "pumps/#"\nkind = "vibration-spectrum"\nitem_field = "db"\ntolerance = 2.5\n'
    )
    spectra = list(pump(120, worn_from=90))
    lines = [
        json.dumps({"ts": 1767225600 + n, "rpm": 1500 + n, "db": it.tolist()}) for n, it in enumerate(spectra)
    ]
    log = folder / "log"
    with log.open("w") as file, subprocess.Popen([*PACKAGE, "agent", "agent.toml"], stderr=file) as agent:
        try:
            until(lambda: "connected" in log.read_text() or agent.poll())
            publish = [
                "mosquitto_pub",
                "-h",
                "127.0.0.1",
                "-p",
                str(broker),
                "-t",
                "pumps/1",
                "-q",
                "1",
                "-l",
            ]
            subprocess.run(publish, input="\n".join(['{"db": "stalled"}', *lines]), text=True, check=True)
            until((folder / "core").exists)
            arrived = []
            for _, items in rs.Store("core", "r").follow("pumps/1", plugin=Spectra(), timeout=60):
                if len(arrived := arrived + items) == len(spectra):
                    break
        finally:
            agent.terminate()
    assert agent.returncode == 0, log.read_text()

    core = rs.Store("core", "r")
    stats = next(it for it in core.stats().streams if it.name == "pumps/1")
    # Three speeds, before and after the bearing wears. Its tone is never linked away.
    assert (stats.linked, stats.worst_error) == (114, {"item": np.abs(np.subtract(arrived, spectra)).max()})
    assert stats.worst_error["item"] <= 2.5
    entries = list(core.read_entries("pumps/1", Spectra(), start="2026-01-01T00:01:30Z"))
    assert [(it.time.timestamp(), it.metadata) for it in entries] == [
        (1767225600 + n, {"rpm": 1500 + n}) for n in range(90, 120)
    ]
    assert "ValueError" in core.read_series("rejected-messages")["reason"].item()


def test_the_command_takes_a_plugin(folder):
    def run(*arguments, program=PACKAGE):
        return subprocess.run([*program, *arguments], capture_output=True, text=True, check=True).stdout

    spectra = list(pump(60))
    (folder / "pump.jsonl").write_text("\n".join(json.dumps(it.tolist()) for it in spectra))
    assert "57 of 60 items" in run("ingest", "store", "pump.jsonl", "--keep-exact")
    run("export", "store", "--stream", "pump", "--exact", "-o", "out.jsonl")
    assert np.array_equal(
        [json.loads(line)["item"] for line in (folder / "out.jsonl").read_text().split()], spectra
    )
    assert "--tolerance" in run("tune", "pump.jsonl", "--size", "5%").splitlines()[-1]
    run("report", "store", "-o", "page.html")
    assert "A representative item" in (folder / "page.html").read_text()

    compiled = Path(sys.executable).with_name("ripplestream")
    followed = run("follow", "store", "--stream", "pump", "--once", *PACKAGE[3:], program=[compiled])
    assert json.loads(followed.splitlines()[1])["item"] == spectra[0].tolist()
    unknown = subprocess.run(
        [*PACKAGE[:-1], "spectra:Spectrum2", "stats", "store"], capture_output=True, text=True
    )
    assert (unknown.returncode, "has no attribute 'Spectrum2'" in unknown.stderr) == (2, True)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2026-03-29 00:30", periods=4, freq="30min", tz="Europe/Berlin"),
        pd.date_range("2026-01-01 00:00:00.000000001", periods=4, freq="h").to_numpy(),
        ["2026-01-01", None, "2025-01-01 12:00", pd.NaT],
    ],
)
def test_times_come_back_as_they_were(store, times):
    store.write_items("pump", pump(4), Spectra(), times=times, metadata=[2**70, "a\nb", None, {"x": [0.1]}])
    entries = list(store.read_entries("pump", Spectra()))
    assert [it.time for it in entries] == [None if pd.isna(it) else pd.Timestamp(it) for it in times]
    assert [it.metadata for it in entries] == [2**70, "a\nb", None, {"x": [0.1]}]


def test_times_that_do_not_fit_store_nothing(store):
    for times, words in [
        ([1, 2], "more items than times"),
        (range(4), "fewer"),
        (["soon"] * 3, "not a time"),
    ]:
        with pytest.raises(rs.UsageError, match=words):
            store.write_items("pump", pump(3), Spectra(), times=times)
    assert store.streams() == []

    store.write_items("pump", pump(3), Spectra(), times=[0.5, 1, 1.5])
    assert len(list(store.read_items("pump", Spectra(), start=1, stop=1.5))) == 1
    with pytest.raises(rs.DataError, match="without keep_exact=,") as refusal:
        list(store.read_items("pump", Spectra(), exact=True))
    assert (refusal.value.kind, refusal.value.can_retry) == ("data", False)


def test_tuning_finds_the_loosest_tolerance_that_keeps_an_answer(store):
    def worn(spectra):
        return sum(it[173] > -56 for it in spectra)

    spectra = list(pump(90, worn_from=60))
    tuning = rs.tune(spectra, plugin=Spectra(), preserve=worn)
    assert [it.same_answer for it in (tuning.trials[0], tuning.trials[-1])] == [True, False]
    stats = store.write_items("pump", spectra, Spectra(), **tuning.recommended.settings)
    assert (worn(store.read_items("pump", Spectra())), stats.linked) == (30, 84)
    assert stats.worst_error["item"] == tuning.recommended.errors["item"].worst
    assert f"tolerance={tuning.recommended.settings['tolerance']}" in repr(tuning)
    assert tuning.to_pandas()["tolerance"].is_monotonic_increasing


def test_the_check_names_the_rule_that_a_plugin_breaks():
    class Lax(Spectra):
        def accept(self, spectrum, kept):
            return self.link_error(spectrum, kept) <= 3

    assert rs.check_plugin(Spectra(), pump(40)).startswith("the plugin conforms: 40 items, 37 links")
    with pytest.raises(rs.UsageError, match="error must be from 0 to the tolerance"):
        rs.check_plugin(Lax(), pump(40))
