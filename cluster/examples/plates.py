"""Reads licence plates on nearby devices, and raises an alert for those on a watch list.

    pip install rapidocr
    python plates.py work nats://gateway               # on each helping device
    python plates.py watch nats://gateway watch.txt    # on the camera's own

The list has a plate on each line, with any remark after a #, and may be edited at any time. Without --video
the frames are synthetic.
"""

import argparse
import io
import itertools
import json
import os
import re
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rapidocr import RapidOCR

import ripplestream as rs

Frames = Iterable[tuple[float, np.ndarray]]
"""Seconds since the start, and RGB pixels."""

PLATES = ["AB12 CDE", "KT64 RWX", "LM07 ZPA"]
PERIOD = 0.5
"""The seconds between the frames that are sampled."""
IN_FLIGHT = 16
LEAST_SCORE = 0.8
MEMORY = 60
"""A plate that is put on the list raises an alert if it was seen this many seconds before."""


@cache
def reader() -> RapidOCR:
    return RapidOCR(params={"Global.use_cls": False, "Global.log_level": "error", "Det.limit_side_len": 320})


def read_plates(jpeg: bytes) -> bytes | None:
    """The task that is offloaded. A frame without a plate is dropped."""
    found = reader()(jpeg)
    texts = [
        text for text, score in zip(found.txts or (), found.scores or (), strict=True) if score > LEAST_SCORE
    ]
    plates = [text for text in texts if 4 <= len(key(text)) <= 10]
    return json.dumps(plates).encode() if plates else None


def is_list_of_plates(_: bytes, reply: bytes | None) -> bool:
    plates = [] if reply is None else json.loads(reply)
    return isinstance(plates, list) and all(isinstance(it, str) and it.isprintable() for it in plates)


READ = rs.cluster.Task(
    "read plates",
    read_plates,
    version=version("rapidocr"),
    require=[("memory_gb", ">=", 0.5)],
    check=is_list_of_plates,
)


def key(plate: str) -> str:
    """Spaces and case don't matter, and a reader cannot tell O from 0 or I from 1."""
    return re.sub(r"[\W_]", "", plate).upper().translate(str.maketrans("OI", "01"))


def sample(frames: Frames, period: float) -> Frames:
    for _, group in itertools.groupby(frames, lambda frame: frame[0] // period):
        yield next(group)


@dataclass
class Shot:
    """A picture, and its duplicates. It is one item of the pipeline."""

    first: float
    last: float
    plates: list[str] | None = None


def shots_so_far(frames: Frames, pipeline: rs.cluster.Pipeline) -> Iterator[list[Shot]]:
    """Has each new picture read, and after each frame yields the shots of the last minute."""
    shots: dict[int, Shot] = {}
    kept = None

    def collect(most_unread: int) -> None:
        while outcome := pipeline.receive(
            None if sum(shot.plates is None for shot in shots.values()) > most_unread else 0
        ):
            if outcome.failure:
                print(f"a frame was not read: {outcome.failure.message}", file=sys.stderr)
            shots[outcome.id].plates = [] if outcome.failure else json.loads(outcome.result() or "[]")

    for seconds, pixels in frames:
        if kept is None or not rs.dedup_frames([kept, pixels]).linked:
            kept, jpeg = pixels, io.BytesIO()
            Image.fromarray(pixels).save(jpeg, "jpeg", quality=90)
            shot = shots[pipeline.submit(jpeg.getvalue())] = Shot(seconds, seconds)
        shot.last = seconds
        collect(IN_FLIGHT)
        yield list(shots.values())
        shots = {
            number: it for number, it in shots.items() if it.plates is None or it.last > seconds - MEMORY
        }
    collect(0)
    yield list(shots.values())


def alerts(frames: Frames, pipeline: rs.cluster.Pipeline, watch_list: Path) -> Iterator[tuple[str, float]]:
    """Yields each listed plate, and when it was first seen. It comes again once it has been forgotten."""
    wanted, raised = read_list(watch_list), set()
    for shots in shots_so_far(frames, pipeline):
        try:
            wanted = read_list(watch_list)
        except FileNotFoundError:
            pass  # An editor may take the file away while it saves.
        except UnicodeDecodeError:
            warnings.warn("the last list stays in force until this one is saved as UTF-8", stacklevel=1)
        seen = {key(plate): shot.first for shot in reversed(shots) for plate in shot.plates or ()}
        yield from ((wanted[it], seen[it]) for it in reversed(seen) if it in wanted and it not in raised)
        raised = seen.keys() & (raised | wanted.keys())


def read_list(path: Path) -> dict[str, str]:
    plates = re.split(r"#.*|[\n,;\t]", path.read_text(encoding="utf-8-sig"))
    return {key(plate): plate.strip() for plate in plates}


def synthetic_frames() -> Frames:
    """A barrier at which each car waits for two seconds, with an empty second between, at 10 a second."""
    noise = np.random.default_rng(1)
    for number in range(30 * len(PLATES)):
        image = Image.new("RGB", (640, 360), "slategray")
        if number % 30 >= 10:
            draw = ImageDraw.Draw(image)
            draw.rounded_rectangle((150, 60, 490, 320), 40, ["maroon", "navy", "darkgreen"][number // 30])
            draw.rectangle((220, 230, 420, 280), "white")
            draw.text((320, 255), PLATES[number // 30], "black", ImageFont.load_default(34), anchor="mm")
        yield number / 10, (np.array(image) + noise.integers(-3, 4, (360, 640, 3))).clip(0, 255).astype("u1")


def recorded_frames(path: str) -> Frames:
    video = cv2.VideoCapture(path)
    if not video.isOpened():
        sys.exit("the video cannot be opened")
    while (pixels := video.read()[1]) is not None:
        yield video.get(cv2.CAP_PROP_POS_MSEC) / 1000, pixels[..., ::-1]


def in_real_time(frames: Frames) -> Frames:
    start = time.monotonic()
    for seconds, pixels in frames:
        time.sleep(max(start + seconds - time.monotonic(), 0))
        yield seconds, pixels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    roles = parser.add_subparsers(dest="role", required=True)
    work, watch = roles.add_parser("work"), roles.add_parser("watch")
    work.add_argument("server")
    watch.add_argument("server")
    watch.add_argument("watch_list", type=Path)
    watch.add_argument("--video", help="a file or a stream")
    flags = parser.parse_args()

    reader()
    if flags.role == "work":
        print(rs.cluster.Worker(READ, threads=1).run(flags.server))
        return
    frames = sample(recorded_frames(flags.video) if flags.video else synthetic_frames(), PERIOD)
    with rs.cluster.Pipeline(flags.server, READ, threads=1) as pipeline:
        for plate, seconds in alerts(in_real_time(frames), pipeline, flags.watch_list):
            print(f"{plate} was seen at {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        pass
    except UnicodeDecodeError:
        sys.exit("save the watch list as UTF-8")
    except (rs.Error, OSError) as error:
        sys.exit(str(error))
