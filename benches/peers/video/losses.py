"""What a choice of frames loses by the publishers' labels, beside two peers that keep as many frames.

Usage: losses.py kitti|cdnet FOLDER LINKS, where the JSON file LINKS has each frame's representative.
"""

import json
import sys
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
from scipy import fft

Box = np.ndarray
KITTI_SIZE = (1242, 375)
CDNET_LABELLED = range(900, 1571)
# A vehicle is in view once this many of a frame's 76,800 pixels are labelled as moving.
CDNET_VEHICLE = 200


def every_nth(frames: int, kept: int) -> list[int]:
    starts = np.arange(kept) * frames // kept
    return starts[np.searchsorted(starts, np.arange(frames), side="right") - 1].tolist()


def perceptual_hash(files: list[Path], kept: int) -> list[int]:
    """A 256-bit DCT hash, at the Hamming distance that keeps the number of frames nearest to `kept`."""
    small = [cv2.resize(cv2.imread(str(file), 0), (64, 64), interpolation=cv2.INTER_AREA) for file in files]
    low = np.array([fft.dctn(image.astype(float))[:16, :16].ravel() for image in small])
    bits = (low > np.median(low, axis=1, keepdims=True)).astype(int)
    distances = bits @ (1 - bits.T) + (1 - bits) @ bits.T

    def links_within(limit: int) -> list[int]:
        links, representatives = [0], [0]
        for frame in range(1, len(files)):
            nearest = representatives[distances[frame, representatives].argmin()]
            links.append(nearest if distances[frame, nearest] <= limit else frame)
            if links[-1] == frame:
                representatives.append(frame)
        return links

    return min(map(links_within, range(128)), key=lambda links: abs(len(set(links)) - kept))


def kitti_boxes(drive: Path, frames: int) -> list[dict[int, Box]]:
    """Each frame's tracklets, as boxes in the left colour camera."""
    lines = [line for file in drive.parent.glob("calib_[cv]*.txt") for line in file.read_text().splitlines()]
    fields = dict(line.split(":", 1) for line in lines)
    r, t, rectify, project = (
        np.array(fields[key].split(), float) for key in ("R", "T", "R_rect_00", "P_rect_02")
    )
    boxes: list[dict[int, Box]] = [{} for _ in range(frames)]
    for number, tracklet in enumerate(ElementTree.parse(drive / "tracklet_labels.xml").findall("*/item")):
        size = [float(tracklet.findtext(side, "")) for side in "lwh"]
        corners = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0, 1)))) * size
        for frame, pose in enumerate(
            tracklet.findall("poses/item"), int(tracklet.findtext("first_frame", ""))
        ):
            *place, yaw = (float(pose.findtext(key, "")) for key in ("tx", "ty", "tz", "rz"))
            turn = np.array([[np.cos(yaw), -np.sin(yaw), 0], [np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
            camera = ((corners @ turn.T + place) @ r.reshape(3, 3).T + t) @ rectify.reshape(3, 3).T
            image = np.column_stack([camera, np.ones(8)]) @ project.reshape(3, 4).T
            points = np.clip(image[:, :2] / image[:, 2:], 0, KITTI_SIZE)
            box = np.concatenate([points.min(axis=0), points.max(axis=0)])
            if (image[:, 2] > 0).all() and area(box) > 0:
                boxes[frame][number] = box
    return boxes


def area(box: Box) -> float:
    return float(np.maximum(box[2:] - box[:2], 0).prod())


def overlap(a: Box, b: Box) -> float:
    shared = area(np.concatenate([np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:])]))
    return shared / (area(a) + area(b) - shared)


def kitti_losses(boxes: list[dict[int, Box]], links: list[int]) -> dict[str, float]:
    pairs = [
        (box, boxes[link].get(key)) for frame, link in enumerate(links) for key, box in boxes[frame].items()
    ]
    return {
        "tracklets in no kept frame": len(
            set().union(*boxes) - set().union(*(boxes[link] for link in links))
        ),
        "labels missing %": 100 * float(np.mean([shown is None for _, shown in pairs])),
        "mean box overlap %": 100 * float(np.mean([0 if b is None else overlap(a, b) for a, b in pairs])),
    }


def cdnet_losses(masks: np.ndarray, links: list[int]) -> dict[str, float]:
    has_vehicle = masks.sum(axis=(1, 2)) >= CDNET_VEHICLE
    return {
        "frames that lose their only vehicles": int((has_vehicle & ~has_vehicle[links]).sum()),
        "moving pixels missing %": 100 * float((masks & ~masks[links]).sum() / masks.sum()),
    }


def main() -> None:
    name, folder, ours = sys.argv[1], Path(sys.argv[2]), json.loads(Path(sys.argv[3]).read_text())
    if name == "kitti":
        files = sorted((folder / "image_02/data").iterdir())
        labels, losses = kitti_boxes(folder, len(files)), kitti_losses
    else:
        files = [folder / f"input/in{frame:06}.jpg" for frame in CDNET_LABELLED]
        masks = [cv2.imread(str(folder / f"groundtruth/gt{frame:06}.png"), 0) for frame in CDNET_LABELLED]
        labels, losses = np.array(masks) == 255, cdnet_losses
    kept = len(set(ours))
    choices = {
        "ours": ours,
        "every nth": every_nth(len(files), kept),
        "perceptual hash": perceptual_hash(files, kept),
    }
    rows = [
        {"method": method, "kept": len(set(links)), **losses(labels, links)}
        for method, links in choices.items()
    ]
    json.dump(rows, sys.stdout)


if __name__ == "__main__":
    main()
