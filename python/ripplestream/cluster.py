"""Your own tasks, on nearby devices that come and go.

A `Task` is a function from bytes to bytes. Each device runs a `Worker` with the tasks that are installed on
it, and a `Pipeline` hands them items through a NATS server. Only names and bytes travel, never code.
`docs/cluster.md` has examples.
"""

from __future__ import annotations

import atexit
import json
import math
import os
import time
import typing
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._errors import ClusterError, UsageError, warn

if TYPE_CHECKING:
    from .placement import Plan

__all__ = ["Departure", "Device", "Failure", "Mapping", "Outcome", "Pipeline", "Task", "Worker", "devices"]

_Policy = typing.Mapping[str, Any] | str | os.PathLike[str]
Policies = _Policy | Iterable[_Policy]
"""A map such as {"name": "near", "require": [["round_trip_ms", "<", 50]]}, a JSON file, or several."""

_Attributes = typing.Mapping[str, str | float | bool]
# How often a wait is broken, so that Ctrl-C is heard.
_POLL = 0.1

atexit.register(_native.finish_tasks)


@dataclass(frozen=True)
class Task:
    """A step of a workflow, known by its name and version.

    >>> shout = Task("shout", bytes.upper, version="2", require=[("memory_gb", ">=", 1)])
    """

    name: str
    function: Callable[[bytes], bytes | None] | None = None
    """Returns the output, or None to drop the item. It may get an item again, and run on several threads at
    once. An initiator may leave it out; items then wait while no worker has the task."""
    _: KW_ONLY
    version: str = ""
    """Names whatever the output depends on. A worker whose task has another version is not used."""
    require: Sequence[tuple[str, str, Any]] = ()
    """What a device must be to get this task, each as (property, operator, value)."""
    check: Callable[[bytes, bytes | None], bool] | None = None
    """Judges an input and a worker's output. If it fails, the item is done again, and not by that worker."""

    def __post_init__(self) -> None:
        if not all(it is None or callable(it) for it in (self.function, self.check)):
            raise UsageError(f"the function and the check of {self.name!r} must be callable")


@dataclass(frozen=True)
class Device:
    """A worker, as it describes itself."""

    name: str
    properties: dict[str, Any]
    """What requirements, policies and attributes are held against."""
    description: dict[str, Any] = field(repr=False)
    """Its W3C Web of Things Thing Description."""


@dataclass(frozen=True)
class Departure:
    """Why a worker left, and what it had contributed."""

    battery_low: bool
    items: int
    busy_seconds: float


@dataclass(frozen=True)
class Mapping:
    """Which devices run which tasks."""

    coordinator: str
    tasks: dict[str, list[str]]
    """The names of each task's devices. A task with none is left to the initiator."""
    infeasible: tuple[Literal["not_enough_devices", "unallocated_task"], str] | None
    """Why the first task without a device has none, and its name."""
    unused: list[tuple[str, str]]
    """The name of each device without a task, and the reason."""


@dataclass(frozen=True)
class Failure:
    """Why an item got no further. If the task raised, the last of the outcome's `workers` says where."""

    task: str
    message: str
    set_aside: bool
    """Whether workers kept dying on it, or it passed the timeout."""
    input: bytes = field(repr=False)


@dataclass(frozen=True)
class Outcome:
    """What became of an item. Each item has exactly one."""

    id: int
    """What `submit` returned: 0 for the first item, and so on."""
    _output: bytes | None = field(repr=False)
    failure: Failure | None
    workers: list[str | None]
    """The name of the worker that ran each task, or None for the initiator."""
    processing: float
    """The seconds spent in tasks."""
    response: float
    """The seconds from `submit` to the end of the last task."""

    def result(self) -> bytes | None:
        """The last task's output, or None if a task dropped the item. A failure raises `ClusterError`."""
        if self.failure:
            raise ClusterError(f"item {self.id}, {self.failure.task}: {self.failure.message}")
        return self._output


def devices(server: str, *, wait: float = 1) -> list[Device]:
    """The devices that answer within `wait` seconds. Each `round_trip_ms` is from here to it and back."""
    return [Device(**device) for device in json.loads(_native.devices(server, wait))]


class Worker:
    """Lends this device's processor to a cluster, for these tasks and no others.

    Args:
        tasks: What it can do.
        name: By default, the host's name.
        properties: What to add to its description, such as {"zone": "north"}.
        threads: How many items it works on at once. By default one for each core, which helps only if the
            functions release the GIL.
        share: The share of its time for which each thread may work. It rests after each item.
        min_battery_percent: It leaves when it runs on a battery with less than this charge.
        time_limit: It leaves with a `ClusterError` if one item takes more seconds than this.
    """

    def __init__(
        self,
        tasks: Task | Iterable[Task],
        *,
        name: str | None = None,
        properties: typing.Mapping[str, Any] | None = None,
        threads: int | None = None,
        share: float = 1,
        min_battery_percent: float = 20,
        time_limit: float = 60,
    ) -> None:
        keywords = {"name": name, "properties": dict(properties or {}), "threads": threads, "share": share}
        limits = {"min_battery_percent": min_battery_percent, "time_limit": f"{time_limit}s"}
        self._worker = _native.Worker(_listed(tasks), keywords | limits)

    def run(self, server: str) -> Departure:
        """Joins the cluster at a URL, and works until `stop`, Ctrl-C or a low battery.

        It raises `ClusterError` if it cannot join at first. A server that is lost later is waited for.
        """
        return Departure(*self._worker.run(server))

    def stop(self) -> None:
        """Has `run`, on another thread, finish what it has begun and return. This is for good."""
        self._worker.stop()


class Pipeline:
    """A running workflow, for use by one thread. Whatever no worker can take, it does itself.

    Trouble with the cluster, such as a server that is away or a device that is not used, is a `Notice`.

    Args:
        server: The cluster's URL, such as "nats://gateway:4222".
        tasks: What each item passes through, in order.
        policy: Which devices may be used.
        plan: What `plan` returned, or a file of its JSON, in place of first fit.
        timeout: An item is set aside if it waits this many seconds at the server, or with a worker.
        threads: How many items it works on at once without workers. By default, one for each core.
    """

    def __init__(
        self,
        server: str,
        tasks: Task | Iterable[Task],
        *,
        policy: Policies | None = None,
        plan: Plan | str | os.PathLike[str] | None = None,
        timeout: float = 300,
        threads: int | None = None,
    ) -> None:
        keywords = {"policy": policy, "plan": plan, "timeout": timeout, "threads": threads}
        self._pipeline = _native.Pipeline(server, _listed(tasks), keywords)
        self._finished: dict[int, Outcome] = {}
        self._unfinished = 0

    def submit(self, data: bytes, *, attributes: _Attributes | None = None, priority: int = 0) -> int:
        """Adds an item without waiting, and returns its id.

        Args:
            data: The first task's input.
            attributes: It goes only to workers that have these properties with these values.
            priority: Of the items that are waiting here, those with the highest go first.
        """
        if not isinstance(data, bytes | bytearray):
            raise UsageError(f"an item is bytes, not {type(data).__name__}; encode it first")
        number = self._pipeline.submit(bytes(data), dict(attributes or {}), priority)
        self._unfinished += 1
        return number

    def receive(self, timeout: float | None = None) -> Outcome | None:
        """The next item to finish, or None if no item is left or `timeout` seconds pass."""
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        while not self._finished and self._unfinished:
            self._collect(min(max(end - time.monotonic(), 0), _POLL))
            warn(self._pipeline.notices())
            if time.monotonic() >= end:
                break
        return self._finished.pop(next(iter(self._finished))) if self._finished else None

    def map(
        self, items: Iterable[bytes], *, attributes: _Attributes | None = None, priority: int = 0
    ) -> Iterator[Outcome]:
        """Yields the outcomes in the order of the items, which are read only as fast as workers take them.

        Nothing is yielded while `items` blocks, so for a live source use `submit` and `receive`.
        """
        waiting: deque[int] = deque()
        unread = iter(items)
        while True:
            if waiting and waiting[0] in self._finished:
                yield self._finished.pop(waiting.popleft())
                continue
            next_items = [] if waiting and self._is_full(len(waiting)) else list(islice(unread, 1))
            waiting.extend(self.submit(it, attributes=attributes, priority=priority) for it in next_items)
            if not waiting:
                return
            self._collect(0 if next_items else _POLL)
            warn(self._pipeline.notices())

    @property
    def mapping(self) -> Mapping | None:
        """The mapping in force, unless there is no word from the cluster."""
        if (fields := json.loads(self._pipeline.mapping())) is None:
            return None
        infeasible = fields["infeasible"] and fields["infeasible"].popitem()
        return Mapping(fields["coordinator"], fields["tasks"], infeasible, list(map(tuple, fields["unused"])))

    def close(self) -> None:
        """Leaves the cluster, and abandons the items that are not finished."""
        self._pipeline.close()

    def __enter__(self) -> Pipeline:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _is_full(self, waiting: int) -> bool:
        """While a slow worker has the first item, the others are fed for a while."""
        window = self._pipeline.window()
        return self._unfinished >= window or waiting >= 16 * window

    def _collect(self, seconds: float) -> None:
        """Takes all that has finished, after waiting this long for the first."""
        while (fields := self._pipeline.receive(seconds)) is not None:
            number, output, failed = fields[:3]
            failure = Failure(*failed) if failed else None
            self._finished[number] = Outcome(number, output, failure, *fields[3:])
            self._unfinished, seconds = self._unfinished - 1, 0


def _listed(tasks: Task | Iterable[Task]) -> list[Task]:
    listed = list(tasks) if isinstance(tasks, Iterable) else [tasks]
    if not all(isinstance(task, Task) for task in listed):
        raise UsageError('give tasks as Task("name", function)')
    return listed
