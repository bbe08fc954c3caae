"""Running the model on edited copies of an audit's photos."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ifef.audit.cells.groups import group_rows
from ifef.audit.conditions.sampling import Batch, looks, plan_batches
from ifef.audit.conditions.stress import find_leads
from ifef.audit.gate.policy import Policy
from ifef.core.arrays import Floats, Ints, Pixels
from ifef.core.errors import InputError
from ifef.core.evidence.conditions import EDITS, Trials
from ifef.core.evidence.options import RunOptions
from ifef.core.progress import track
from ifef.core.storage.cache import open_cache
from ifef.core.storage.matrices import new_matrix
from ifef.data.images.stress import edited
from ifef.inference.runners.runner import Runner
from ifef.inference.scoring.pipeline import Pipeline, Scored, gather
from ifef.workflows.arguments import as_names, choose
from ifef.workflows.scoring.collecting import ScoredImages
from ifef.workflows.tasks.subject import Subject, Tables


@dataclass(frozen=True, eq=False, kw_only=True)
class _Edited(Runner):
    """Another runner, which is shown every image under one edit."""

    plain: Runner
    edit: str
    strength: int
    seed: int

    @property
    def tensors(self) -> tuple[str, ...]:
        return self.plain.tensors

    @property
    def widths(self) -> dict[str, int]:
        return self.plain.widths

    @property
    def key(self) -> object:
        return self.plain.key, self.edit, self.strength, self.seed

    def reduce(self, raw: Mapping[str, NDArray[Any]]) -> dict[str, Floats]:
        return self.plain.reduce(raw)

    def outputs(self, views: Sequence[Pixels] | Pixels) -> dict[str, Floats]:
        # Seeded by the pixels, so that neither the order nor the threads change an edit.
        seeds = (np.random.default_rng([self.seed, crc32(view.tobytes())]) for view in views)
        pairs = zip(views, seeds, strict=True)
        return self.plain.outputs([edited(v, self.edit, self.strength, rng) for v, rng in pairs])


def choose_edits(stress: bool | str | Sequence[str] | None, policy: Policy) -> tuple[str, ...]:
    """Return the edits that ``--stress`` names, and those that the policy limits."""
    names = ["all"] if stress is True else list(as_names(stress or ()))
    if not names and stress not in (False, None):
        raise InputError("--stress names no edit.", "Give it alone for all, or as --stress blur.")
    names += [rule.edit or "all" for rule in policy.rules if rule.metric in policy.needs("stress")]
    chosen = {choose(name, [*EDITS, "all"], kind="edit") for name in names}
    return tuple(name for name in EDITS if chosen & {name, "all"})


def with_stress(
    tables: Tables, subject: Subject, scored: ScoredImages, edits: Sequence[str]
) -> Tables:
    """Add to each table what the model says of a sample of the photos under each edit."""
    if subject.runner is None:
        raise InputError("--stress runs the model, which is not given.", "Give it with --model.")
    test, seed = _Test(tables, subject, subject.runner, scored), scored.images.run.seed
    stressed = test.run(plan_batches(test.cells, edits, seed), "Editing photos")
    if looks(len(edits)) > 1 and (leads := find_leads(stressed.values())):
        return test.run(plan_batches(test.cells, edits, seed, leads), "Editing more photos")
    return stressed


class _Test:
    """Runs batches of edited images, and remembers each table's answers."""

    def __init__(
        self, tables: Tables, subject: Subject, runner: Runner, scored: ScoredImages
    ) -> None:
        self._tables, self._subject, self._runner, self._scored = tables, subject, runner, scored
        place = {file: row for row, file in enumerate(np.asarray(scored.images.predictions.files))}
        self._image_of = {
            name: np.array([place[file] for file in np.asarray(table.predictions.files)])
            for name, table in tables.items()
        }
        self.cells = np.full(len(place), -1)
        """Each image's cell in the first table that has it."""
        for name, table in reversed(tables.items()):
            rows = table.predictions
            self.cells[self._image_of[name]] = group_rows(rows, table.by).cells(rows.y_true)
        # Each batch writes its own rows into these copies, and reads only those from the tables.
        self._outputs = {name: new_matrix(*each.shape) for name, each in scored.outputs.items()}
        for name, matrix in self._outputs.items():
            matrix[:] = scored.outputs[name]
        self._done: dict[tuple[str, int], list[int]] = defaultdict(list)
        self._answers: dict[tuple[str, str, int], list[Trials]] = defaultdict(list)

    def run(self, batches: Sequence[Batch], title: str) -> Tables:
        """Return the tables with the answers to these batches. No edited image is run twice."""
        new = [np.setdiff1d(each.images, self._done[each.edit, each.strength]) for each in batches]
        options = self._scored.images.run_options or RunOptions()
        with open_cache(options.cache) as cache, track(title, sum(map(len, new))) as advance:
            for batch, images in zip(batches, new, strict=True):
                if len(images):
                    chosen = self._subject.dataset.take(self._scored.rows[images])
                    pipeline = Pipeline(
                        [self._edited(batch)], chosen, fast_decode=options.fast_decode, cache=cache
                    )
                    self._keep(
                        batch,
                        images,
                        gather(pipeline.stream(np.arange(len(images))), len(images), advance),
                    )
        return {
            name: replace(
                table, conditions=replace(table.conditions, trials=self._trials(name, batches))
            )
            for name, table in self._tables.items()
        }

    def _edited(self, batch: Batch) -> Runner:
        common = {each.name: getattr(self._runner, each.name) for each in fields(Runner)}
        seed = self._scored.images.run.seed
        return _Edited(
            **common, plain=self._runner, edit=batch.edit, strength=batch.strength, seed=seed
        )

    def _keep(self, batch: Batch, images: Ints, found: Scored) -> None:
        audited = self._scored.images.predictions.take(images)
        for file in np.asarray(audited.files)[found.digests != audited.digests]:
            raise InputError(f"{file} changed during the audit.", "Run it again.")
        for name, matrix in self._outputs.items():
            matrix[images] = found.outputs[0][name]
        self._done[batch.edit, batch.strength] += images.tolist()
        for name, evidence in self._subject.tables(
            replace(self._scored, outputs=self._outputs)
        ).items():
            table, rows = (
                evidence.predictions,
                np.flatnonzero(np.isin(self._image_of[name], images)),
            )
            scores = np.zeros((len(rows), 0), dtype=np.float32)
            if table.probabilities is not None and len(table.classes) == 2:
                scores = table.probabilities[rows]
            ones, edit = np.ones_like(rows), list(EDITS).index(batch.edit)
            answers = Trials(
                rows, edit * ones, batch.strength * ones, 1.0 * ones, table.y_pred[rows], scores
            )
            self._answers[name, batch.edit, batch.strength].append(answers)

    def _trials(self, name: str, batches: Sequence[Batch]) -> Trials:
        parts = []
        for batch in batches:
            weights = np.zeros(len(self.cells))
            weights[batch.images] = batch.weights
            for answers in self._answers[name, batch.edit, batch.strength]:
                weighted = replace(answers, weights=weights[self._image_of[name][answers.rows]])
                parts.append(
                    Trials(*(each[weighted.weights > 0] for each in vars(weighted).values()))
                )
        return Trials.joined(parts)
