"""Processes that prepare images, for when one interpreter cannot keep up with the model.

These are plain child processes, since ``multiprocessing`` would run the user's own script again in
each of them. A child ends when its input closes, so none outlives a parent that is killed.
"""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, cast

import cv2

from ifef.core.errors import UnavailableError
from ifef.core.storage.cache import Cache
from ifef.data.datasets import Dataset
from ifef.inference.scoring.preparing import Prepared, Preparer


class Decoders:
    """One process for each thread that calls ``prepare``, started on its first call."""

    def __init__(self, preparer: Preparer, cache_path: Path | None) -> None:
        self._job = (preparer, cache_path)
        self._children: dict[int, subprocess.Popen[bytes]] = {}

    def prepare(self, images: Dataset) -> Prepared:
        """Return what the preparer would, from this thread's process."""
        thread = threading.get_ident()
        try:
            if thread not in self._children:
                self._children[thread] = _start()
                _send(self._job, self._children[thread].stdin)
            child = self._children[thread]
            _send(images, child.stdin)
            prepared: Prepared = pickle.load(cast("IO[bytes]", child.stdout))
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise UnavailableError(
                f"A decoding process failed on the images from {images.files[0]} on ({error}).",
                "The usual cause is too little memory. Run the audit again to resume it.",
            ) from error
        return prepared

    def close(self) -> None:
        """End the processes."""
        for child in self._children.values():
            with suppress(OSError), child:
                child.kill()


def _start() -> "subprocess.Popen[bytes]":
    search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"},
        # Ctrl-C is for the parent, which then ends its children in good order.
        start_new_session=True,
    )


def _send(value: object, pipe: IO[bytes] | None) -> None:
    if pipe is not None:
        pickle.dump(value, pipe, pickle.HIGHEST_PROTOCOL)
        pipe.flush()


def _serve() -> None:
    # Whatever a decoder prints must not get into the answers.
    with suppress(EOFError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)
        cv2.setNumThreads(1)
        preparer, cache_path = pickle.load(sys.stdin.buffer)
        with closing(Cache(cache_path)) as cache:
            while True:
                _send(preparer.prepare(pickle.load(sys.stdin.buffer), cache), answers)


if __name__ == "__main__":
    _serve()
