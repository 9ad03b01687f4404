"""How well DETR's findings on copies of some frames agree with its findings on the frames themselves.

The argument is a folder of CLIP/VERSION/FRAME.png, where one version is `source`. It prints a row of JSON
for each clip and copy. It needs torch, torchvision, timm and transformers, and downloads the model.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import torch
from PIL import Image
from torchvision.ops import box_iou
from transformers import DetrForObjectDetection, DetrImageProcessor

MODEL = "facebook/detr-resnet-50"
SCORE = 0.7
OVERLAP = 0.5

Found = dict[str, torch.Tensor]


def detect(model: DetrForObjectDetection, processor: DetrImageProcessor, path: Path) -> Found:
    image = Image.open(path).convert("RGB")
    with torch.inference_mode():
        outputs = model(**processor(images=image, do_resize=False, return_tensors="pt"))
    found: Found = processor.post_process_object_detection(outputs, SCORE, [image.size[::-1]])[0]
    return found


def matches(source: Found, copy: Found) -> int:
    """The pairs of one class that overlap, with each finding in at most one."""
    overlaps = box_iou(source["boxes"], copy["boxes"]) * (source["labels"][:, None] == copy["labels"])
    pairs = 0
    while overlaps.numel() and overlaps.max() >= OVERLAP:
        row, column = divmod(int(overlaps.argmax()), overlaps.shape[1])
        overlaps[row, :] = overlaps[:, column] = 0
        pairs += 1
    return pairs


def main(folder: Path) -> None:
    processor = DetrImageProcessor.from_pretrained(MODEL)
    model = DetrForObjectDetection.from_pretrained(MODEL).eval()
    counts: dict[tuple[str, str], Counter[str]] = {}
    for path in sorted(folder.glob("*/source/*.png")):
        clip, source = path.parent.parent, detect(model, processor, path)
        for version in sorted(it.name for it in clip.iterdir() if it.name != "source"):
            copy = detect(model, processor, clip / version / path.name)
            own = Counter(source=len(source["labels"]), copy=len(copy["labels"]), both=matches(source, copy))
            for name in (clip.name, "all"):
                counts.setdefault((name, version), Counter()).update(own)
    rows = [
        {"clip": clip, "copy": version, "in the source": own["source"], "in the copy": own["copy"]}
        | {"in both": own["both"], "F1 %": 200 * own["both"] / max(own["source"] + own["copy"], 1)}
        for (clip, version), own in sorted(counts.items())
    ]
    print(json.dumps(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
