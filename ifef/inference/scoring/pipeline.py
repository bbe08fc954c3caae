"""From image files to probabilities and attribute scores, on every core.

Each thread takes a few images through every step, from reading to inference. So there are no queues
to balance, an image's pixels are dropped before the next is decoded, and the result does not depend
on the number of threads. On a large machine each thread has a process to prepare its images, and
beside a GPU the threads leave the model to two that do nothing but feed it.
"""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import TypeAlias

import cv2
import numpy as np

from ifef.core.arrays import Ints
from ifef.core.evidence.options import RunOptions
from ifef.core.parallel import available_cores, in_threads, tapering_slices
from ifef.core.progress import Advance, track
from ifef.core.storage.cache import Cache, cache_key, open_cache
from ifef.core.storage.digests import source_digest
from ifef.data.attributes.image_stats import VIEW
from ifef.data.attributes.source import AttributeSource
from ifef.data.datasets import Dataset
from ifef.data.datasets.locations import is_url
from ifef.inference.machine import hardware, versions
from ifef.inference.runners.runner import Runner
from ifef.inference.runners.tagger import Tagger
from ifef.inference.runtime.sessions import RUNS_IN_FLIGHT
from ifef.inference.scoring.decoders import Decoders
from ifef.inference.scoring.preparing import Prepared, Preparer, Scored, Target

__all__ = ["Parts", "Pipeline", "Scored", "gather", "runner_key", "score_dataset"]

Parts: TypeAlias = Generator[tuple[slice, Scored], None, None]

_CHUNK = 32
"""Images a task: enough to share a cache write, and to keep each step's code in the CPU's cache."""
_MOST_THREADS_ALONE = 8
"""More would queue for the interpreter's lock. Beside a GPU, where they only decode, half would."""
_FEWEST_FOR_PROCESSES = 2000
"""Fewer images would not repay the half second that a process takes to start."""


def score_dataset(
    runners: Sequence[Runner],
    dataset: Dataset,
    options: RunOptions,
    *,
    sources: Sequence[AttributeSource] = (),
    title: str = "Running the model",
    cache: Cache | None = None,
) -> Scored:
    """Take every image through the pipeline on this machine, with a progress bar.

    A ``cache`` takes the place of the user's.
    """
    opened = open_cache(options.cache) if cache is None else nullcontext(cache)
    with opened as cache, track(title, len(dataset)) as advance:
        pipeline = Pipeline(
            runners, dataset, sources=sources, fast_decode=options.fast_decode, cache=cache
        )
        pipeline.check_room()
        return gather(pipeline.stream(np.arange(len(dataset))), len(dataset), advance)


class Pipeline:
    """Takes a dataset's images through any runners and attribute sources, decoding each once."""

    def __init__(
        self,
        runners: Sequence[Runner],
        dataset: Dataset,
        *,
        sources: Sequence[AttributeSource] = (),
        fast_decode: bool = False,
        cache: Cache | None = None,
    ) -> None:
        # A tagger is one more runner on the same decode, and those with one key run once.
        taggers = {at: each for at, each in enumerate(sources) if isinstance(each, Tagger)}
        self._taggers = [(at, each, runner_key(each.runner)) for at, each in taggers.items()]
        self._tagging = {key: each.runner for _, each, key in self._taggers}
        runners = [*runners, *self._tagging.values()]
        sources = [each for at, each in enumerate(sources) if at not in taggers]
        self._runners, self._cache = runners, cache or Cache(None)
        self._on_gpu = any(each.provider != "cpu" for each in runners)
        self._dataset = replace(dataset, attributes={}, scores={}, masks=None, skipped=())
        sides = (each.recipe.least_side(each.size) for each in runners)
        at_least = max([VIEW, *sides]) if fast_decode else None
        self._preparer = Preparer(
            targets=tuple(
                Target(
                    each.recipe,
                    each.size,
                    each.simd,
                    each.widths,
                    cache_key(runner_key(each), at_least),
                )
                for each in runners
            ),
            sources=tuple(sources),
            source_prefixes=tuple(
                None if each.key is None else cache_key(each.names, each.key, at_least, _software())
                for each in sources
            ),
            at_least=at_least,
        )

    def check_room(self) -> None:
        """Warn if the cache cannot hold the results for the whole dataset."""
        targets, sources, images = (
            self._preparer.targets,
            self._preparer.sources,
            len(self._dataset),
        )
        values = sum(4 * sum(each.widths.values()) for each in targets)
        values += sum(8 * len(each.names) for each in sources)
        self._cache.warn_if_too_small(images * (len(targets) + len(sources)), images * values)

    def stream(
        self, rows: Ints, *, threads: int | None = None, decoders: Decoders | None = None
    ) -> Parts:
        """Yield the results for successive slices of ``rows``.

        ``decoders`` prepare the images in other processes. Without them, some are started for this
        call if the job and the machine are large enough.
        """
        threads = threads or available_cores()
        batch = max((each.scored_together for each in self._runners), default=1)
        pieces = tapering_slices(len(rows), _CHUNK, multiple=batch, threads=threads)
        with ExitStack() as stack:
            # These threads fill the cores, and OpenCV's own would only spin beside them.
            stack.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
            if decoders is None and self.wants_processes(len(rows), threads):
                decoders = stack.enter_context(closing(Decoders()))
            infer: Callable[[Prepared], Future[Prepared]] = self._infer_now
            if self._on_gpu:
                feeder = stack.enter_context(ThreadPoolExecutor(RUNS_IN_FLIGHT, "ifef-feed"))
                infer = partial(self._infer_on, feeder)

            def work(piece: slice) -> Future[Prepared]:
                images = self._dataset.take(rows[piece])
                if decoders is None:
                    return infer(self._preparer.prepare(images, self._cache))
                return decoders.prepare(self._preparer, images, self._cache.path, infer)

            futures = stack.enter_context(closing(in_threads(work, pieces, threads=threads)))
            for piece, future in zip(pieces, futures, strict=True):
                self._cache.put(future.result().fresh)
                yield piece, self._tagged(future.result().result)

    def wants_processes(self, images: int, threads: int) -> bool:
        """Whether a job of this many images gains from decoding processes, and can use them."""
        # Users' functions, and a file system that was set up in Python, exist only in this process.
        if None in self._preparer.source_prefixes or _set_up_here(self._dataset.location):
            return False
        most = _MOST_THREADS_ALONE // (2 if self._on_gpu else 1)
        return images >= _FEWEST_FOR_PROCESSES and threads > most

    def _tagged(self, result: Scored) -> Scored:
        """Turn the outputs of the taggers' runners into the taggers' numbers."""
        outputs = {key: result.outputs.pop() for key in reversed(self._tagging)}
        for at, tagger, key in self._taggers:
            result.numbers.insert(at, tagger.numbers(outputs[key]))
        return result

    def _infer_on(self, feeder: ThreadPoolExecutor, prepared: Prepared) -> Future[Prepared]:
        return feeder.submit(self._infer, prepared)

    def _infer_now(self, prepared: Prepared) -> Future[Prepared]:
        done: Future[Prepared] = Future()
        done.set_result(self._infer(prepared))
        return done

    def _infer(self, prepared: Prepared) -> Prepared:
        result, views, prepared.views = prepared.result, prepared.views, []
        result.inferred = len({row for waiting in prepared.waiting for row in waiting})
        for runner, waiting, images, outputs in zip(
            self._runners, prepared.waiting, views, result.outputs, strict=True
        ):
            if waiting:
                found = runner.outputs(images)
                for name, matrix in outputs.items():
                    matrix[list(waiting)] = found[name]
                packed = np.hstack([found[name] for name in outputs], dtype=np.float32)
                prepared.fresh.update(zip(waiting.values(), map(bytes, packed), strict=True))
        return prepared


def _set_up_here(location: str) -> bool:
    if not is_url(location):
        return False
    from fsspec.config import conf

    return bool(conf) or not location.startswith(("s3://", "gs://", "gcs://", "http"))


def runner_key(runner: Runner) -> bytes:
    """Return a cache key for all that decides the outputs for an image, class names aside."""
    machine = hardware()
    return cache_key(
        runner.model.sha256,
        runner.key,
        {**runner.recipe.to_plain(), "name": None, "size": runner.size},
        runner.provider,
        runner.precision,
        runner.session.options,
        _software(),
        # The instruction set decides whether int8 sums saturate.
        [machine.get(part) for part in ("system", "cpu_flags", "gpu")],
    )


@cache
def _software() -> bytes:
    """Identify the code behind a result. Installs from git share a version number, but not this."""
    return cache_key(versions(), source_digest())


def gather(parts: Parts, total: int, advance: Advance) -> Scored:
    """Put the slices of a job together, in whatever order they come."""
    whole: Scored | None = None
    # Closing stops the threads at once after Ctrl-C, while the cache is still open.
    with closing(parts):
        for place, part in parts:
            whole = whole or part.like(total)
            whole.fill(place, part)
            advance(place.stop - place.start)
    if whole is None:
        raise ValueError("there are no rows to score")
    return whole
