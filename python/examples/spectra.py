"""A whole plugin in Python: a machine's vibration spectra, of which each that recurs is stored once.

    ripplestream --plugin spectra:Spectra agent agent.toml

Run by itself, this checks the plugin on a generated pump.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import ripplestream as rs

Spectrum = NDArray[np.float64]
"""The level of each frequency, in decibels."""

BANDS = 8


class Spectra(rs.Plugin[Spectrum]):
    """Two spectra are alike when no frequency's level moves by more than the tolerance."""

    kind = "vibration-spectrum"
    tolerance: float = 3.0

    def signature(self, spectrum: Spectrum) -> list[float]:
        """The loudest level of each band."""
        return [band.max(initial=-200) for band in np.array_split(spectrum, BANDS)]

    def link_error(self, spectrum: Spectrum, kept: Spectrum) -> float:
        return float(np.abs(spectrum - kept).max()) if spectrum.shape == kept.shape else np.inf

    def accept(self, spectrum: Spectrum, kept: Spectrum) -> bool:
        return self.link_error(spectrum, kept) <= self.tolerance

    def from_json(self, value: object) -> Spectrum:
        spectrum = np.array(value, float)
        if spectrum.ndim != 1 or not spectrum.size:
            raise ValueError("a spectrum is a list of levels")
        return spectrum


def pump(count: int, *, worn_from: int | None = None) -> Iterator[Spectrum]:
    """A pump that changes between three speeds. A worn bearing adds a tone of its own."""
    random = np.random.default_rng(1)
    for number in range(count):
        levels = -60 + random.uniform(-1, 1, 256)
        speed = (20, 25, 31)[number // 10 % 3]
        levels[speed::speed] += 40 / np.arange(1, len(levels[speed::speed]) + 1)
        if worn_from is not None and number >= worn_from:
            levels[173] += 8
        yield levels.round(2)


if __name__ == "__main__":
    print(rs.check_plugin(Spectra(), pump(300)))
