"""Runs the manual's tutorials. As a program, it writes their real output and pictures into them.

A tutorial is in Python or in the shell. A block of text after a block of code is what that prints. In the
shell, a comment such as `<!-- until COMMAND -->` waits as a reader would.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

PAGES = sorted((Path(__file__).parents[2] / "docs/tutorials").glob("*.md"))
STEP = re.compile(r"```(python|sh)\n(.*?)```\n(?:\n```text\n(.*?)```\n)?|<!-- until (.*?) -->", re.DOTALL)
BREAK = "-- the next step --"
PORT = "1884"
SHELL = "set -e; exec 2>&1; trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def run(page, folder):
    """What each step of a tutorial prints."""
    steps = STEP.findall(page.read_text())
    if steps[0][0] == "python":
        command = [sys.executable, "-c", "".join(f"{code}print({BREAK!r})\n" for _, code, _, _ in steps)]
    else:
        script = SHELL
        for _, code, _, condition in steps:
            script += code or f"for try in $(seq 600); do {condition} && break; sleep 0.2; done\n"
            script += f"echo '{BREAK}'\n"
        command = ["bash", "-c", script.replace(PORT, free_port())]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"], "/usr/sbin"])
    surroundings = {"PATH": path, "MPLBACKEND": "agg", "RIPPLESTREAM_WRITER": "laptop"}
    done = subprocess.run(
        command, cwd=folder, env=os.environ | surroundings, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split(BREAK + "\n")[:-1]


def shown(page):
    """What a tutorial says that each step prints, or None where it shows nothing."""
    return [step[3] for step in STEP.finditer(page.read_text())]


def pictures(page, folder):
    """The picture or the web page in a folder that each of a tutorial's pictures is made of."""
    for name in re.findall(r"!\[.*\]\((.*)\)", page.read_text()):
        web_page = (folder / name).with_suffix(".html")
        yield name, web_page if web_page.exists() else folder / name


def photograph(web_page, picture):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1100, "height": 1100})
        tab.goto(web_page.as_uri())
        tab.screenshot(path=picture)


def update(page, folder):
    printed = iter(run(page, folder))

    def with_output(step):
        text = next(printed)
        return step[0] if step[3] is None else f"```{step[1]}\n{step[2]}```\n\n```text\n{text}```\n"

    page.write_text(STEP.sub(with_output, page.read_text()))
    for name, source in pictures(page, folder):
        (photograph if source.suffix == ".html" else shutil.copyfile)(source, page.with_name(name))


if __name__ == "__main__":
    for page in PAGES:
        with tempfile.TemporaryDirectory() as folder:
            update(page, Path(folder))
