"""Running stages over images, and collecting their arrays and their failures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ifef.core.arrays import Ints
from ifef.core.errors import describe
from ifef.core.evidence.measurements import Measurements
from ifef.core.parallel import available_cores, in_threads, slices
from ifef.core.progress import Advance, log
from ifef.data.images.decode import UnreadableImageError
from ifef.workflows.explain.photos import AuditImages
from ifef.workflows.explain.stage import Arrays, Stage

_LEAST_CHUNK = 4


@dataclass
class Results:
    """What has been measured so far, and what went wrong."""

    settings: dict[str, Any] = field(default_factory=dict)
    parts: dict[str, Arrays] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    """The first failure of each kind."""
    unread: dict[int, str] = field(default_factory=dict)
    """Why each image that could not be read again was left out."""

    @contextmanager
    def attempt(self, title: str) -> Iterator[None]:
        """Record any failure of the block, which must not cost the user the audit."""
        try:
            yield
        except Exception as error:
            log.debug("%s failed", title, exc_info=True)
            self.problems.setdefault(title, f"{title} failed. {describe(error)}")

    def measurements(self) -> Measurements:
        arrays = {
            f"{part}.{name}": array
            for part, named in self.parts.items()
            for name, array in named.items()
        }
        texts = {"notes": self.notes, "problems": sorted(self.problems.values())}
        return Measurements(self.settings | texts, arrays)

    def run(
        self, album: AuditImages, rows: Ints, stages: Sequence[Stage], advance: Advance
    ) -> None:
        """Decode each row's image once, and give it to every stage that wants it."""

        def work(piece: slice) -> list[tuple[Stage, Arrays]]:
            specimens, found = [], []
            for row in rows[piece].tolist():
                try:
                    specimens.append(album.specimen(row))
                except UnreadableImageError as error:
                    self.unread[row] = describe(error)
            for stage in stages:
                if wanted := [each for each in specimens if each.row in stage.rows]:
                    with self.attempt(stage.title):
                        found.append((stage, stage.measure(wanted)))
            advance(piece.stop - piece.start)
            return found

        pieces = slices(len(rows), max(_LEAST_CHUNK, album.subject.classifier.batch_size))
        batches: defaultdict[Stage, list[Arrays]] = defaultdict(list)
        for found in in_threads(work, pieces, threads=available_cores()):
            for stage, arrays in found:
                if len(arrays.get("rows", ())):
                    batches[stage].append(arrays)
        for stage, fresh in batches.items():
            every = [self.parts[stage.part], *fresh] if stage.part in self.parts else fresh
            joined = {name: np.concatenate([each[name] for each in every]) for name in fresh[0]}
            self.parts[stage.part] = joined | stage.constants
