"""Plants edited copies of some photographs, and scores what finds them.

Usage: copies.py plant DATA OUT, or copies.py score OUT OURS.csv
"""

import csv
import io
import json
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import imagehash
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

# Each is a glob, and the step between the photographs that are copied. Those half way between are decoys.
SOURCES = [
    ("routes/gardens-point/day_right/*.jpg", 14),
    ("routes/gardens-point/night_right/*.jpg", 14),
    ("routes/corridor-loop/samples/[1-3]?.jpg", 6),
    ("kitti/*/*0001*/image_02/data/*", 18),
]
# The Hamming distance that is usually taken for a 64-bit hash.
PHASH_LIMIT = 10


def recoded(image: Image.Image) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=20)
    return Image.open(file)


def cropped(image: Image.Image, *shares: float) -> Image.Image:
    left, top, right, bottom = (
        round(share * side) for share, side in zip(shares, image.size * 2, strict=True)
    )
    return image.crop((left, top, right, bottom))


EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "resized": lambda image: image.resize((image.width // 3, image.height // 3)),
    "recoded": recoded,
    "trimmed": lambda image: cropped(image, 0.05, 0.05, 0.95, 0.95),
    "cropped": lambda image: cropped(image, 0.25, 0, 1, 0.75),
    "mirrored": ImageOps.mirror,
    "recoloured": lambda image: Image.merge("RGB", image.split()[::-1]),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.4),
    "blurred": lambda image: image.convert("L").filter(ImageFilter.GaussianBlur(2)),
}


def plant(data: Path, out: Path) -> None:
    """A file's name is its photograph's number, and then what was done to it."""
    for folder in ("originals", "copies"):
        (out / folder).mkdir(parents=True)
    taken = [
        (n % 2, file)
        for glob, step in SOURCES
        for n, file in enumerate(sorted(data.glob(glob))[:: step // 2])
    ]
    for number, (is_decoy, file) in enumerate(taken):
        image = Image.open(file).convert("RGB")
        image.save(out / f"originals/{number}-original.jpg", quality=95)
        for name, edit in () if is_decoy else EDITS.items():
            edit(image).save(out / f"copies/{number}-{name}.jpg", quality=95)


def by_phash(out: Path) -> list[tuple[str, str]]:
    """Each file is paired with the nearest original before it, as in our own table."""
    files = sorted((out / "originals").iterdir()) + sorted((out / "copies").iterdir())
    originals: dict[str, imagehash.ImageHash] = {}
    pairs = []
    for file in files:
        own = imagehash.phash(Image.open(file))
        distance, nearest = min(((own - other, name) for name, other in originals.items()), default=(64, ""))
        if distance <= PHASH_LIMIT:
            pairs.append((file.name, nearest))
        elif file.parent.name == "originals":
            originals[file.name] = own
    return pairs


def score(method: str, pairs: list[tuple[str, str]], planted: int) -> dict[str, Any]:
    parts = [(Path(file).stem.split("-"), Path(original).stem.split("-")) for file, original in pairs]
    found = Counter(kind for (number, kind), (other, _) in parts if number == other)
    totals = {"planted": planted, "found": found.total(), "false": len(pairs) - found.total()}
    return {"method": method, **totals, **{kind: found[kind] for kind in EDITS}}


def main() -> None:
    action, first, second = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    if action == "plant":
        plant(first, second)
        json.dump([], sys.stdout)
        return
    ours = [(row["file"], row["duplicate_of"]) for row in csv.DictReader(second.read_text().splitlines())]
    planted = len(list((first / "copies").iterdir()))
    json.dump([score("ours", ours, planted), score("pHash", by_phash(first), planted)], sys.stdout)


if __name__ == "__main__":
    main()
