"""The replica that Spark and Dask both read."""

import numpy as np
import pandas as pd

import ripplestream as rs

START = pd.Timestamp("2026-01-05")


def day(number, **columns):
    times = pd.date_range(START + pd.Timedelta(days=number), periods=24, freq="h")
    return pd.DataFrame({"time": times, "flow": np.arange(24) + 100 * number, **columns})


def replicate(folder):
    """Three days of two edges. One pump gains a column, and the other has fractions."""
    for writer in ("east", "west"):
        with rs.Store(folder / writer, writer=writer) as edge:
            for number in range(3):
                rows = day(number, **({"hot": True} if number == 2 else {}))
                rows = rows if writer == "east" else day(number).assign(flow=lambda it: it.flow + 0.5)
                edge.write_series("pump", rows, mode="append", summary="1w")
            edge.push(folder / "core")
    return folder / "core"
