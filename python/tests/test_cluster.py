"""Tasks written in Python, on a real nats-server."""

import os
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import need

import ripplestream as rs
from ripplestream.cluster import Pipeline, Task, Worker, devices

ROOT = Path(__file__).parents[2]
SHOUT = Task("shout", bytes.upper)
# On a busy machine a pipeline may be mapped before its worker has been heard, or after that has been dropped.
pytestmark = pytest.mark.filterwarnings("ignore:.*unallocated task")


def until(holds):
    start = time.monotonic()
    while not holds():
        assert time.monotonic() - start < 60
        time.sleep(0.02)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def spawn():
    processes = []

    def start(*command, **keywords):
        processes.append(subprocess.Popen(command, **keywords))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def url(spawn, tmp_path):
    program = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
    need(program, "nats-server is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    spawn(program, "-js", "-a", "127.0.0.1", "-p", str(port), "-sd", tmp_path, stderr=subprocess.DEVNULL)
    until(lambda: is_listening(port))
    return f"nats://127.0.0.1:{port}"


@pytest.fixture
def join(url):
    workers = []

    def start(name, tasks, **keywords):
        workers.append(Worker(tasks, name=name, threads=1, **keywords))
        departure = pool.submit(workers[-1].run, url)
        until_joined(url, len(workers))
        return departure

    with ThreadPoolExecutor(4) as pool:
        yield start
        for worker in workers:
            worker.stop()


def until_joined(url, count):
    """Returns once a coordinator has heard them all."""
    until(lambda: len(devices(url, wait=0.1)) == count)
    with Pipeline(url, Task("none")) as pipeline:
        until(lambda: pipeline.mapping and len(pipeline.mapping.unused) == count)


def test_items_pass_through_tasks_and_may_be_dropped_or_fail(url, join):
    def sift(item):
        return {b"drop": None, b"text": "text", b"keep": bytearray(b"kept")}[item]

    join("a", Task("sift", sift))
    join("b", SHOUT)
    with Pipeline(url, [Task("sift"), Task("shout")]) as pipeline:
        kept, dropped, text, unknown = pipeline.map([b"keep", b"drop", b"text", b"?"])
        assert pipeline.mapping.tasks == {"sift": ["a"], "shout": ["b"]}
        assert pipeline.receive() is None
    assert (kept.result(), kept.workers, dropped.result()) == (b"KEPT", ["a", "b"], None)
    assert "TypeError" in text.failure.message
    assert unknown.failure.input == b"?"
    with pytest.raises(rs.ClusterError, match="item 3, sift: KeyError"):
        unknown.result()
    with pytest.raises(rs.UsageError, match="closed"):
        pipeline.submit(b"late")


def test_map_keeps_order_and_reads_only_a_little_ahead(url, join):
    join("a", SHOUT)
    read = []
    with Pipeline(url, SHOUT, threads=1) as pipeline:
        for number, outcome in enumerate(pipeline.map(read.append(n) or b"x%d" % n for n in range(100))):
            assert outcome.result() == b"X%d" % number
            assert len(read) - number <= 12
    assert number == 99


def test_policies_requirements_attributes_and_checks_choose_devices(url, join):
    join("liar", Task("shout", bytes), properties={"zone": "west", "gpu": True})
    join("north", SHOUT, properties={"zone": "north", "gpu": True})
    join("phone", SHOUT, properties={"power": "battery", "gpu": True})
    join("plain", SHOUT)
    task = Task("shout", bytes.upper, require=[("gpu", "=", True)], check=lambda _, output: output.isupper())
    policy = {"name": "no battery devices", "require": [["power", "=", "mains"]]}
    with pytest.warns(rs.Notice) as notices, Pipeline(url, task, policy=policy) as pipeline:
        outcomes = [next(pipeline.map([b"x"], attributes={"zone": zone})) for zone in ("north", "west")]
    assert [(it.result(), it.workers) for it in outcomes] == [(b"X", ["north"]), (b"X", [None])]
    told = "\n".join(str(notice.message) for notice in notices)
    for reason in ["phone .*no battery devices", 'plain .*no property "gpu"', "liar .*malformed"]:
        assert re.search(reason, told), told


def test_an_error_in_a_check_is_shown_at_the_callers_line(url, join):
    join("a", SHOUT)
    task = Task("shout", bytes.upper, check=lambda output: True)
    with (
        pytest.warns(rs.Notice, match="a is not used.*TypeError") as notices,
        Pipeline(url, task) as pipeline,
    ):
        assert next(pipeline.map([b"x"])).result() == b"X"
    assert {notice.filename for notice in notices} == {__file__}


def test_a_plan_maps_the_tasks(url, join):
    plan = rs.plan(ROOT / "placement/examples/linear.toml", refine=False)
    name, host = next((it.name, it.host) for it in plan.tasks if it.kind == "operator")
    join("first", Task(name, bytes.upper))
    join("planned", Task(name, bytes.upper), properties={"host": host})
    with Pipeline(url, Task(name), plan=plan) as pipeline:
        until(lambda: pipeline.mapping)
        assert pipeline.mapping.tasks == {name: ["planned"]}


def test_without_workers_it_works_alone_and_says_why(url):
    with Pipeline(url, SHOUT) as pipeline:
        pipeline.submit(b"x")
        with pytest.warns(rs.Notice, match="not enough devices"):
            assert pipeline.receive().workers == [None]
        assert pipeline.mapping.infeasible == ("not_enough_devices", "shout")


def test_wrong_arguments_are_named_and_no_password_is(url):
    for wrong, words in [
        (lambda: Pipeline("me:s3cret@127.0.0.1", SHOUT), "starts with nats://"),
        (lambda: rs.dedup_frames([], cluster="me:s3cret@127.0.0.1"), "starts with nats://"),
        (lambda: Pipeline(url, bytes.upper), "give tasks as"),
        (lambda: Pipeline(url, Task("a", require=[("cores", "=>", 1)])), "the operators are"),
        (lambda: Pipeline(url, SHOUT, policy={"require": []}), "missing field `name`"),
        (lambda: Pipeline(url, SHOUT, timeout=-1), "seconds"),
        (lambda: Pipeline(url, SHOUT).submit("text"), "an item is bytes"),
        (lambda: Worker(Task("a")).run(url), "no function"),
        (lambda: Worker(SHOUT, share=25).run(url), "from 0.01"),
    ]:
        with pytest.raises(rs.UsageError, match=words) as raised:
            wrong()
        assert "s3cret" not in str(raised.value)


def test_ctrl_c_ends_a_worker_and_a_wait(url):
    with Pipeline(url, Task("absent")) as pipeline:
        pipeline.submit(b"x")
        with pytest.warns(rs.Notice, match="its items wait"):
            assert pipeline.receive(1) is None
        for wait in (pipeline.receive, lambda: Worker(Task("absent", lambda _: time.sleep(1))).run(url)):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                wait()


def test_python_exits_cleanly_in_the_midst_of_a_task(url):
    program = f"""if True:
        import threading, time, ripplestream as rs
        begun = threading.Event()
        def spin(item):
            begun.set()
            end = time.time() + 0.5
            while time.time() < end: pass
        pipeline = rs.cluster.Pipeline({url!r}, rs.cluster.Task("spin", spin))
        for _ in range(9): pipeline.submit(b"")
        begun.wait()
    """
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 0


def test_frames_are_offloaded_to_the_command(url, spawn, store):
    detector = os.environ.get("RIPPLESTREAM_DETECTOR")
    need(detector, "RIPPLESTREAM_DETECTOR is not set")
    spawn(sys.executable, "-m", "ripplestream", "worker", "--server", url, "--detector", detector)
    until_joined(url, 1)
    frames = list(rs.datasets.street(40, width=160, height=96))
    local = rs.dedup_frames(frames, "semantic")
    assert rs.dedup_frames(frames, "semantic", cluster=url).links.tolist() == local.links.tolist()
    assert store.write_video("door", frames, preset="semantic", fps=10, cluster=url).linked == local.linked
    # In both runs the detector has looked at both ends of a link, at least.
    assert local.linked
    until(lambda: devices(url, wait=0.1)[0].properties["items"] >= 4)


def test_the_manuals_example(url, join):
    worker, initiator = re.findall(r"```python\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.S)
    names = {}
    exec(worker.rsplit("\n", 2)[0], names)
    join("pi", names["squeeze"])
    exec(initiator.replace("nats://gateway", url), names)
    assert (names["outcome"].id, names["outcome"].workers) == (99, ["pi"])


def test_plates_are_read_by_a_worker_and_the_list_may_change(url, spawn, tmp_path):
    script, watch_list = ROOT / "cluster/examples/plates.py", tmp_path / "watch.txt"
    spawn(sys.executable, script, "work", url)
    plates = runpy.run_path(str(script))
    until_joined(url, 1)
    watch_list.write_text("\ufeffab12cde # stolen, KT64 RWX is not\r\n\r\nZZ99 ZZZ\r\n")

    def frames():
        for seconds, pixels in plates["sample"](plates["synthetic_frames"](), 0.5):
            # The last car has been waiting for a second, so all its further frames are duplicates.
            if seconds == 8:
                watch_list.write_text(watch_list.read_text() + "LMO7 ZPA")
            yield seconds, pixels

    with Pipeline(url, plates["READ"]) as pipeline:
        assert list(plates["alerts"](frames(), pipeline, watch_list)) == [("ab12cde", 1), ("LMO7 ZPA", 7)]
    until(lambda: devices(url, wait=0.1)[0].properties["items"] == 6)
