"""Public data sets, and generated ones that need no download.

A loader takes the path of its set, or looks in the folder that `RIPPLESTREAM_DATA` names. If the set is not
there it raises `FileNotFoundError`, and says how to get it.

Files may lie up to five folders down, under their publishers' names:

- CityPulse: `trafficData158324.csv` or `pollutionData158324.csv`, or CityBench's `Aarhus….stream`.
- tracebase: `Lamp/dev_72882E_2012.05.11.csv`.
- GREEND: `building0/dataset_2013-12-07.csv`.
- KITTI: `2011_09_26/2011_09_26_drive_0001_sync/image_02/data`, with the calibration in the day's folder.

>>> try:
...     rows = citypulse_traffic(folder, first=4)
... except FileNotFoundError:
...     rows = pumps(4, days=1)
>>> rows["sensor"].nunique()
4
"""

from ._download import download
from ._frames import Frames, Label, frames, kitti, street
from ._series import citypulse_pollution, citypulse_traffic, greend, pumps, tracebase

__all__ = [
    "Frames",
    "Label",
    "citypulse_pollution",
    "citypulse_traffic",
    "download",
    "frames",
    "greend",
    "kitti",
    "pumps",
    "street",
    "tracebase",
]
