"""Sets of series as data frames.

Each is indexed by `time`. Rows stay in the order of their files, with any repeats and steps back in time.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from .. import _native
from .._errors import DataError, UsageError, warn
from ._arguments import Place, expanded, whole

if TYPE_CHECKING:
    import pandas as pd

Sensors = str | int | Iterable[str | int]
_MANY = 1_000_000


def citypulse_traffic(
    path: Place | None = None, *, sensors: Sensors | None = None, first: int | None = None
) -> pd.DataFrame:
    """Traffic in Aarhus every five minutes: `sensor`, `vehicleCount`, `avgSpeed` and the other columns.

    Args:
        path: The set's folder, the folder that holds it, or one of its files.
        sensors: Only these, such as [158324, 158355]. The default is all 449.
        first: Only this many.
    """
    rows, notices = _read("citypulse-traffic", path, sensors, first)
    warn(notices)
    return rows


def citypulse_pollution(
    path: Place | None = None, *, sensors: Sensors | None = None, first: int | None = None
) -> pd.DataFrame:
    """CityPulse's generated air quality: `sensor`, `ozone` and so on. See `citypulse_traffic`."""
    rows, notices = _read("citypulse-pollution", path, sensors, first)
    warn(notices)
    return rows


def tracebase(
    path: Place | None = None, *, sensors: Sensors | None = None, first: int | None = None
) -> pd.DataFrame:
    """The power of appliances: `sensor`, and its means over 1 and 8 seconds, `watts_1s` and `watts_8s`.

    A sensor is named as "Lamp/72882E", and `sensors` also takes either half. See `citypulse_traffic`.
    """
    rows, notices = _read("tracebase", path, sensors, first)
    warn(notices)
    return rows


def greend(
    path: Place | None = None, *, building: str | int | None = None, days: int | None = None
) -> pd.DataFrame:
    """The power in one house of GREEND, with a column of watts for each plug.

    Damaged lines are left out, with a `Notice`.

    Args:
        path: The set's folder, the folder that holds it, a building's folder, or one file.
        building: Its number or its folder's name. The default is the first.
        days: Only this many files. A whole building takes several gigabytes.
    """
    days = None if days is None else whole("days", days, 1, _MANY)
    wanted = None if building is None else [str(building)]
    named, notices = _native.read_sensors("greend", expanded(path), wanted, 1, days)
    warn(notices)
    return _joined(named).drop(columns="sensor")


def pumps(count: int = 4, *, days: int = 30) -> pd.DataFrame:
    """The demo's pumps, which run the same programme every day. The same arguments give the same rows.

    >>> rows = pumps(2, days=1)
    >>> len(rows), list(rows.columns)
    (2880, ['sensor', 'pressure', 'flow', 'state'])
    """
    days = whole("days", days, 1, 36_500)
    numbers = range(1, whole("count", count, 1, 36_500 // days) + 1)
    return _joined([(f"pump-{number}", _native.pump_rows(number, days)) for number in numbers])


def _read(
    name: str, path: Place | None, sensors: Sensors | None, first: int | None
) -> tuple[pd.DataFrame, list[str]]:
    if isinstance(sensors, str | int | np.integer):
        sensors = [sensors]
    wanted = None if sensors is None else [str(sensor) for sensor in sensors]
    if wanted == []:
        raise UsageError("sensors is empty; leave it out to read them all")
    first = None if first is None else whole("first", first, 1, _MANY)
    named, notices = _native.read_sensors(name, expanded(path), wanted, first, None)
    return _joined(named), notices


def _joined(named: Iterable[tuple[str, object]]) -> pd.DataFrame:
    import pandas as pd  # It takes a while to import.
    import pyarrow as pa

    from .._tables import to_frame

    tables = {name: pa.table(rows) for name, rows in named}
    try:
        joined = pa.concat_tables(tables.values(), promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(f"the sensors' columns differ, so read them one at a time: {error}") from None
    rows = to_frame(joined).set_index("time")
    codes = np.repeat(np.arange(len(tables)), [len(table) for table in tables.values()])
    rows.insert(0, "sensor", pd.CategoricalIndex(pd.Categorical.from_codes(codes, pd.Index(list(tables)))))
    return rows
