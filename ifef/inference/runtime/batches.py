"""Running several images a call, always at one shape, and fewer if memory runs out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ifef.core.arrays import Pixels
from ifef.core.progress import log
from ifef.inference.runtime.sessions import OutOfMemoryError, Session


@dataclass(eq=False, kw_only=True)
class Batches:
    """A session whose results for an image do not depend on the others in its call."""

    session: Session
    size: int
    fixed: bool = False
    """Whether the graph takes no other size."""
    takes_pixels: bool = False
    """Whether the graph normalises the images itself."""

    def run(
        self, views: Pixels, feed: Callable[[Pixels], Mapping[str, Any]], outputs: Sequence[str]
    ) -> Iterator[tuple[list[Any], int, int]]:
        """Yield each call's outputs, the rows that they have, and how many of those are wanted.

        A short call is filled with copies. Another shape would take other kernels, which round
        differently, and which a GPU must first plan.
        """
        while len(views):
            size = self.size
            batch = (
                views[:size] if len(views) >= size else np.resize(views, (size, *views.shape[1:]))
            )
            try:
                values = self.session.run(feed(batch), outputs)
            except OutOfMemoryError:
                if self.fixed or size == 1:
                    raise
                if self.size == size:
                    self.size = size // 2
                    log.warning("Memory ran out, so the batch size is now %d.", self.size)
                continue
            yield values, size, min(size, len(views))
            views = views[size:]
