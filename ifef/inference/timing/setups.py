"""Timing one model over batch sizes and thread counts, at three depths of the pipeline."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice, product

import numpy as np

from ifef.core.evidence.evidence import Run
from ifef.core.progress import track
from ifef.data.images.decode import decode_image
from ifef.inference.runners.runner import Runner
from ifef.inference.runtime.providers import Session
from ifef.inference.timing.rounds import Timed, Timing, time_in_turns
from ifef.inference.timing.speed import open_for_timing

STAGES = ("model", "host_to_host", "pipeline")


@dataclass(frozen=True, kw_only=True)
class Setup:
    """One batch size on one number of threads."""

    batch_size: int
    threads: int
    load_ms: float
    """Reading and optimising the graph, without the next two."""
    engine_build_ms: float | None
    """Building TensorRT's engine, or reading it from the cache. None on other providers."""
    first_run_ms: float
    model: Timing
    """Inputs and outputs stay where the model computes. On the CPU that is the host."""
    host_to_host: Timing
    """From a prepared tensor in host memory to the scores there."""
    pipeline: Timing
    """From the bytes of image files to probabilities or boxes: decoding and resizing included."""


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """The result of ``ifef bench``. ``bench.json`` holds the same fields."""

    format: int = 1
    setups: tuple[Setup, ...]
    image_source: str
    """What the pipeline decoded, as a phrase."""
    warnings: tuple[str, ...]
    run: Run


def time_setups(
    runner: Runner,
    files: Sequence[bytes],
    *,
    batch_sizes: Sequence[int],
    threads: Sequence[int],
    seconds: float,
) -> tuple[Setup, ...]:
    """Time every set-up, each in a session of its own, for ``seconds`` a stage."""
    pairs = list(product(threads, batch_sizes))
    images = [decode_image(payload) for payload in files]
    work, starts = [], []
    with ExitStack() as stack:
        with track("Loading", len(pairs)) as advance:
            for count, size in pairs:
                feed = runner.feed(runner.tensor(list(islice(cycle(images), size))))
                began = time.perf_counter()
                session = open_for_timing(runner, feed, batch_size=size, threads=count)
                loaded = time.perf_counter()
                session.run(feed)
                # A GPU session has had its first run, as a warm-up, by the time that it is open.
                first_run_s = session.warm_up_s or time.perf_counter() - loaded
                load_s = loaded - began - session.build_s - session.warm_up_s
                starts.append((load_s, session.build_s, first_run_s))
                pool = stack.enter_context(ThreadPoolExecutor(count, thread_name_prefix="ifef"))
                calls = (
                    stack.enter_context(session.resident(feed)),
                    partial(session.run, feed),
                    _Pipeline(runner, session, files, size, pool),
                )
                work += [Timed(call, size) for call in calls]
                advance()
        timings = iter(time_in_turns(work, seconds=seconds))
    return tuple(
        Setup(
            batch_size=size,
            threads=count,
            load_ms=1000 * load_s,
            engine_build_ms=1000 * build_s if runner.provider == "tensorrt" else None,
            first_run_ms=1000 * first_run_s,
            **{stage: next(timings) for stage in STAGES},
        )
        for (count, size), (load_s, build_s, first_run_s) in zip(pairs, starts, strict=True)
    )


class _Pipeline:
    """Takes the next batch of files to their results on each call, as a server would a request."""

    def __init__(
        self,
        runner: Runner,
        session: Session,
        files: Sequence[bytes],
        size: int,
        pool: ThreadPoolExecutor,
    ) -> None:
        self._runner, self._session, self._size = runner, session, size
        self._files = cycle(files)
        self._map = pool.map if size > 1 else map

    def __call__(self) -> object:
        runner, batch = self._runner, islice(self._files, self._size)
        views = list(self._map(lambda payload: runner.resize(decode_image(payload)), batch))
        feed = runner.feed(runner.tensor_of_resized(np.stack(views)))
        values = zip(runner.tensors, self._session.run(feed, runner.tensors), strict=True)
        return runner.reduce({name: runner.as_rows(name, x, self._size) for name, x in values})
