"""What a newcomer meets first. `scripts/test-install` tries the ways to install."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_an_old_ffmpeg_is_named_before_anything_is_compiled(tmp_path):
    (tmp_path / "libavcodec.pc").write_text(
        "Name: libavcodec\nDescription: FFmpeg 4.4\nVersion: 58.134.100\n"
    )
    surroundings = {**os.environ, "PKG_CONFIG_PATH": str(tmp_path)}
    done = subprocess.run(
        ROOT / "scripts/install-system-packages",
        env=surroundings,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert "FFmpeg 5.1 or later" in done.stderr
    assert "58.134.100" in done.stderr


@pytest.mark.parametrize(
    ("line", "offers"),
    [("ripplestream ing", ["ingest"]), ("ripplestream ingest --on-", ["--on-conflict"])],
)
def test_bash_completes_commands_and_flags(line, offers):
    script = f"""
        source <({sys.executable} -m ripplestream completions bash)
        COMP_WORDS=({line})
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _ripplestream ripplestream "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == offers
