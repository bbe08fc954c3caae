"""Running measurements over images, and collecting their failures."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from ifef.core.arrays import Ints
from ifef.core.errors import describe
from ifef.core.evidence.measurements import AnyPart
from ifef.core.parallel import available_cores, in_threads, slices
from ifef.core.progress import Advance, log
from ifef.data.images.decode import UnreadableImageError
from ifef.workflows.explain.images import AuditImages, MaskedImage

_LEAST_CHUNK = 8


@dataclass(frozen=True, eq=False)
class Stage:
    """One measurement, made a few images at a time while each is decoded."""

    title: str
    """What it is called when it fails."""
    rows: Collection[int]
    measure: Callable[[Sequence[MaskedImage]], None]


def stacked(by_row: Mapping[int, AnyPart], order: Ints) -> AnyPart | None:
    """Join parts that each describe one row, whichever thread finished first."""
    found = [by_row[row] for row in order.tolist() if row in by_row]
    return type(found[0])(*map(np.array, zip(*found, strict=True))) if found else None


@dataclass
class Failures:
    """What has gone wrong so far. None of it may cost the user the audit."""

    problems: dict[str, str] = field(default_factory=dict)
    """The first failure of each kind."""
    unread: dict[int, str] = field(default_factory=dict)
    """Why each image that could not be read again was left out."""

    @contextmanager
    def attempt(self, title: str) -> Iterator[None]:
        """Record any failure of the block."""
        try:
            yield
        except Exception as error:
            log.debug("%s failed", title, exc_info=True)
            self.problems.setdefault(title, f"{title} failed. {describe(error)}")

    def run(
        self, audited: AuditImages, rows: Ints, stages: Sequence[Stage], advance: Advance
    ) -> None:
        """Decode each row's image once, and give it to every stage that wants it."""

        def work(piece: slice) -> int:
            images = []
            for row in rows[piece].tolist():
                try:
                    images.append(audited.masked(row))
                except UnreadableImageError as error:
                    self.unread[row] = describe(error)
            for stage in stages:
                if wanted := [each for each in images if each.row in stage.rows]:
                    with self.attempt(stage.title):
                        stage.measure(wanted)
            return len(rows[piece])

        pieces = slices(len(rows), max(_LEAST_CHUNK, audited.subject.classifier.scored_together))
        for done in in_threads(work, pieces, threads=available_cores()):
            advance(done)
