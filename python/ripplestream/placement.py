"""Which stages should run at the edge, and which in the cloud.

A model is a TOML file of hosts, links and tasks, which `docs/placement.md` describes. `profile` writes one
from a recording, `plan` places its tasks, and `simulate` sets that plan beside the two naive ones.
"""

from __future__ import annotations

import json
import math
import os
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._display import table
from ._errors import warn
from ._video import FrameOptions, Preset

if TYPE_CHECKING:
    from typing_extensions import Unpack

Objective = Literal["latency", "wan", "energy"]
_File = str | os.PathLike[str]


@dataclass(frozen=True)
class Task:
    """A task and its devices. Copy `c` of it runs on device `device + c % devices` of its host."""

    name: str
    kind: Literal["source", "operator", "sink"]
    host: str
    tier: Literal["edge", "cloud"]
    device: int
    devices: int
    copies: int
    runs_on: str
    """Its devices as people read them, such as "pi[0]"."""


@dataclass(frozen=True)
class Load:
    """The use of a host's busiest device, or of a link in its busier direction."""

    resource: Literal["cpu", "bandwidth", "power"]
    name: str
    used: float
    """Cycles a second, bytes a second, or watts."""
    capacity: float | None
    utilisation: float | None


@dataclass(frozen=True)
class Proof:
    """The value of the solver's placement, a bound that no placement is below, and the share between them."""

    optimal: bool
    value: float
    bound: float
    gap: float


@dataclass(frozen=True, repr=False)
class _Shown:
    _text: str = field(compare=False)
    _html: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return self._html


@dataclass(frozen=True, repr=False)
class _Placed:
    tasks: list[Task]
    loads: list[Load]
    wan_bytes_per_second: float
    svg: str = field(repr=False)
    """A picture of the graph, coloured by host."""

    @property
    def hosts(self) -> dict[str, str]:
        """The host of each task."""
        return {task.name: task.host for task in self.tasks}


@dataclass(frozen=True, repr=False)
class Plan(_Shown, _Placed):
    """A feasible placement. It shows as tables and a picture."""

    objective: Objective
    value: float
    """The objective's value for this placement, in `unit`."""
    unit: str
    solver: Proof
    refined: bool
    """Whether this placement is not the solver's, but one that is faster in simulation."""
    json: str
    """The plan as the command prints it with --json."""


@dataclass(frozen=True)
class Outcome(_Placed):
    """How one placement fares. If it is overloaded, its latencies are infinite and its energies NaN."""

    latency_ms: float
    """The mean time from an event's making until a sink has handled what stems from it."""
    latency_p50_ms: float
    latency_p95_ms: float
    latency_p99_ms: float
    energy_mj: float
    """What the edge devices in use take for each event of a source."""
    processing_energy_mj: float
    network_energy_mj: float
    overloaded: bool
    feasible: bool
    breaches: list[str]
    """The constraints that it breaks."""
    executions: int

    def _repr_svg_(self) -> str:
        return self.svg


@dataclass(frozen=True, repr=False)
class Simulation(_Shown):
    """Three placements under the same events. It shows as tables and a picture of the first."""

    optimised: Outcome
    edge_only: Outcome
    cloud_only: Outcome


@dataclass(frozen=True)
class Stage:
    """One stage's processor time for a frame, the share of frames that it passes on, and their size."""

    name: str
    ms: float
    cycles: int
    selectivity: float
    bytes: int


@dataclass(frozen=True, repr=False)
class Profile(_Shown):
    """What deduplicating a recording costs on this machine. It can stand for the path of its model."""

    path: Path
    frames: int
    linked: int
    frames_per_second: float
    bytes_per_frame: int
    clock: float
    """In hertz."""
    stages: list[Stage]

    def __fspath__(self) -> str:
        return str(self.path)


def plan(
    model: _File,
    objective: Objective = "latency",
    *,
    refine: bool = True,
    time_limit: float = 5,
    events: int = 100_000,
    seed: int = 0,
) -> Plan:
    """Finds the best placement. If none is feasible, a `DataError` names the constraints that conflict.

    Args:
        model: A TOML file of hosts, links and tasks.
        objective: What to make small: the sum of latencies, the bytes a second between the edge and the
            cloud, or the edge's energy.
        refine: Whether the simulator may improve on the solver's plan.
        time_limit: How many seconds the solver may look for a better plan or a proof.
        events: At least how many events the sources make in a simulation.
        seed: Equal seeds give equal simulations.
    """
    options = {"refine": refine, "time_limit": time_limit, "events": events, "seed": seed}
    reply = json.loads(_native.plan(os.path.expanduser(model), objective, options))
    figures = reply["figures"]
    warn(figures["notices"])
    return Plan(
        **_shown(reply, reply["svg"]),
        **_placed(figures, reply["svg"]),
        **{key: figures[key] for key in ("objective", "value", "unit", "refined")},
        solver=Proof(**figures["solver"]),
        json=json.dumps(figures, indent=2),
    )


def simulate(
    model: _File,
    objective: Objective = "latency",
    *,
    refine: bool = True,
    time_limit: float = 5,
    events: int = 100_000,
    seed: int = 0,
) -> Simulation:
    """Simulates what `plan` gives for the same arguments, and the edge-only and cloud-only placements.

    If no plan is feasible, it warns, and simulates the nearest placement that it found.
    """
    options = {"refine": refine, "time_limit": time_limit, "events": events, "seed": seed}
    reply = json.loads(_native.simulate(os.path.expanduser(model), objective, options))
    figures, pictures = reply["figures"], reply["svgs"]
    warn(figures["notices"])
    names = ("optimised", "edge_only", "cloud_only")
    optimised, edge, cloud = map(_outcome, (figures[name] for name in names), pictures)
    return Simulation(**_shown(reply, pictures[0]), optimised=optimised, edge_only=edge, cloud_only=cloud)


def minizinc(model: _File, objective: Objective = "latency") -> str:
    """The problem that `plan` solves, as a MiniZinc model with its data."""
    return _native.minizinc(os.path.expanduser(model), objective)


def profile(
    footage: _File,
    output: _File,
    preset: Preset = "guarded",
    *,
    crf: int | None = None,
    force: bool = False,
    **options: Unpack[FrameOptions],
) -> Profile:
    """Measures each stage of deduplication on this machine, and writes a model for `plan` and `simulate`.

    Args:
        footage: A video file or a folder of frames that is typical of the camera.
        output: The TOML file to write. Its link and its cloud are assumptions, for you to change.
        preset: As for `dedup_frames`.
        crf: The quality of kept frames of a video.
        force: Overwrite the output if it exists.
        **options: As for `dedup_frames`.
    """
    paths = os.path.expanduser(footage), os.path.expanduser(output)
    reply = json.loads(_native.profile(*paths, force, {"preset": preset, "crf": crf, **options}))
    figures = reply["figures"]
    warn(reply["notices"])
    figures.update(path=Path(figures["path"]), stages=[Stage(**stage) for stage in figures["stages"]])
    return Profile(**_shown(reply), **figures)


def _shown(reply: dict[str, Any], svg: str = "") -> dict[str, Any]:
    captions = [reply.get("summary", ""), "", ""]
    parts = [
        table(caption, each["header"], each["rows"], most=len(each["rows"]))
        for caption, each in zip(captions, reply["tables"], strict=False)
    ]
    if svg:
        # Notebooks that are not trusted drop inline SVG, and keep an image.
        source = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
        parts.append(f'<img alt="The graph, coloured by host" src="{source}">')
    style = "display: flex; flex-wrap: wrap; gap: 1em 3em; align-items: flex-start"
    return {"_text": reply["text"], "_html": f'<div style="{style}">{"".join(parts)}</div>'}


def _placed(figures: dict[str, Any], svg: str) -> dict[str, Any]:
    return {
        "tasks": [Task(**task) for task in figures["tasks"]],
        "loads": [Load(**load) for load in figures["loads"]],
        "wan_bytes_per_second": figures["wan_bytes_per_second"],
        "svg": svg,
    }


def _outcome(figures: dict[str, Any], svg: str) -> Outcome:
    fields = {**figures, **_placed(figures, svg)}
    del fields["flows"]
    absent = {key: math.inf if key.endswith("_ms") else math.nan for key in fields if fields[key] is None}
    return Outcome(**{**fields, **absent})
