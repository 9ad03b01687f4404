"""The `semantic` rule with OpenCV and onnxruntime. It copies the kept frames, and prints how many it linked.

Usage: semantic.py MODEL OUT FOLDER...
"""

import json
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from gist import Array, Gist

SCORE, FAINT, OVERLAP, THRESHOLD = 0.5, 0.3, 0.6, 0.15
Classes = tuple[set[int], set[int]]


def classes_in(session: onnxruntime.InferenceSession, image: np.ndarray) -> Classes:
    """The classes that are clearly there, and those that are at least faint."""
    small = cv2.cvtColor(cv2.resize(image, (300, 300), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2RGB)
    boxes, scores = (output[0] for output in session.run(["boxes", "scores"], {"image": small[None]}))
    best = scores[:, 1:].max(axis=1)
    found = np.flatnonzero(best >= FAINT)
    sized = np.hstack([boxes[found, :2], boxes[found, 2:] - boxes[found, :2]])
    kept = [found[i] for i in cv2.dnn.NMSBoxes(sized.tolist(), best[found].tolist(), 0.0, OVERLAP)]
    label = {anchor: int(scores[anchor, 1:].argmax()) for anchor in kept}
    return {label[anchor] for anchor in kept if best[anchor] >= SCORE}, set(label.values())


def deduplicate(folder: Path, out: Path, session: onnxruntime.InferenceSession, gist: Gist) -> int:
    out.mkdir(parents=True)
    signatures: list[Array] = []
    objects: list[Classes] = []
    linked = 0
    for path in sorted(folder.iterdir()):
        image = cv2.imread(str(path))
        clear, faint = classes_in(session, image)
        grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (128, 128), interpolation=cv2.INTER_AREA)
        signature = gist.direct(grey)
        alike = [i for i, kept in enumerate(objects) if clear <= kept[1] and kept[0] <= faint]
        if any(np.linalg.norm(signatures[i] - signature) <= THRESHOLD for i in alike):
            linked += 1
        else:
            signatures.append(signature)
            objects.append((clear, faint))
            shutil.copy(path, out)
    return linked


def main() -> None:
    model, out, *folders = sys.argv[1:]
    session, gist = onnxruntime.InferenceSession(model), Gist()
    linked = [deduplicate(Path(folder), Path(out, str(i)), session, gist) for i, folder in enumerate(folders)]
    json.dump({"linked": sum(linked)}, sys.stdout)


if __name__ == "__main__":
    main()
