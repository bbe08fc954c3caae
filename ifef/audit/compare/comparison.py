"""What changed between two audits of the same images."""

from dataclasses import dataclass

import numpy as np

from ifef.audit.cells.counts import CellCounts, count_cells, count_evidence
from ifef.audit.cells.gaps import GAPS, Gap
from ifef.audit.compare.row_matching import Pairing, pair_rows
from ifef.audit.explanations.result import Headline, headline
from ifef.audit.explanations.summary import summarise
from ifef.core.arrays import Bools, Ints, Texts
from ifef.core.estimates import Estimate
from ifef.core.evidence.evidence import Evidence, Run
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.stats.design_effect import Clustering
from ifef.stats.intervals import ALPHA, holm, rates
from ifef.stats.paired import Flips

_FLIPS_SHOWN = 48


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
    attributes: tuple[str, ...]
    unmatched: int
    identical: bool
    agreement: float
    """The share of rows on which both predict the same class."""
    overall: Change
    per_class: tuple[Change, ...]
    groups: tuple[Change, ...]
    cells: tuple[Change, ...]
    gaps_before: dict[str, Gap]
    gaps_after: dict[str, Gap]
    explanations_before: Headline
    explanations_after: Headline
    flips: tuple[Flip, ...]
    """A few broken images, then a few fixed ones."""
    warnings: tuple[str, ...]
    before: Run
    after: Run


@dataclass(frozen=True, eq=False)
class Paired:
    """The shared rows of two audits, laid out in the later one's cells."""

    pairing: Pairing
    counts: CellCounts
    clustering: Clustering

    @classmethod
    def of(cls, before: Evidence, after: Evidence) -> "Paired":
        """Match the rows. Numeric attributes keep the bins of the whole later audit."""
        pairing = pair_rows(before, after)
        counts = count_evidence(after)
        changes = pairing.after.correct.astype(np.float32) - pairing.before.correct
        clusters = counts.clustering.take(pairing.rows).clusters
        return cls(pairing, counts, Clustering.fit(clusters, changes, counts.index[pairing.rows]))

    def sets(self, level: str) -> tuple[Ints, int]:
        """Return each shared row's set, and the number of sets, at one level of detail."""
        cells, (classes, groups) = self.counts.index[self.pairing.rows], self.counts.n.shape
        if level == "overall":
            return np.zeros_like(cells), 1
        if level == "class":
            return cells // groups, classes
        return (cells % groups, groups) if level == "group" else (cells, classes * groups)

    def flips(self, level: str, *, among: Bools | None = None) -> Flips:
        """Count the flips ``overall``, or by ``class``, ``group`` or ``cell``.

        ``among`` keeps only the rows of these (K, G) cells.
        """
        index, size = self.sets(level)
        if among is not None:
            index = np.where(among.ravel()[self.sets("cell")[0]], index, size)
        old, new = self.pairing.before.correct, self.pairing.after.correct
        return Flips.count(old, new, index, size + 1, self.clustering).take(np.arange(size))


def compare(before: Evidence, after: Evidence) -> Comparison:
    """Compare two audits row by row. None of it covers the luck of a training seed."""
    return compare_paired(Paired.of(before, after), before, after)


def compare_paired(paired: Paired, before: Evidence, after: Evidence) -> Comparison:
    """Do the same for a caller that has already matched the rows of these audits."""
    pairing, counts = paired.pairing, paired.counts
    classes, groups = counts.classes, counts.group_names
    old_names, new_names = (
        np.array([*side.classes, None], dtype=object)[side.y_pred]
        for side in (pairing.before, pairing.after)
    )
    return Comparison(
        attributes=after.by,
        unmatched=pairing.unmatched,
        identical=pairing.identical,
        agreement=float(np.mean(old_names == new_names)),
        overall=_changes(paired, "overall", [(None, {})])[0],
        per_class=_changes(paired, "class", [(name, {}) for name in classes]),
        groups=_changes(paired, "group", [(None, group) for group in groups]),
        cells=_changes(paired, "cell", [(name, group) for name in classes for group in groups]),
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
    """Return the broken images and then the fixed ones, at most ``most`` of each, evenly spaced."""
    old, new = paired.pairing.before, paired.pairing.after
    flips = []
    for fixed, flipped in ((False, old.correct & ~new.correct), (True, new.correct & ~old.correct)):
        places = np.flatnonzero(flipped)
        if most is not None and len(places) > most:
            places = places[np.linspace(0, len(places) - 1, most).astype(int)]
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


def _changes(
    paired: Paired, level: str, names: list[tuple[str | None, dict[str, str]]]
) -> tuple[Change, ...]:
    flips, (index, size) = paired.flips(level), paired.sets(level)
    effect = paired.counts.clustering.take(paired.pairing.rows).effects(index, size)
    before, after = (
        rates(np.bincount(index[side.correct], minlength=size), flips.n, design_effect=effect)
        for side in (paired.pairing.before, paired.pairing.after)
    )
    value, (low, high) = flips.change(), flips.limits()
    p_values = np.ones(size)
    p_values[flips.n > 0] = holm(flips.p_values()[flips.n > 0])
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
            significant=bool(p_values[i] <= ALPHA),
        )
        for i, (class_, group) in enumerate(names)
    )


def _gaps(paired: Paired, after: Evidence, predicted: Texts) -> dict[str, Gap]:
    """Measure one side's gaps on the shared rows, in the later audit's cells."""
    number = {name: k for k, name in enumerate(after.predictions.classes)}
    shared = Predictions(
        classes=after.predictions.classes,
        y_true=paired.pairing.after.y_true,
        y_pred=np.array([number.get(name, NO_PREDICTION) for name in predicted]),
        attributes={
            name: after.predictions.attribute(name).take(paired.pairing.rows) for name in after.by
        },
    )
    counts = count_cells(shared, after.by, clusters=paired.clustering.clusters)
    return {name: measure(counts, ALPHA) for name, measure in GAPS.items()}
