"""A progress bar in a notebook, which needs no widgets. The native module draws a terminal's."""

import sys
import threading
from typing import Any


class Bar:
    """An output of the running cell. It is emptied when the work ends."""

    def __init__(self, output: Any) -> None:
        self.output = output

    def update(self, done: int, total: int, seconds: float) -> None:
        """A `total` of 0 is one that is not known."""
        text, value = f"{_clock(seconds)} so far", ""
        if total:
            share = min(done / total, 1)
            left = f", {_clock(seconds / share - seconds)} left" if share else ""
            text, value = f"{int(100 * share)}%, {text}{left}", f' value="{share:.3f}"'
        html = f'<progress{value} style="width: 20em; vertical-align: middle"></progress> {text}'
        self.output.update({"text/html": html, "text/plain": text}, raw=True)

    def close(self) -> None:
        self.output.update(_NOTHING, raw=True)


_NOTHING = {"text/html": "", "text/plain": ""}


def open_bar() -> Bar | None:
    """None outside a notebook, and on other threads, whose output would land in whichever cell is running."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    if not (ipython and hasattr(shell, "kernel") and threading.current_thread() is threading.main_thread()):
        return None
    return Bar(ipython.display.display(_NOTHING, raw=True, display_id=True))


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
