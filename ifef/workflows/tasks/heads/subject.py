"""A table for each head or label, from one run of the model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from ifef.audit.report import Report
from ifef.core.arrays import Bools, Floats
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence, Picture, Skipped, Tables
from ifef.core.evidence.heads import Head
from ifef.core.evidence.measurements import Measurements
from ifef.core.evidence.predictions import predicted_classes
from ifef.core.remarks import Remark
from ifef.data.attributes.levels import DEFAULT_BY
from ifef.data.datasets import Dataset
from ifef.data.names import NameIndex
from ifef.inference.runners.classifier import Classifier
from ifef.workflows.scoring import ModelOnDataset
from ifef.workflows.scoring.collecting import (
    ScoredImages,
    check_scores,
    classifier_evidence,
    score_images,
)
from ifef.workflows.tasks.classifier import OneClassifier


@dataclass(frozen=True, eq=False, kw_only=True)
class OpenHead:
    """One head or label, as if it were the model's only output."""

    head: Head
    opened: ModelOnDataset
    """Its dataset holds only the images whose label is ``known``."""
    known: Bools
    scores: Callable[[Mapping[str, Floats]], Floats]
    """Picks its probabilities from the shared runner's outputs."""
    hidden: tuple[str, ...]
    """The columns that give its label away, and so are no attributes."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SeveralHeads:
    """The ``Subject`` whose tables share one pass over the images."""

    runner: Classifier
    dataset: Dataset
    heads: Mapping[str, OpenHead]

    def score(self, by: Sequence[str]) -> ScoredImages:
        first = next(iter(self.heads.values())).opened
        return score_images(self.runner, self.dataset, first.options, by=by, kept=first.kept)

    def tables(self, scored: ScoredImages) -> Tables:
        return {name: self._table(each, scored) for name, each in self.heads.items()}

    def checked(self, tables: Tables) -> Tables:
        checked = {}
        for name, evidence in tables.items():
            table = evidence.predictions
            exact = replace(table, y_pred=predicted_classes(np.asarray(table.probabilities)))
            with naming(name):
                found = check_scores(self.heads[name].opened, replace(evidence, predictions=exact))
            checked[name] = replace(found, predictions=table)
        return checked

    def explain(self, evidence: Evidence, *, per_cell: int) -> Measurements:
        return OneClassifier(self.classifier_of(evidence)).explain(evidence, per_cell=per_cell)

    def pictures(self, evidence: Evidence, report: Report, *, overlays: bool) -> dict[int, Picture]:
        alone = OneClassifier(self.classifier_of(evidence))
        return alone.pictures(evidence, report, overlays=overlays)

    def classifier_of(self, evidence: Evidence) -> ModelOnDataset:
        assert evidence.head is not None
        return self.heads[evidence.head.name].opened

    def _table(self, one: OpenHead, scored: ScoredImages) -> Evidence:
        known, labels = one.known[scored.rows], one.opened.dataset.labels
        if not known.any():
            raise InputError(
                f"No readable image in {self.dataset.location} has a label for {one.head.name}.",
                "Add some, or leave it out of --head.",
            )
        images = scored.images.predictions.take(known)
        images = replace(
            images,
            classes=labels.levels,
            y_true=labels.codes[(np.cumsum(one.known) - 1)[scored.rows[known]]],
            attributes={k: v for k, v in images.attributes.items() if k not in one.hidden},
            scores={k: v for k, v in images.scores.items() if k not in one.hidden},
        )
        outputs = {"probabilities": one.scores(scored.outputs)[known]}
        if "features" in scored.outputs:
            outputs["features"] = scored.outputs["features"][known]
        own = replace(
            _without_own_column(scored.images, one),
            predictions=images,
            head=replace(one.head, unlabelled=int((~known).sum()) * one.head.is_label),
            skipped=self._skipped(one, scored.images.skipped, scored.rows[~known].tolist()),
            left_out=tuple(replace(each, class_=None) for each in scored.images.left_out),
            data_spec=one.opened.dataset.spec,
        )
        evidence = classifier_evidence(one.opened, ScoredImages(outputs, scored.rows[known], own))
        table = evidence.predictions
        y_pred = one.head.decide(np.asarray(table.probabilities), table.y_true)
        return replace(evidence, predictions=replace(table, y_pred=y_pred))

    def _skipped(
        self, one: OpenHead, shared: Sequence[Skipped], blank: Sequence[int]
    ) -> tuple[Skipped, ...]:
        """Give the lost files this head's classes. Unlike a label, it loses a blank row too."""
        own = one.opened.dataset
        classes = dict(zip(own.files, own.labels.values(), strict=True)) if shared else {}
        lost = [replace(each, class_=classes.get(each.file)) for each in shared]
        for row in () if one.head.is_label else blank:
            reason = f"its {one.head.column} is blank"
            lost.append(replace(self.dataset.skipping(row, reason), class_=None))
        return tuple(lost)


def _without_own_column(images: Evidence, one: OpenHead) -> Evidence:
    """A head's own labels are its classes, which every group is crossed with already."""
    by = tuple(name for name in images.by if name not in one.hidden)
    if by == images.by:
        return images
    by = by or DEFAULT_BY
    note = Remark(f"Its groups are by {' and '.join(by)}.", "Its own labels are its classes.")
    return replace(images, by=by, notes=(*images.notes, note))


def columns_called(names: Sequence[str], dataset: Dataset) -> tuple[str, ...]:
    """Return those of a dataset's columns that the names mean, as it spells them."""
    columns = [*dataset.attributes, *dataset.scores]
    places = map(NameIndex(columns).find, names)
    return tuple(columns[place] for place in places if place is not None)


@contextmanager
def naming(head: str) -> Iterator[None]:
    """Say which head an error is about."""
    try:
        yield
    except InputError as error:
        own = "A head takes its output and its classes in --head COLUMN=OUTPUT=CLASSES."
        remedy = [
            error.remedy,
            *[own] * ("--classes" in error.remedy or "--output" in error.remedy),
        ]
        raise InputError(f"The head {head}: {error.cause}", "\n".join(remedy)) from error
