"""Running the model on edited copies of an audit's photos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ifef.audit.cells.groups import group_rows
from ifef.audit.conditions.sampling import Batch, plan_batches
from ifef.audit.gate.policy import Policy
from ifef.core.arrays import Floats, Ints, Pixels
from ifef.core.errors import InputError
from ifef.core.evidence.conditions import EDITS, Trials
from ifef.core.evidence.options import RunOptions
from ifef.core.evidence.predictions import Predictions
from ifef.core.progress import track
from ifef.core.storage.cache import open_cache
from ifef.core.storage.matrices import new_matrix
from ifef.data.images.stress import edited
from ifef.inference.runner import Runner
from ifef.inference.scoring.pipeline import Pipeline, gather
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
    runner, images = subject.runner, scored.images.predictions
    if runner is None:
        raise InputError("--stress runs the model, which is not given.", "Give it with --model.")
    assert images.files is not None
    place = {file: row for row, file in enumerate(images.files)}
    image_of = {
        name: np.array([place[file] for file in np.asarray(table.predictions.files)])
        for name, table in tables.items()
    }
    # An image is sampled by its cell in the first table that has it.
    cells = np.full(len(images), -1)
    for name, table in reversed(tables.items()):
        cells[image_of[name]] = group_rows(table.predictions, table.by).cells(
            table.predictions.y_true
        )
    seed, options = scored.images.run.seed, scored.images.run_options or RunOptions()
    batches = plan_batches(cells, edits, seed)
    parts: dict[str, list[Trials]] = {name: [] for name in tables}
    common = {each.name: getattr(runner, each.name) for each in fields(Runner)}
    # Each batch writes its own rows into these copies, and reads only those from the tables.
    outputs = {name: new_matrix(*matrix.shape) for name, matrix in scored.outputs.items()}
    for name, matrix in outputs.items():
        matrix[:] = scored.outputs[name]
    total = sum(len(batch.images) for batch in batches)
    with open_cache(options.cache) as cache, track("Editing photos", total) as advance:
        for batch in batches:
            shown = _Edited(
                **common, plain=runner, edit=batch.edit, strength=batch.strength, seed=seed
            )
            chosen = subject.dataset.take(scored.rows[batch.images])
            pipeline = Pipeline([shown], chosen, fast_decode=options.fast_decode, cache=cache)
            found = gather(pipeline.stream(np.arange(len(chosen))), len(chosen), advance)
            for row in np.flatnonzero(found.digests != np.asarray(images.digests)[batch.images]):
                raise InputError(
                    f"{chosen.path(int(row))} changed during the audit.", "Run it again."
                )
            for name, matrix in outputs.items():
                matrix[batch.images] = found.outputs[0][name]
            for name, table in subject.tables(replace(scored, outputs=outputs)).items():
                parts[name].append(_trials(batch, table.predictions, image_of[name]))
    return {
        name: replace(
            table, conditions=replace(table.conditions, trials=Trials.joined(parts[name]))
        )
        for name, table in tables.items()
    }


def _trials(batch: Batch, table: Predictions, image_of: Ints) -> Trials:
    """Pick out the rows of a batch's images from a table in which they were edited."""
    rows = np.flatnonzero(np.isin(image_of, batch.images))
    scores = np.zeros((len(rows), 0), dtype=np.float32)
    if table.probabilities is not None and len(table.classes) == 2:
        scores = table.probabilities[rows]
    return Trials(
        rows=rows,
        edits=np.full(len(rows), list(EDITS).index(batch.edit)),
        strengths=np.full(len(rows), batch.strength),
        weights=batch.weights[np.searchsorted(batch.images, image_of[rows])],
        y_pred=table.y_pred[rows],
        scores=scores,
    )
