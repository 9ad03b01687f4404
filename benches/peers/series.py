"""The peers of the series benchmark. Each command prints JSON.

series.py codecs FILE.f64 ERROR    sizes, totals and speeds of SZ3, round + pcodec and round + xz on one array
series.py table PARQUET BOUNDS     sizes of a whole table under each peer; BOUNDS is a JSON file
series.py pandas FOLDER OUT        pandas.read_csv and to_parquet of each traffic file
"""

import io
import json
import lzma
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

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


def moved(written: NDArray[np.float64], read: NDArray[Any]) -> float:
    """How far the total has moved, in percent of the magnitudes."""
    return float(100 * (read - written).sum() / max(np.abs(written).sum(), 1e-300))


def sz3(values: NDArray[np.float64], error: float, runs: int) -> dict[str, float]:
    config = szConfig()
    config.errorBoundMode = szErrorBoundMode.ABS
    config.absErrorBound = error
    (packed, _), write = fastest(lambda: sz.compress(values, config), runs)
    (read_back, _), read = fastest(lambda: sz.decompress(packed, values.dtype, values.shape), runs)
    assert np.abs(read_back - values).max() <= error
    return {"bytes": len(packed), "write": write, "read": read, "moved": moved(values, read_back)}


def step(values: NDArray[np.float64], error: float) -> float:
    # Whole numbers fit one more to a level.
    return float(2 * np.floor(error) + 1 if np.array_equal(values, np.round(values)) else 2 * error)


def rounded(values: NDArray[np.float64], error: float, dtype: type[np.signedinteger]) -> NDArray[Any]:
    levels = np.round(values / step(values, error))
    return levels.astype(dtype if np.abs(levels).max() <= np.iinfo(dtype).max else np.int64)


def pcodec(values: NDArray[Any]) -> int:
    return len(standalone.simple_compress(np.ascontiguousarray(values), ChunkConfig()))


def xz(values: NDArray[Any]) -> int:
    return len(lzma.compress(values.tobytes(), preset=6))


def codecs(path: str, bound: str) -> dict[str, dict[str, float]]:
    values, error = np.fromfile(path, "<f8"), float(bound)
    xz_bytes, xz_write = fastest(lambda: xz(rounded(values, error, np.int16)), 2)
    levels = rounded(values, error, np.int32)
    return {
        "sz3": sz3(values, error, 5),
        "pcodec": {"bytes": pcodec(levels), "moved": moved(values, levels * step(values, error))},
        "xz": {"bytes": xz_bytes, "write": xz_write},
    }


def table(path: str, bounds: str) -> dict[str, float]:
    """A column without a bound goes to pcodec under every lossy peer. Gaps and the words of text are free."""
    rows, errors = pd.read_parquet(path), json.loads(Path(bounds).read_text())
    rows.to_parquet(parquet := io.BytesIO(), compression="zstd")
    sizes = Counter({"Parquet": len(parquet.getvalue())})
    for name in rows:
        column = rows[name].dropna()
        if column.empty:
            continue
        if column.dtype.kind in "iufM":
            exact = pcodec(column.to_numpy("float64" if column.dtype.kind == "f" else "int64"))
        else:
            exact = pcodec(pd.factorize(column)[0])
        lossy = dict.fromkeys(["SZ3", "round + pcodec", "round + xz"], exact)
        if error := errors.get(name):
            values = column.to_numpy("float64", copy=True)
            lossy["SZ3"] = int(sz3(values, error, 1)["bytes"])
            lossy["round + pcodec"] = pcodec(rounded(values, error, np.int32))
            lossy["round + xz"] = xz(rounded(values, error, np.int16))
        sizes.update(lossy, pcodec=exact)
    return dict(sizes)


def pandas(folder: str, output: str) -> dict[str, float]:
    def convert() -> None:
        for path in sorted(Path(folder).glob("*.stream")):
            pd.read_csv(path).to_parquet(Path(output) / f"{path.stem}.parquet")

    Path(output).mkdir(exist_ok=True)
    _, seconds = fastest(convert, 2)
    return {"seconds": seconds, "bytes": sum(path.stat().st_size for path in Path(output).iterdir())}


if __name__ == "__main__":
    print(json.dumps({"codecs": codecs, "table": table, "pandas": pandas}[sys.argv[1]](*sys.argv[2:])))
