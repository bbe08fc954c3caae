"""A model's latency and throughput, as policies and ``ifef deploy`` mean them."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ifef.core.evidence.evidence import Evidence
from ifef.inference.runners.runner import Runner
from ifef.inference.runtime.providers import GPU_BATCH, Session, open_session
from ifef.inference.timing.rounds import Timed, Timing, time_in_turns

_CPU_BATCH = 8
"""Larger batches fall out of the processor's caches, and gain nothing."""
_SECONDS = 1.5


@dataclass(frozen=True)
class Speed:
    """Host to host, on every core, from a prepared tensor to the scores."""

    latency: Timing
    """One image a call, or one call of the model's fixed batch."""
    throughput: Timing
    """Eight images a call on the CPU and 32 on a GPU, or the model's fixed batch."""
    resident: Timing | None
    """On a GPU: the same batch, with its input and output left there."""


def with_speed(evidence: Evidence, runner: Runner) -> Evidence:
    """Return the evidence with its run's ``latency_ms`` and ``throughput`` measured now."""
    return record_speed(evidence, measure_speeds([runner])[0])


def record_speed(evidence: Evidence, speed: Speed) -> Evidence:
    """Put a speed where a policy reads it."""
    latency, throughput = speed.latency.p50_ms.value, speed.throughput.throughput.value
    return replace(evidence, run=replace(evidence.run, latency_ms=latency, throughput=throughput))


def measure_speeds(runners: Sequence[Runner], *, seconds: float = _SECONDS) -> list[Speed]:
    """Time several models in turns, for ``seconds`` of latency and as many of throughput each."""
    # A GPU session is tied to one batch size, so each size has its own, and one is open at a time.
    single = _time(runners, seconds, batched=False)
    batched = _time(runners, seconds, batched=True)
    return [Speed(one[0], *many) for one, many in zip(single, batched, strict=True)]


def _time(
    runners: Sequence[Runner], seconds: float, *, batched: bool
) -> list[tuple[Timing, Timing | None]]:
    """Return each model's time from host to host and, for a batch on a GPU, its resident time."""
    work, resident = [], [batched and each.provider != "cpu" for each in runners]
    with ExitStack() as stack:
        for runner, on_gpu in zip(runners, resident, strict=True):
            wanted = GPU_BATCH if on_gpu else _CPU_BATCH if batched else 1
            images = runner.model.input.batch or wanted
            feed = runner.feed(_noise(runner, images))
            session = open_for_timing(runner, feed, batch_size=images)
            work.append(Timed(partial(session.run, feed), images))
            if on_gpu:
                work.append(Timed(stack.enter_context(session.resident(feed)), images))
        timings = iter(time_in_turns(work, seconds=seconds))
    return [(next(timings), next(timings) if on_gpu else None) for on_gpu in resident]


def _noise(runner: Runner, images: int) -> NDArray[Any]:
    """Return a batch of seeded noise. A network does the same work whatever an image shows."""
    shape = (images, *runner.size, 3)
    return runner.tensor_of_resized(np.random.default_rng(0).integers(0, 256, shape, np.uint8))


def open_for_timing(
    runner: Runner,
    feed: dict[str, NDArray[Any]],
    *,
    batch_size: int,
    threads: int | None = None,
) -> Session:
    """Open the runner's file as a server would, with its threads inside the operators."""

    def configure(options: Any) -> None:
        # Idle threads spin for a while, and would take cores from whatever is timed next.
        options.add_session_config_entry("session.force_spinning_stop", "1")

    return open_session(
        runner.model.path,
        provider=runner.provider,
        precision=runner.precision,
        threads=threads,
        batch_size=batch_size,
        shapes={name: rows.shape[1:] for name, rows in feed.items()},
        configure=configure,
    )
