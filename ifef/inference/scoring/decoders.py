"""Processes that prepare images, for when one interpreter cannot keep up with the model.

These are plain child processes, since ``multiprocessing`` would run the user's own script again in
each of them. A child ends when its input closes, so none outlives a parent that is killed. Resized
images come back through a mapped file, from which the model reads them with no further copy.
"""

import math
import mmap
import os
import pickle
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, TypeVar, cast

import cv2
import numpy as np

from ifef.core.arrays import Pixels
from ifef.core.errors import UnavailableError
from ifef.core.storage.cache import Cache
from ifef.data.datasets import Dataset
from ifef.data.limits import configure_pillow
from ifef.inference.scoring.preparing import Prepared, Preparer

Result = TypeVar("Result")


class Decoders:
    """One process for each thread that calls ``prepare`` at once. They last until ``close``."""

    def __init__(self) -> None:
        self._all: list[_Decoder] = []
        self._idle: SimpleQueue[_Decoder] = SimpleQueue()

    def prepare(
        self,
        preparer: Preparer,
        images: Dataset,
        cache_path: Path | None,
        then: "Callable[[Prepared], Future[Result]]",
    ) -> "Future[Result]":
        """Prepare some images, and hand them on. They stay valid until that future is done."""
        try:
            decoder = self._idle.get_nowait()
        except Empty:
            self._all.append(decoder := _Decoder())
        try:
            return decoder.prepare(preparer, images, cache_path, then)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise UnavailableError(
                f"A decoding process failed on the images from {images.files[0]} on ({error}).",
                "The usual cause is too little memory. Run the audit again to resume it.",
            ) from error
        finally:
            self._idle.put(decoder)

    def close(self) -> None:
        """End the processes."""
        for decoder in self._all:
            decoder.process.kill()
        for decoder in self._all:
            with suppress(OSError), decoder.process:
                pass


class _Decoder:
    """A process with two buffers. It fills one while the model reads the other."""

    def __init__(self) -> None:
        search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"},
            # Ctrl-C is for the parent, which then ends its children in good order.
            start_new_session=True,
        )
        self._buffers: Pixels = np.empty((2, 0), dtype=np.uint8)
        self._readers: deque[Future[Any]] = deque(maxlen=2)
        self._turn = 0

    def prepare(
        self,
        preparer: Preparer,
        images: Dataset,
        cache_path: Path | None,
        then: "Callable[[Prepared], Future[Result]]",
    ) -> "Future[Result]":
        needed = sum(3 * math.prod(each.size) for each in preparer.targets) * len(images)
        if needed > self._buffers.shape[1]:
            with tempfile.TemporaryDirectory(prefix="ifef-", ignore_cleanup_errors=True) as folder:
                # Written out, since a mapped file that meets a full disk kills the process.
                (path := Path(folder, "buffers")).write_bytes(bytes(2 * needed))
                self._buffers = _mapped(path)
                self._ask(path)
        wait(list(self._readers)[:-1])
        self._turn ^= 1
        prepared: Prepared = self._ask((preparer, images, cache_path, self._turn))
        prepared.views = _views_in(self._buffers[self._turn], preparer, prepared)
        self._readers.append(future := then(prepared))
        return future

    def _ask(self, request: object) -> Any:
        _send(request, cast("IO[bytes]", self.process.stdin))
        return pickle.load(cast("IO[bytes]", self.process.stdout))


def _mapped(path: Path) -> Pixels:
    with path.open("r+b") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0), dtype=np.uint8).reshape(2, -1)


def _views_in(buffer: Pixels, preparer: Preparer, prepared: Prepared) -> list[Any]:
    """Lay out, one target after another, the images that are waiting for a model."""
    views = []
    for target, waiting in zip(preparer.targets, prepared.waiting, strict=True):
        shape = (len(waiting), *target.size, 3)
        views.append(buffer[: math.prod(shape)].reshape(shape))
        buffer = buffer[math.prod(shape) :]
    return views


def _send(value: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def _serve() -> None:
    # Whatever a decoder prints must not get into the answers.
    with suppress(EOFError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)
        cv2.setNumThreads(1)
        configure_pillow()
        buffers, cache = np.empty((2, 0), dtype=np.uint8), None
        while True:
            request = pickle.load(sys.stdin.buffer)
            if isinstance(request, Path):
                buffers = _mapped(request)
                _send(None, answers)
                continue
            preparer, images, cache_path, turn = request
            cache = cache or Cache(cache_path)
            prepared = preparer.prepare(images, cache)
            places = _views_in(buffers[turn], preparer, prepared)
            for views, place in zip(prepared.views, places, strict=True):
                if views:
                    np.stack(views, out=place)
            prepared.views = []
            _send(prepared, answers)


if __name__ == "__main__":
    _serve()
