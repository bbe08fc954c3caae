"""From image files to probabilities and attribute scores, on every core.

Each thread takes a few images through every step, from reading to inference. So there are no queues
to balance, a photo's pixels are dropped before the next is decoded, and the result does not depend
on the number of threads.
"""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from typing import TypeAlias

import cv2

from ifef.core.arrays import Ints
from ifef.core.parallel import available_cores, in_threads, tapering_slices
from ifef.core.progress import Advance
from ifef.core.storage.cache import Cache, cache_key
from ifef.core.storage.digests import source_digest
from ifef.data.attributes.image_stats import VIEW
from ifef.data.attributes.measure import AttributeSettings, score_names
from ifef.data.datasets import Dataset
from ifef.data.datasets.locations import is_url
from ifef.inference.classifier import Classifier
from ifef.inference.machine import hardware, versions
from ifef.inference.scoring.decoders import Decoders
from ifef.inference.scoring.preparing import Prepared, Preparer, Scored, Target

__all__ = ["Parts", "Pipeline", "Scored", "classifier_key", "gather"]

Parts: TypeAlias = Generator[tuple[slice, Scored], None, None]

_CHUNK = 32
"""Images a task: enough to share a cache write, and to keep each step's code in the CPU's cache."""
_REMOTE_THREADS = 4
"""Threads a core when files come over a network, where most of them are waiting."""
_MOST_THREADS_ALONE = 8
"""More would queue for the interpreter's lock. Beside a GPU, where they only decode, half would."""
_FEWEST_FOR_PROCESSES = 2000
"""Fewer images would not repay the half second that a process takes to start."""


class Pipeline:
    """Scores a dataset's images with one or more classifiers, decoding each image once.

    With ``settings=None`` no attribute is measured.
    """

    def __init__(
        self,
        classifiers: Sequence[Classifier],
        dataset: Dataset,
        *,
        settings: AttributeSettings | None = None,
        fast_decode: bool = False,
        cache: Cache | None = None,
    ) -> None:
        self._classifiers, self._cache = classifiers, cache or Cache(None)
        self._dataset = replace(dataset, attributes={}, scores={}, masks=None, skipped=())
        sides = (each.recipe.least_side(each.size) for each in classifiers)
        at_least = max(VIEW, *sides) if fast_decode else None
        boxes = dataset.boxes is not None
        self._preparer = Preparer(
            targets=tuple(
                Target(
                    each.recipe,
                    each.size,
                    each.output.count + each.feature_count,
                    cache_key("outputs", classifier_key(each), at_least),
                )
                for each in classifiers
            ),
            settings=settings,
            score_names=() if settings is None else score_names(boxes=boxes, settings=settings),
            score_prefix=cache_key("scores", settings and settings.canny, at_least, _software()),
            at_least=at_least,
        )

    def check_room(self) -> None:
        """Warn if the cache cannot hold the results for the whole dataset."""
        targets, images = self._preparer.targets, len(self._dataset)
        values = 4 * sum(each.width for each in targets) + 8 * len(self._preparer.score_names)
        self._cache.warn_if_too_small(images * (len(targets) + 1), images * values)

    def stream(
        self, rows: Ints, *, threads: int | None = None, processes: bool | None = None
    ) -> Parts:
        """Yield the results for successive slices of ``rows``.

        With ``processes``, each thread has a process that prepares its images. None decides that
        from the job and the machine.
        """
        threads = threads or available_cores()
        if processes is None:
            processes = self._wants_processes(len(rows), threads)
        if is_url(self._dataset.location):
            threads *= _REMOTE_THREADS
        elif self._classifiers[0].provider != "cpu":
            threads += 1  # One is usually waiting for the GPU.
        batch = max(each.scored_together for each in self._classifiers)
        pieces = tapering_slices(len(rows), _CHUNK, multiple=batch, threads=threads)
        decoders = Decoders(self._preparer, self._cache.path)

        def work(piece: slice) -> Scored:
            images = self._dataset.take(rows[piece])
            if processes:
                return self._infer(decoders.prepare(images))
            return self._infer(self._preparer.prepare(images, self._cache))

        # These threads fill the cores, and OpenCV's own would only spin beside them.
        opencv_threads = cv2.getNumThreads()
        cv2.setNumThreads(1)
        try:
            with closing(decoders), closing(in_threads(work, pieces, threads=threads)) as parts:
                yield from zip(pieces, parts, strict=True)
        finally:
            cv2.setNumThreads(opencv_threads)

    def _wants_processes(self, images: int, threads: int) -> bool:
        settings = self._preparer.settings
        # Users' functions, and a file system's settings, exist only in this process.
        if is_url(self._dataset.location) or (settings is not None and settings.functions):
            return False
        most = _MOST_THREADS_ALONE // (1 if self._classifiers[0].provider == "cpu" else 2)
        return images >= _FEWEST_FOR_PROCESSES and threads > most

    def _infer(self, prepared: Prepared) -> Scored:
        result, fresh = prepared.result, prepared.fresh
        result.inferred = len({row for images in prepared.waiting for row, _, _ in images})
        for classifier, images, outputs in zip(
            self._classifiers, prepared.waiting, result.outputs, strict=True
        ):
            if images:
                rows, keys, views = zip(*images, strict=True)
                outputs[list(rows)] = classifier.score(views)
                fresh |= {key: outputs[row].tobytes() for row, key in zip(rows, keys, strict=True)}
        self._cache.put(fresh)
        return result


def classifier_key(classifier: Classifier) -> bytes:
    """Return a cache key for all that decides the outputs for an image, class names aside."""
    machine = hardware()
    return cache_key(
        classifier.model.sha256,
        classifier.output,
        classifier.features,
        {**classifier.recipe.to_plain(), "name": None, "size": classifier.size},
        classifier.provider,
        classifier.precision,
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
