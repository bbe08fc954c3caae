"""Accuracy, precision, recall, F1 and DP by cell, class and group, each with its interval."""

from dataclasses import dataclass

import numpy as np

from ifef.audit.cells.counts import CellCounts, Counts
from ifef.audit.cells.gaps import GAPS, Gap
from ifef.audit.cells.low_light import low_light_drops
from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.estimates import Estimate
from ifef.core.evidence.predictions import Predictions
from ifef.stats.additive import likely_rates
from ifef.stats.intervals import ALPHA, rate, rates


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One true class in one group."""

    class_: str
    group: dict[str, str]
    n: int
    correct: int
    unscored: int
    """Rows whose scores were not finite. They count as errors."""
    share: float
    accuracy: Estimate
    precision: Estimate
    """This class against the rest, among the rows of the group."""
    recall: Estimate
    """The same number as the accuracy, and as the paper's EO."""
    f1: Estimate
    dp: Estimate
    """P(prediction = this class | the group)."""
    shrunken_accuracy: float | None
    """Pulled toward what the class and group predict. For ordering, never for a decision."""
    few_images: bool
    exempt: bool
    more_images: int
    """How many to add here to settle the undecided rules."""


@dataclass(frozen=True, kw_only=True)
class ClassRates:
    """One true class."""

    class_: str
    n: int
    correct: int
    accuracy: Estimate
    precision: Estimate
    recall: Estimate
    f1: Estimate
    low_light_drop: Estimate
    """Accuracy in high light minus that in low light."""


@dataclass(frozen=True, kw_only=True)
class BinaryRates:
    """A two-class problem's rates, in which the second class is the positive one."""

    selection_rate: Estimate
    false_positive_rate: Estimate
    false_negative_rate: Estimate


@dataclass(frozen=True, kw_only=True)
class GroupRates:
    """One group, over all classes."""

    group: dict[str, str]
    n: int
    correct: int
    accuracy: Estimate
    binary: BinaryRates | None


@dataclass(frozen=True, kw_only=True)
class ViewCell:
    """One true class in one group of a view."""

    class_: str
    group: dict[str, str]
    n: int
    correct: int
    accuracy: Estimate
    few_images: bool


@dataclass(frozen=True, kw_only=True)
class ViewRates:
    """The audit by one of its attributes, or by a pair."""

    attributes: tuple[str, ...]
    groups: tuple[GroupRates, ...]
    cells: tuple[ViewCell, ...]
    """Those that hold rows."""
    gaps: dict[str, Gap]


@dataclass(frozen=True, kw_only=True)
class Overall:
    """All rows."""

    n: int
    correct: int
    unscored: int
    accuracy: Estimate
    balanced_accuracy: float
    """The mean of the classes' accuracies."""
    low_light_drop: Estimate
    """With the class mix held equal."""
    positive_class: str | None
    """Set for a two-class problem."""


def _f1(hits: Ints, n: Ints, predicted: Ints, effect: Floats) -> list[Estimate]:
    """F1 is 2J / (1 + J) for J = TP / (TP + FP + FN), which is a rate with Wilson limits."""
    return [
        Estimate(*(None if j is None else 2 * j / (1 + j) for j in (e.value, e.low, e.high)))
        for e in rates(hits, n + predicted - hits, design_effect=effect)
    ]


def _is_binary(predictions: Predictions) -> bool:
    return len(predictions.classes) == 2 and predictions.boxes is None


def cell_rates(counts: CellCounts, *, exempt: Bools, more_images: Ints) -> tuple[Cell, ...]:
    """Return every cell, class by class, the empty ones included."""
    n, hits, effect = counts.n, counts.hits, counts.cell_effect
    accuracy = rates(hits, n, design_effect=effect)
    precision = rates(hits, counts.predicted, design_effect=effect)
    f1 = _f1(hits, n, counts.predicted, effect)
    dp = rates(counts.predicted, n.sum(axis=0), design_effect=counts.selection_effect)
    if counts.detects:
        precision = f1 = dp = [Estimate(None)] * n.size
    shrunken, total = likely_rates(*counts.effective()), int(n.sum())
    return tuple(
        Cell(
            class_=counts.classes[k],
            group=counts.group_names[g],
            n=int(n[k, g]),
            correct=int(hits[k, g]),
            unscored=int(counts.unscored[k, g]),
            share=int(n[k, g]) / total,
            accuracy=accuracy[cell],
            precision=precision[cell],
            recall=accuracy[cell],
            f1=f1[cell],
            dp=dp[cell],
            shrunken_accuracy=float(shrunken[k, g]) if n[k, g] else None,
            few_images=bool(counts.few_images[k, g]),
            exempt=bool(exempt[k, g]),
            more_images=int(more_images[k, g]),
        )
        for cell, (k, g) in enumerate(np.ndindex(n.shape))
    )


def class_rates(predictions: Predictions, counts: CellCounts) -> tuple[ClassRates, ...]:
    """Return the rates of each class that the data holds."""
    n, hits, predicted = (part.sum(axis=1) for part in (counts.n, counts.hits, counts.predicted))
    effect = counts.class_effect
    accuracy = rates(hits, n, design_effect=effect)
    precision = rates(hits, predicted, design_effect=effect)
    f1 = _f1(hits, n, predicted, effect)
    if counts.detects:
        precision = f1 = [Estimate(None)] * n.size
    drops = low_light_drops(predictions, counts)
    return tuple(
        ClassRates(
            class_=name,
            n=int(n[k]),
            correct=int(hits[k]),
            accuracy=accuracy[k],
            precision=precision[k],
            recall=accuracy[k],
            f1=f1[k],
            low_light_drop=drops[k],
        )
        for k, name in enumerate(counts.classes)
    )


def _binary_rates(predictions: Predictions, counts: Counts) -> list[BinaryRates]:
    rows = {name: k for k, name in enumerate(counts.classes)}
    none = np.zeros(len(counts.groups), dtype=np.int64)
    (n_0, wrong_0, effect_0), (n_1, wrong_1, effect_1) = (
        (none, none, none + 1.0)
        if k is None
        else (counts.n[k], counts.n[k] - counts.hits[k], counts.cell_effect[k])
        for k in map(rows.get, predictions.classes)
    )
    k = rows.get(predictions.classes[1])
    selected = wrong_0 if k is None else counts.predicted[k]
    return [
        BinaryRates(selection_rate=selection, false_positive_rate=fp, false_negative_rate=fn)
        for selection, fp, fn in zip(
            rates(selected, n_0 + n_1, design_effect=counts.selection_effect),
            rates(wrong_0, n_0, design_effect=effect_0),
            rates(wrong_1, n_1, design_effect=effect_1),
            strict=True,
        )
    ]


def view_rates(predictions: Predictions, view: Counts) -> ViewRates:
    """Return one view's groups, its filled cells and its gaps in accuracy."""
    accuracy = rates(view.hits, view.n, design_effect=view.cell_effect)
    cells = (
        ViewCell(
            class_=view.classes[k],
            group=view.group_names[g],
            n=int(view.n[k, g]),
            correct=int(view.hits[k, g]),
            accuracy=accuracy[k * len(view.groups) + g],
            few_images=bool(view.few_images[k, g]),
        )
        for k, g in np.argwhere(view.n).tolist()
    )
    return ViewRates(
        attributes=view.groups.attributes,
        groups=group_rates(predictions, view),
        cells=tuple(cells),
        gaps={name: GAPS[name](view, ALPHA) for name in ("condition_gap", "eo_gap_within_class")},
    )


def group_rates(predictions: Predictions, counts: Counts) -> tuple[GroupRates, ...]:
    """Return the rates of every group, the empty ones included."""
    n, hits = counts.n.sum(axis=0), counts.hits.sum(axis=0)
    accuracy = rates(hits, n, design_effect=counts.group_effect)
    binary = _binary_rates(predictions, counts) if _is_binary(predictions) else None
    return tuple(
        GroupRates(
            group=group,
            n=int(n[g]),
            correct=int(hits[g]),
            accuracy=accuracy[g],
            binary=binary[g] if binary else None,
        )
        for g, group in enumerate(counts.group_names)
    )


def overall_rates(predictions: Predictions, counts: CellCounts) -> Overall:
    """Return the rates over all rows."""
    n, hits = int(counts.n.sum()), int(counts.hits.sum())
    binary = _is_binary(predictions)
    return Overall(
        n=n,
        correct=hits,
        unscored=int(counts.unscored.sum()),
        accuracy=rate(hits, n, design_effect=counts.clustering.overall()),
        balanced_accuracy=float(np.mean(counts.hits.sum(axis=1) / counts.n.sum(axis=1))),
        low_light_drop=low_light_drops(predictions, counts, pooled=True)[0],
        positive_class=predictions.classes[1] if binary else None,
    )
