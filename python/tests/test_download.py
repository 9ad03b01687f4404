"""Downloads, each from a server on loopback that the test starts. No test may leave out the address."""

import io
import json
import os
import subprocess
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import ripplestream as rs
from ripplestream import datasets

DAY = "building0/dataset_2013-12-07.csv"
ROWS = b"timestamp,A\n1386374137,1.5\n"


@pytest.fixture
def serve(monkeypatch):
    """Gives the address of some bytes. It leads there by a redirect, as the publishers' do."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    replies = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body, status, lacking = replies[-1] if self.path == "/file" else (b"", 302, 0)
            self.send_response(status)
            self.send_header("Location", "/file")
            self.send_header("Content-Length", str(len(body) + lacking))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def address(body, status=200, lacking=0):
        replies.append((body, status, lacking))
        return f"http://127.0.0.1:{server.server_port}/start"

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield address
        server.shutdown()


def tar(files, link=None):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        if link:
            entry = tarfile.TarInfo(link)
            entry.type, entry.linkname = tarfile.SYMTYPE, ".."
            archive.addfile(entry)
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize("pack", [tar, zipped])
def test_a_download_can_be_loaded_and_is_replaced_only_by_force(serve, tmp_path, pack):
    folder = datasets.download("greend", tmp_path, url=serve(pack({f"GREEND/{DAY}": ROWS})))
    newer = serve(pack({DAY: ROWS.replace(b"1.5", b"2.5")}))
    with pytest.raises(rs.DataError, match="use force="):
        datasets.download("greend", tmp_path, url=newer)
    assert datasets.greend(folder)["A"].tolist() == [1.5]
    datasets.download("greend", tmp_path, url=newer, force=True)
    assert datasets.greend(tmp_path)["A"].tolist() == [2.5]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((b"gone", 404), "404"),
        ((b"<html>Your download will start shortly",), "may be a web page"),
        ((tar({DAY: ROWS}), 200, 9), "the download failed"),
        ((tar({DAY: ROWS})[:-8] + bytes(8),), "damaged"),
        ((zipped({DAY: ROWS})[:-30],), "damaged"),
        ((tar({"README": b"moved"}),), "nothing like building0"),
        ((tar({DAY: ROWS, "../../outside": b""}),), "leads out of its folder"),
        ((zipped({DAY: ROWS, "..\\..\\outside": b""}),), "leads out of its folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_download_leaves_what_was_there(serve, tmp_path, reply, message):
    (tmp_path / "greend").mkdir()
    (tmp_path / "greend/mine").touch()
    with pytest.raises(rs.DataError, match=message):
        datasets.download("greend", tmp_path, url=serve(*reply), force=True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["greend", "mine"]


def test_a_link_in_an_archive_is_left_out(serve, tmp_path):
    with pytest.warns(rs.Notice, match="not a plain file"):
        folder = datasets.download("greend", tmp_path, url=serve(tar({DAY: ROWS}, link="building0")))
    assert (folder / DAY).read_bytes() == ROWS
    assert not (folder / "building0").is_symlink()


def test_the_command(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("RIPPLESTREAM_DATA", str(tmp_path))
    command = [sys.executable, "-m", "ripplestream", "download", "--json", "--url", serve(tar({DAY: ROWS}))]
    runs = [
        subprocess.run([*command, name], capture_output=True, text=True)
        for name in ("greend", "greend", "kitti", "mnist")
    ]
    assert [run.returncode for run in runs] == [0, 1, 1, 2]
    assert json.loads(runs[0].stdout)["path"] == str(tmp_path / "greend")
    assert "needs an account" in runs[2].stderr
