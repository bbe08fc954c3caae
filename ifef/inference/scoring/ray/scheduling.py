"""Handing shards to actors, so that every row is scored once whichever nodes come and go."""

import os
import time
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ifef.core.errors import IfefError, UnavailableError
from ifef.core.evidence.options import RunOptions
from ifef.core.parallel import slices
from ifef.core.progress import log, track
from ifef.data.attributes.source import AttributeSource
from ifef.data.datasets import Dataset
from ifef.data.datasets.locations import is_url
from ifef.inference.runners.runner import Runner
from ifef.inference.scoring.pipeline import Parts, Scored, gather
from ifef.inference.scoring.ray.actor import Job, Scorer
from ifef.inference.scoring.ray.connection import HOME_VARIABLES, LOCAL, connected

_CORES_AN_ACTOR = 4
"""More processes, and not more threads, keep the interpreter's lock from limiting a large node."""
_LARGEST_SHARD, _SMALLEST_SHARD, _SHARDS_AN_ACTOR = 1024, 32, 16
_LARGEST_GPU_SHARD = 16_384
"""A GPU idles while each shard's first images are decoded."""
_QUEUED = 2
"""Shards given to an actor at once, so that it never waits for the driver."""
_ATTEMPTS = 4
_PATIENCE_S = 600
_LOOK_EVERY_S = 2


@dataclass(frozen=True)
class Seat:
    """Room for one actor on a node."""

    node: str
    number: int
    cores: int
    gpus: int


def find_seats(nodes: Iterable[Mapping[str, Any]], *, on_gpus: bool) -> list[Seat]:
    """Divide the living nodes among actors: one a GPU, or else one for every few cores."""
    seats = []
    for node in nodes:
        cores, gpus = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        actors = (gpus if on_gpus else -(-cores // _CORES_AN_ACTOR)) if node["Alive"] else 0
        for number in range(actors):
            share = cores // actors + (number < cores % actors)
            seats.append(Seat(node["NodeID"], number, share, int(on_gpus)))
    return seats


def score_on_cluster(
    runner: Runner,
    dataset: Dataset,
    options: RunOptions,
    sources: Sequence[AttributeSource],
) -> tuple[Scored, dict[str, Any]]:
    """Score a whole dataset. Also return the fields of ``Run`` that describe the actors."""
    model, address, provider = runner.model, options.ray or LOCAL, options.provider
    location = (
        dataset.location if is_url(dataset.location) else str(Path(dataset.location).absolute())
    )
    dataset = replace(dataset, location=location, attributes={}, scores={}, masks=None, skipped=())
    # A local cluster starts with a stand-in for the home folder, which holds the user's cache.
    homes = {name: os.environ[name] for name in HOME_VARIABLES if name in os.environ}
    with connected(address) as ray:
        on_gpus = provider != "cpu" and bool(find_seats(ray.nodes(), on_gpus=True))
        if provider in ("cuda", "tensorrt") and not on_gpus:
            raise UnavailableError(
                f"Cannot run on {provider}: the Ray cluster has no GPU.",
                "Add a node with one, or pass --provider cpu.",
            )
        job = Job(
            model_files={
                file.relative_to(model.path.parent).as_posix(): file.read_bytes()
                for file in (model.path, *model.external_files)
            },
            opener=runner.opener(),
            options=replace(options, provider=provider if on_gpus else "cpu"),
            sources=tuple(sources),
            images=len(dataset),
            variables=homes if address == LOCAL else {},
        )
        crew = _Crew(ray, job, dataset, on_gpus=on_gpus)
        try:
            with track("Running the model on Ray", len(dataset)) as advance:
                scored = gather(crew.results(), len(dataset), advance)
        finally:
            crew.dismiss()
    hardware = crew.described["hardware"] | {"ray_nodes": str(len(crew.nodes_used))}
    if crew.gpus:
        hardware["gpu"] = ", ".join(sorted(crew.gpus))
    return scored, crew.described | {"hardware": hardware}


class _Crew:
    """Keeps an actor in every seat. A shard leaves the queue for good only with its result."""

    def __init__(self, ray: Any, job: Job, dataset: Dataset, *, on_gpus: bool) -> None:
        self._ray, self._job, self._dataset, self._on_gpus = ray, ray.put(job), dataset, on_gpus
        seats = max(1, len(find_seats(ray.nodes(), on_gpus=on_gpus)))
        largest = _LARGEST_GPU_SHARD if on_gpus else _LARGEST_SHARD
        size = np.clip(len(dataset) // (seats * _SHARDS_AN_ACTOR), _SMALLEST_SHARD, largest)
        self._shards = slices(len(dataset), int(size))
        self._queue = deque(range(len(self._shards)))
        self._actors: dict[Seat, Any] = {}
        self._ready: set[Seat] = set()
        self._calls: dict[Any, tuple[Seat, int | None]] = {}
        """What each unfinished call is for. A call with no shard starts an actor."""
        self._failures: Counter[Seat | int] = Counter()
        self.described: dict[str, Any] = {}
        self.nodes_used: set[str] = set()
        self.gpus: set[str] = set()

    def results(self) -> Parts:
        left, looked, active = len(self._shards), -np.inf, time.monotonic()
        while left:
            if time.monotonic() - looked > _LOOK_EVERY_S:
                looked = time.monotonic()
                self._fill_seats()
            self._hand_out()
            if self._ready:
                active = time.monotonic()
            elif time.monotonic() - active > _PATIENCE_S:
                raise UnavailableError(
                    f"The Ray cluster has had no room for an actor for {_PATIENCE_S} seconds.",
                    "Check ray status, and add a node or end the jobs that hold its resources.",
                )
            if not self._calls:
                time.sleep(_LOOK_EVERY_S)
                continue
            for call in self._ray.wait(list(self._calls), timeout=_LOOK_EVERY_S)[0]:
                if (finished := self._collect(call)) is not None:
                    left -= 1
                    yield finished

    def dismiss(self) -> None:
        for actor in self._actors.values():
            self._ray.kill(actor)

    def _fill_seats(self) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        for seat in find_seats(self._ray.nodes(), on_gpus=self._on_gpus):
            if seat not in self._actors:
                kind = self._ray.remote(Scorer).options(
                    num_cpus=seat.cores,
                    num_gpus=seat.gpus,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(seat.node, soft=False),
                )
                self._actors[seat] = actor = kind.remote()
                self._calls[actor.start.remote(self._job, max(1, seat.cores))] = (seat, None)

    def _hand_out(self) -> None:
        loads = Counter(seat for seat, _ in self._calls.values())
        for turn in range(_QUEUED):
            for seat in self._ready:
                if self._queue and loads[seat] <= turn:
                    index = self._queue.popleft()
                    rows = np.arange(self._shards[index].start, self._shards[index].stop)
                    call = self._actors[seat].score.remote(self._dataset.take(rows))
                    self._calls[call] = (seat, index)

    def _collect(self, call: Any) -> tuple[slice, Scored] | None:
        seat, index = self._calls[call]
        errors = self._ray.exceptions
        try:
            value = self._ray.get(call)
        except errors.RayTaskError as error:
            if isinstance(error.cause, IfefError):
                raise error.cause from None
            if index is None:
                raise _cannot_start(error) from error
            raise
        except errors.RayError as error:
            self._lose(seat, index, error)
            return None
        del self._calls[call]
        if index is None:
            self._admit(seat, value)
            return None
        self.nodes_used.add(seat.node)
        return self._shards[index], value

    def _admit(self, seat: Seat, described: dict[str, Any]) -> None:
        self.described = self.described or described
        for part in ("provider", "versions"):
            if described[part] != self.described[part]:
                raise UnavailableError(
                    f"The Ray cluster's nodes differ in their {part}, so one audit would mix two "
                    f"systems: {self.described[part]} and {described[part]}.",
                    "Give every node the same environment.",
                )
        self.gpus.update(filter(None, [described["hardware"].get("gpu")]))
        self._ready.add(seat)

    def _lose(self, seat: Seat, index: int | None, error: Exception) -> None:
        """Forget an actor, and queue its shards again. Its late answers are never looked at."""
        self._failures[seat if index is None else index] += 1
        if index is None and self._failures[seat] >= _ATTEMPTS:
            raise _cannot_start(error) from error
        if index is not None and self._failures[index] >= _ATTEMPTS:
            raise UnavailableError(
                f"{_ATTEMPTS} Ray actors died on the images from "
                f"{self._dataset.files[self._shards[index].start]} on: {_gist(error)}.",
                "Look at the nodes' logs. The usual cause is too little memory.",
            ) from error
        for call, (owner, shard) in list(self._calls.items()):
            if owner == seat:
                del self._calls[call]
                self._queue.extendleft([] if shard is None else [shard])
        self._ray.kill(self._actors.pop(seat))
        if seat in self._ready:
            self._ready.remove(seat)
            log.warning("A Ray actor was lost. Its images go to the others.")


def _cannot_start(error: Exception) -> UnavailableError:
    return UnavailableError(
        f"A node of the Ray cluster cannot start ifef: {_gist(error)}.",
        "Install the same version of ifef on every node.",
    )


def _gist(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2].rstrip(".")[:300]
