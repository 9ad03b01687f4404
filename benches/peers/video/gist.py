"""GIST in NumPy and SciPy. As a script: its time on one core, and the direct descriptors.

Usage: gist.py FILE, where FILE holds 128x128 grey pictures as float32.
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import fft

Array = NDArray[np.floating]
SIDE, MARGIN = 128, 32
PADDED = SIDE + 2 * MARGIN


def _cycles(side: int) -> tuple[Array, Array]:
    x, y = np.meshgrid(fft.fftfreq(side, 1 / side), fft.fftfreq(side, 1 / side))
    return x, y


def _gabor(scale: int, turn: int) -> Array:
    x, y = _cycles(PADDED)
    angle = (np.arctan2(y, x) + np.pi * turn / 8 + np.pi) % (2 * np.pi) - np.pi
    radius = np.hypot(x, y) / (PADDED * 0.3 / 1.85**scale)
    gain = np.exp(-3.5 * (radius - 1) ** 2 - 2 * np.pi * angle**2)
    # Denormal numbers would slow float32 down, and add nothing.
    return np.where(gain < 1e-20, 0, gain)


class Gist:
    """The descriptor in one precision."""

    def __init__(self, dtype: type[np.floating] = np.float32) -> None:
        self.dtype = dtype
        x, y = _cycles(SIDE + 10)
        gain = np.exp(-(x**2 + y**2) * np.log(2) / 16)[:, : (SIDE + 10) // 2 + 1]
        self.low_pass = np.where(gain < 1e-20, 0, gain).astype(dtype)
        self.filters = [_gabor(scale, turn).astype(dtype) for scale in range(4) for turn in range(8)]
        shift = 2j * np.pi * sum(_cycles(PADDED)) / PADDED
        self.centring = {step: np.exp(shift * (step - 1) / 2).astype(np.complex64) for step in (2, 4)}

    def _spectrum(self, grey: Array) -> NDArray[np.complexfloating]:
        image = np.pad(np.log1p(grey.astype(self.dtype)), 5, "symmetric")
        image -= fft.irfft2(fft.rfft2(image) * self.low_pass)
        image /= 0.2 + np.sqrt(np.abs(fft.irfft2(fft.rfft2(image * image) * self.low_pass)))
        return fft.fft2(np.pad(image[5:-5, 5:-5], MARGIN, "symmetric"))

    @staticmethod
    def _cells(filtered: NDArray[np.complexfloating], step: int) -> Array:
        inner = slice(MARGIN // step, (MARGIN + SIDE) // step)
        magnitude = np.abs(fft.ifft2(filtered, overwrite_x=True)[inner, inner])
        return magnitude.reshape(4, 32 // step, 4, 32 // step).mean(axis=(1, 3)).ravel() / step**2

    def direct(self, grey: Array) -> Array:
        """Every filter at every pixel."""
        spectrum = self._spectrum(grey)
        values = np.concatenate([self._cells(spectrum * gain, 1) for gain in self.filters])
        return values / np.linalg.norm(values)

    def folded(self, grey: Array) -> Array:
        """With RippleStream's shortcut: responses at every second or fourth pixel."""
        spectrum, cells = self._spectrum(grey), []
        for step, filters in ((2, self.filters[:16]), (4, self.filters[16:])):
            centred, side = spectrum * self.centring[step], PADDED // step
            for gain in filters:
                small = (centred * gain).reshape(step, side, PADDED).sum(axis=0)
                cells.append(self._cells(sum(np.hsplit(small, step)), step))
        values = np.concatenate(cells)
        return values / np.linalg.norm(values)


def _seconds_each(describe: Callable[[Array], Array], pictures: Array) -> float:
    rounds = []
    for _ in range(3):
        start = time.perf_counter()
        for grey in pictures:
            describe(grey)
        rounds.append((time.perf_counter() - start) / len(pictures))
    return min(rounds)


def main() -> None:
    pictures = np.fromfile(sys.argv[1], np.float32).reshape(-1, SIDE, SIDE)
    single, double = Gist(), Gist(np.float64)
    result = {
        "direct": _seconds_each(single.direct, pictures),
        "folded": _seconds_each(single.folded, pictures),
        "descriptors": [double.direct(grey).tolist() for grey in pictures],
    }
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main()
