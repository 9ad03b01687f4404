"""The peers of the series benchmark. Each command prints JSON.

series.py codecs FILE.f64 ERROR    sizes and speeds of SZ3, round + pcodec and round + xz on one array
series.py pandas FOLDER OUT        pandas.read_csv and to_parquet of each traffic file
"""

import json
import lzma
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pcodec import ChunkConfig, standalone
from pysz import sz, szConfig, szErrorBoundMode

T = TypeVar("T")


def fastest(work: Callable[[], T], runs: int) -> tuple[T, float]:
    """The result, and the least number of seconds that it took."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, min(times)


def sz3(values: NDArray[np.float64], error: float) -> dict[str, float]:
    config = szConfig()
    config.errorBoundMode = szErrorBoundMode.ABS
    config.absErrorBound = error
    (packed, _), write = fastest(lambda: sz.compress(values, config), 5)
    (read_back, _), read = fastest(lambda: sz.decompress(packed, values.dtype, values.shape), 5)
    assert np.abs(read_back - values).max() <= error
    return {"bytes": len(packed), "write": write, "read": read}


def codecs(path: str, bound: str) -> dict[str, dict[str, float]]:
    values, error = np.fromfile(path, "<f8"), float(bound)
    # Whole numbers fit one more to a level.
    step = 2 * np.floor(error) + 1 if np.array_equal(values, np.round(values)) else 2 * error

    def rounded(dtype: type[np.signedinteger]) -> NDArray[np.signedinteger]:
        levels = np.round(values / step)
        return levels.astype(dtype if np.abs(levels).max() <= np.iinfo(dtype).max else np.int64)

    xz, xz_write = fastest(lambda: lzma.compress(rounded(np.int16).tobytes(), preset=6), 2)
    return {
        "sz3": sz3(values, error),
        "pcodec": {"bytes": len(standalone.simple_compress(rounded(np.int32), ChunkConfig()))},
        "xz": {"bytes": len(xz), "write": xz_write},
    }


def pandas(folder: str, output: str) -> dict[str, float]:
    def convert() -> None:
        for path in sorted(Path(folder).glob("*.stream")):
            pd.read_csv(path).to_parquet(Path(output) / f"{path.stem}.parquet")

    Path(output).mkdir(exist_ok=True)
    _, seconds = fastest(convert, 2)
    return {"seconds": seconds, "bytes": sum(path.stat().st_size for path in Path(output).iterdir())}


if __name__ == "__main__":
    print(json.dumps({"codecs": codecs, "pandas": pandas}[sys.argv[1]](*sys.argv[2:])))
