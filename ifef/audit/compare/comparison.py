"""What changed between two audits of the same images."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

import numpy as np

from ifef.audit.cells.counts import count_cells
from ifef.audit.cells.gaps import GAPS, Gap
from ifef.audit.cells.values import Disparity
from ifef.audit.compare.paired import Paired, Partition
from ifef.audit.explanations.result import Headline, headline
from ifef.audit.explanations.summary import summarise
from ifef.core.arrays import Bools, Ints, Texts
from ifef.core.estimates import Estimate
from ifef.core.evidence.evidence import Evidence, Run
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.stats.design_effect import Clustering
from ifef.stats.intervals import ALPHA, holm, rates

_FLIPS_SHOWN = 200


@dataclass(frozen=True, kw_only=True)
class Change:
    """The accuracy of one set of rows under both models."""

    class_: str | None
    group: dict[str, str]
    n: int
    before: Estimate
    after: Estimate
    change: Estimate
    """After minus before, with a paired 95% interval."""
    broken: int
    fixed: int
    p_value: float
    """McNemar's, after Holm's correction over the sets of its kind."""
    significant: bool


@dataclass(frozen=True, kw_only=True)
class Flip:
    """An image that exactly one of the models gets right. Rows count the later audit's."""

    row: int
    file: str | None
    class_: str
    group: dict[str, str]
    before: str | None
    after: str | None
    fixed: bool


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Paired changes from an earlier audit to a later one, in the later one's cells."""

    format: int = 1
    verdict: Literal["pass", "fail", "inconclusive"] | None = None
    """That of the ``regression`` policy, in ``ifef compare``. Elsewhere the report has its own."""
    reason: str | None = None
    affected: Disparity | None = None
    """The drop that fails or holds it."""
    head: str | None = None
    """Of several heads or labels, the one that the figures describe."""
    attributes: tuple[str, ...]
    unmatched: int
    unseen: str | None = None
    """The rows that were not compared, if they are enough to hide a drop."""
    identical: bool
    agreement: float
    """The share of rows on which both predict the same class."""
    overall: Change
    per_class: tuple[Change, ...]
    groups: tuple[Change, ...]
    cells: tuple[Change, ...]
    views: tuple[Change, ...] = ()
    """The proven changes by fewer attributes: each alone and each pair, with and without class."""
    gaps_before: dict[str, Gap]
    gaps_after: dict[str, Gap]
    explanations_before: Headline
    explanations_after: Headline
    flips: tuple[Flip, ...]
    """A few broken images, then a few fixed ones."""
    warnings: tuple[str, ...]
    before: Run
    after: Run


def compare(before: Evidence, after: Evidence) -> Comparison:
    """Compare two audits row by row. None of it covers the luck of a training seed."""
    return compare_paired(Paired.of(before, after), before, after)


def compare_paired(paired: Paired, before: Evidence, after: Evidence) -> Comparison:
    """Do the same for a caller that has already matched the rows of these audits."""
    pairing = paired.pairing
    overall, per_class, groups, cells = (
        _changes(paired, paired.partition(view, by_class=by_class))
        for view in ((), after.by)
        for by_class in (False, True)
    )
    coarser = [each for each in paired.partitions() if 0 < len(each.levels) < len(after.by)]
    old_names, new_names = (
        np.array([*side.classes, None], dtype=object)[side.y_pred]
        for side in (pairing.before, pairing.after)
    )
    return Comparison(
        attributes=after.by,
        unmatched=pairing.unmatched,
        unseen=paired.unseen,
        identical=pairing.identical,
        agreement=float(np.mean(old_names == new_names)),
        overall=overall[0],
        per_class=per_class,
        groups=groups,
        cells=cells,
        views=tuple(c for view in coarser for c in _changes(paired, view, proven_of=len(coarser))),
        gaps_before=_gaps(paired, after, old_names),
        gaps_after=_gaps(paired, after, new_names),
        explanations_before=headline(summarise(before)),
        explanations_after=headline(summarise(after)),
        flips=tuple(list_flips(paired, most=_FLIPS_SHOWN)),
        warnings=pairing.warnings,
        before=before.run,
        after=after.run,
    )


def list_flips(paired: Paired, *, most: int | None = None) -> list[Flip]:
    """Return the broken images and then the fixed ones, or a sample of ``most`` of each."""
    old, new = paired.pairing.before, paired.pairing.after
    flips = []
    for fixed, flipped in ((False, old.correct & ~new.correct), (True, new.correct & ~old.correct)):
        places: Ints = np.flatnonzero(flipped)
        if most is not None:
            places = _sample(places, paired.cells, old.correct != new.correct, most)
        for place in places.tolist():
            row = int(paired.pairing.rows[place])
            flips.append(
                Flip(
                    row=row,
                    file=None if new.files is None else str(new.files[place]),
                    class_=new.classes[new.y_true[place]],
                    group=paired.counts.group_names[paired.counts.groups.index[row]],
                    before=old.predicted_name(place),
                    after=new.predicted_name(place),
                    fixed=fixed,
                )
            )
    return flips


def _sample(places: Ints, cells: Ints, flipped: Bools, most: int) -> Ints:
    """Put first the flips of the cells that moved most surely their way, then spread the rest."""
    own, every = (np.bincount(cells[rows], minlength=cells.max() + 1) for rows in (places, flipped))
    surety = (2 * own - every) / np.sqrt(np.maximum(every, 1))
    places = places[np.argsort(-surety[cells[places]], kind="stable")]
    if len(places) <= most:
        return places
    spread = np.linspace(most // 2, len(places) - 1, most - most // 2).astype(int)
    return np.append(places[: most // 2], places[spread])


def in_turns(comparisons: Sequence[Comparison]) -> list[int]:
    """Return the rows of the flips, so that any leading part has some of each list."""
    lists = (
        [flip.row for flip in each.flips if flip.fixed == fixed]
        for fixed in (False, True)
        for each in comparisons
    )
    return [row for turn in zip_longest(*lists) for row in turn if row is not None]


def _changes(paired: Paired, subgroups: Partition, *, proven_of: int = 0) -> tuple[Change, ...]:
    """Return every change or, as one of ``proven_of`` partitions that share 5%, the proven ones."""
    flips, size = paired.flips(subgroups), len(subgroups)
    p_values, filled = np.ones(size), flips.n > 0
    p_values[filled] = np.minimum(holm(flips.p_values()[filled]) * max(proven_of, 1), 1)
    value, (low, high) = flips.change(), flips.limits()
    proven = (p_values <= ALPHA) & (low * high > 0)
    if proven_of and not proven.any():
        return ()
    index, clusters = subgroups.of_cell[paired.cells], paired.clustering.clusters
    before, after = (
        rates(
            np.bincount(index[correct], minlength=size),
            flips.n,
            design_effect=Clustering.fit(clusters, correct * 1.0, paired.cells).effects(
                index, size
            ),
        )
        for correct in (paired.pairing.before.correct, paired.pairing.after.correct)
    )
    return tuple(
        Change(
            class_=class_,
            group=group,
            n=int(flips.n[i]),
            before=before[i],
            after=after[i],
            change=Estimate.of(value[i], low[i], high[i]),
            broken=int(flips.broken[i]),
            fixed=int(flips.fixed[i]),
            p_value=float(p_values[i]),
            significant=bool(proven[i]),
        )
        for i, (class_, group) in enumerate(subgroups.every)
        if proven[i] or not proven_of
    )


def _gaps(paired: Paired, after: Evidence, predicted: Texts) -> dict[str, Gap]:
    """Measure one side's gaps on the shared rows, in the later audit's cells."""
    number = {name: k for k, name in enumerate(after.predictions.classes)}
    shared = Predictions(
        classes=after.predictions.classes,
        y_true=paired.pairing.after.y_true,
        boxes=paired.pairing.after.boxes,
        y_pred=np.array([number.get(name, NO_PREDICTION) for name in predicted]),
        attributes={
            name: after.predictions.attribute(name).take(paired.pairing.rows) for name in after.by
        },
    )
    counts = count_cells(shared, after.by, clusters=paired.clustering.clusters)
    return {name: measure(counts, ALPHA) for name, measure in GAPS.items()}
