#!/usr/bin/env python3
"""Copies the shared libraries that a wheel needs into it, so that it runs on a Linux with only Python.

auditwheel would leave out X11 and GLib, which it takes every Linux to have, and which FFmpeg needs.
"""

import argparse
import ctypes
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# NumPy takes the same from the system.
OF_THE_SYSTEM = re.compile(r"(ld-linux|lib(c|m|mvec|dl|pthread|resolv|rt|util|gcc_s|stdc\+\+)\.so)")
FFMPEG = ["libavcodec", "libavformat", "libavutil", "libswscale"]
LICENCES = {
    b"LGPL version 2.1 or later": "LGPL-2.1-or-later",
    b"LGPL version 3 or later": "LGPL-3.0-or-later",
    b"GPL version 2 or later": "GPL-2.0-or-later",
    b"GPL version 3 or later": "GPL-3.0-or-later",
}


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True, env={**os.environ, "LC_ALL": "C"})


def link_ffmpeg(package: Path) -> str:
    """Adds the empty library through which the module finds FFmpeg, and returns the licence of that."""
    library = package / "libripplestream_ffmpeg.so"
    folder = run("pkg-config", "--variable=libdir", FFMPEG[0]).strip()
    flags = ["-Wl,--no-as-needed", f"-Wl,-rpath,{folder}", *run("pkg-config", "--libs", *FFMPEG).split()]
    run("cc", "-shared", "-o", library, "-x", "c", os.devnull, *flags)
    licence = ctypes.CDLL(f"{folder}/libavcodec.so").avcodec_license
    licence.restype = ctypes.c_char_p
    return LICENCES.get(licence()) or sys.exit(
        f"this FFmpeg may not be passed on: it is {licence().decode()}"
    )


def bundle(modules: list[Path], folder: Path) -> list[Path]:
    """Copies what some modules need into a folder, under names that no other package has."""
    needed = dict(re.findall(r"^\t(\S+) => (.+?)(?: \(0x\w+\))?$", run("ldd", *modules), re.MULTILINE))
    names = {name: f"ripplestream-{name}" for name in needed if not OF_THE_SYSTEM.match(name)}
    folder.mkdir()
    copies = [Path(shutil.copyfile(needed[name], folder / own)) for name, own in names.items()]
    for copy in copies:
        run("patchelf", "--set-soname", copy.name, copy)
    for file in modules + copies:
        for name in names.keys() & run("patchelf", "--print-needed", file).split():
            run("patchelf", "--replace-needed", name, names[name], file)
        run("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/../{folder.name}", file)
    return copies


def platform_tag(files: list[Path]) -> str:
    minors = re.findall(r"Name: GLIBC_2\.(\d+)", run("readelf", "--version-info", *files))
    return f"manylinux_2_{max(map(int, minors))}_{platform.machine()}"


def rewrite(file: Path, pattern: str, replacement: str) -> None:
    file.write_text(re.sub(pattern, replacement, file.read_text(), count=1, flags=re.MULTILINE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="the wheel that maturin has built")
    parser.add_argument("output", type=Path, help="the folder for the new one")
    parser.add_argument("--ffmpeg", choices=["bundled", "system"], default="bundled")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        run(sys.executable, "-m", "wheel", "unpack", arguments.wheel, "--dest", scratch)
        [root] = Path(scratch).iterdir()
        [info] = root.glob("*.dist-info")
        package, licence = root / "ripplestream", "MIT OR Apache-2.0"
        run("strip", *package.glob("*.so"))
        if arguments.ffmpeg == "bundled":
            licence = f"({licence}) AND {link_ffmpeg(package)}"
        modules = sorted(package.glob("*.so"))
        libraries = bundle(modules, root / "ripplestream.libs")
        rewrite(info / "METADATA", r"^(License-Expression:) .*", rf"\1 {licence}")
        rewrite(info / "WHEEL", r"^(Tag: \w+-\w+)-.*", rf"\1-{platform_tag(modules + libraries)}")
        arguments.output.mkdir(parents=True, exist_ok=True)
        print(run(sys.executable, "-m", "wheel", "pack", root, "--dest-dir", arguments.output), end="")
    print(f"It bundles {len(libraries)} libraries, and is under {licence}.")


if __name__ == "__main__":
    main()
