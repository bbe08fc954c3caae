"""Where a model is weak: hard classes, costly conditions, and cells worse than those predict.

Each of the three families gets a third of the 5% error rate and Holm's correction inside it, so
thousands of cell tests never drown the few pooled ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.groups import group_name
from ifef.audit.findings.finding import Finding
from ifef.core.arrays import Bools, Floats
from ifef.core.formatting import gap, percent
from ifef.stats.additive import predict_from_others
from ifef.stats.contrasts import Contrasts, against_the_rest
from ifef.stats.intervals import ALPHA, holm, ratio

_FAMILIES = 3
_MOST_OF_A_KIND = 10
_SPOTLESS = 0.97
_MOST_OF_A_LOSS = 0.7
_LEAST_COST = 0.01
_LEAST_ERROR_RATIO = 1.5
"""A million rows prove trifles. A finding must cost a point, or add half again to the errors."""


def find_weaknesses(counts: CellCounts) -> list[Finding]:
    """Return what holds after correction for multiple tests, surest loss first."""
    cells, odd = _odd_cells(counts)
    found = [*cells, *_conditions(counts, odd), *_hard_classes(counts, odd)]
    return ranked(found)


def ranked(findings: list[Finding]) -> list[Finding]:
    """Order findings by the loss of accuracy that they prove."""
    return sorted(findings, key=lambda finding: -(finding.effect.low or 0.0))


def _matters(own: float, rest: float) -> bool:
    return bool(rest - own >= _LEAST_COST or 1 - own >= _LEAST_ERROR_RATIO * (1 - rest) > 0)


def _class_name(counts: CellCounts, k: int) -> str:
    """A bare number would not read as a class at the start of a sentence."""
    name = counts.classes[k]
    return f"Class {name}" if name.lstrip("-").isdigit() else name


def _cell_contrasts(hits: Floats, totals: Floats) -> list[Contrasts]:
    """Set each cell against both predictions for it, and against the rest of its class.

    The last keeps out cells that merely fail to gain where the other classes do.
    """
    in_class, in_group = against_the_rest(hits, totals), against_the_rest(hits.T, totals.T)
    by_odds, by_points = (
        np.nan_to_num([expected.rate * expected.size, expected.size])
        for expected in predict_from_others(hits, totals)
    )
    # Odds with next to no errors behind them could multiply to anything, and so excuse any cell.
    spotless = (in_class.rest_hits >= _SPOTLESS * in_class.rest_totals) & (
        in_group.rest_hits >= _SPOTLESS * in_group.rest_totals
    ).T
    yardsticks = (
        np.where(spotless, by_points, by_odds),
        by_points,
        (in_class.rest_hits, in_class.rest_totals),
    )
    return [
        Contrasts(*(part.reshape(1, -1) for part in (hits, totals, *yardstick)))
        for yardstick in yardsticks
    ]


def _odd_cells(counts: CellCounts) -> tuple[list[Finding], Bools]:
    """Take out the worst cell and refit, again and again, since it distorts its neighbours."""
    hits, totals = counts.effective()
    odd = np.zeros(totals.shape, dtype=bool)
    findings: list[Finding] = []
    tests = _FAMILIES * np.count_nonzero(totals)
    while len(findings) < _MOST_OF_A_KIND and min(totals.shape) > 1:
        contrasts = _cell_contrasts(hits * ~odd, totals * ~odd)
        p_values = np.max([each.p_values() for each in contrasts], axis=0) * tests
        own = contrasts[0].accuracies()[0].value
        predicted = np.array([each.accuracies()[1].value for each in contrasts])
        mildest = predicted.min(axis=0)
        proven = [c for c in np.flatnonzero(p_values <= ALPHA) if _matters(own[c], mildest[c])]
        if not proven:
            break
        # A weak cell makes the one diagonally across from it look weak too, but by less.
        cell = int(min(proven, key=lambda c: own[c] / max(mildest[c], 1e-9)))
        effect = contrasts[int(predicted[:, cell].argmin())].costs()[cell]
        k, g = divmod(cell, totals.shape[1])
        odd[k, g] = True
        findings.append(
            Finding(
                kind="cell",
                text=f"{_class_name(counts, k)} with {counts.name_group(g)} is worse than its "
                f"class and condition predict: {percent(own[cell])} right ({counts.hits[k, g]:,} "
                f"of {counts.n[k, g]:,}) against {percent(mildest[cell])}, short by "
                f"{gap(effect)}.",
                class_=counts.classes[k],
                group=counts.group_names[g],
                n=int(counts.n[k, g]),
                effect=effect,
                p_value=float(p_values[cell]),
            )
        )
    return findings, odd


def _centre_of_loss(counts: CellCounts, k: int) -> str:
    """Name the cell that holds most of a class's excess errors with a minority of its images.

    Such a cell may be the whole cause, and merely too small to be proven so.
    """
    others = (part.sum(axis=0) - part[k] for part in (counts.hits, counts.n))
    excess = np.nan_to_num(counts.n[k] * ratio(*others) - counts.hits[k])
    g = int(excess.argmax())
    if excess[g] < _MOST_OF_A_LOSS * excess.sum() or 3 * counts.n[k, g] > counts.n[k].sum():
        return ""
    right = f"{counts.hits[k, g]:,} of {counts.n[k, g]:,} right"
    return f" Most of that lies in {counts.name_group(g)} ({right})."


def _hard_classes(counts: CellCounts, odd: Bools) -> list[Finding]:
    """Compare each class with the others in the same groups, with and without the odd cells."""
    hits, totals = counts.effective()
    if counts.clustering.clusters is not None:
        by_class = counts.clustering.effects(counts.index // totals.shape[1], len(totals))
        hits, totals = counts.hits / by_class[:, None], counts.n / by_class[:, None]
    whole = against_the_rest(hits.T, totals.T)
    without = against_the_rest((hits * ~odd).T, (totals * ~odd).T) if odd.any() else whole
    p_values = holm(np.maximum(whole.p_values(), without.p_values())) * _FAMILIES
    (own, rest), costs = whole.accuracies(), whole.costs()
    findings = []
    for k in np.flatnonzero(p_values <= ALPHA).tolist():
        if _matters(own.value[k], rest.value[k]):
            right, n = int(counts.hits[k].sum()), int(counts.n[k].sum())
            findings.append(
                Finding(
                    kind="class",
                    text=f"{_class_name(counts, k)} is a hard class: {percent(right / n)} right "
                    f"({right:,} of {n:,}), {gap(costs[k])} below the other classes in the "
                    f"same conditions.{_centre_of_loss(counts, k)}",
                    class_=counts.classes[k],
                    n=n,
                    effect=costs[k],
                    p_value=float(p_values[k]),
                )
            )
    return ranked(findings)[:_MOST_OF_A_KIND]


@dataclass(frozen=True, eq=False)
class _Condition:
    """One attribute level, or one whole group, as a mask over the groups."""

    terms: dict[str, str]
    groups: Bools


def _candidates(counts: CellCounts) -> Iterator[_Condition]:
    groups = counts.groups
    codes = np.indices(groups.shape).reshape(len(groups.shape), len(groups))
    for name, levels, code in zip(groups.attributes, groups.levels, codes, strict=True):
        yield from (_Condition({name: level}, code == i) for i, level in enumerate(levels))
    if sum(size > 1 for size in groups.shape) > 1:
        for g, terms in enumerate(counts.group_names):
            yield _Condition(terms, np.arange(len(groups)) == g)


def _between(hits: Floats, totals: Floats, own: Bools, rest: Bools) -> Contrasts:
    """Compare sets of groups class by class. ``own`` and ``rest`` are (T, G) masks."""
    return Contrasts(hits @ own.T, totals @ own.T, hits @ rest.T, totals @ rest.T)


def _conditions(counts: CellCounts, odd: Bools) -> list[Finding]:
    """Compare each level and each group with the rest, class by class."""
    candidates = list(_candidates(counts))
    if not candidates:
        return []
    hits, totals = counts.effective(pooled=True)
    even_hits, even = hits * ~odd, totals * ~odd
    masks = np.array([candidate.groups for candidate in candidates])
    whole = _between(hits, totals, masks, ~masks)
    without = _between(even_hits, even, masks, ~masks) if odd.any() else whole
    p_values = holm(np.maximum(whole.p_values(), without.p_values())) * _FAMILIES
    (own, rest), costs = whole.accuracies(), whole.costs()
    proven = [t for t in np.flatnonzero(p_values <= ALPHA) if _matters(own.value[t], rest.value[t])]

    def differs(first: Bools, second: Bools, alpha: float) -> bool:
        return bool(_between(even_hits, even, first[None], second[None]).p_values()[0] <= alpha)

    # A group is named only where no single level accounts for it, and then it stands in for
    # the levels that are weak through it alone.
    levels = [t for t in proven if len(candidates[t].terms) == 1]
    strict = ALPHA / _FAMILIES / len(counts.groups)
    groups = [
        t
        for t in proven
        if t not in levels
        and all(
            differs(masks[t], masks[level] & ~masks[t], strict)
            for level in levels
            if (masks[level] & masks[t]).any()
        )
    ]
    named = masks[groups].any(axis=0)
    levels = [t for t in levels if differs(masks[t] & ~named, ~masks[t] & ~named, ALPHA)]
    findings = []
    for t in (*levels, *groups):
        terms = candidates[t].terms
        text = (
            f"{group_name(terms)} costs {gap(costs[t])}: {percent(own.value[t])} right against "
            f"{percent(rest.value[t])} elsewhere, with the class mix held equal."
        )
        if t in levels and not _stands_alone(counts, even_hits, even, terms):
            text += " The other attributes, which go with it, may account for that."
        findings.append(
            Finding(
                kind="condition",
                text=text,
                group=terms,
                n=int(counts.n[:, masks[t]].sum()),
                effect=costs[t],
                p_value=float(p_values[t]),
            )
        )
    return ranked(findings)[:_MOST_OF_A_KIND]


def _stands_alone(counts: CellCounts, hits: Floats, totals: Floats, terms: dict[str, str]) -> bool:
    """Whether a level still costs accuracy once the other attributes are held equal too."""
    ((name, level),) = terms.items()
    axis = counts.groups.attributes.index(name)
    levels = counts.groups.levels[axis]
    parts = (
        np.moveaxis(part.reshape(-1, *counts.groups.shape), axis + 1, -1).reshape(-1, len(levels))
        for part in (hits, totals)
    )
    return bool(against_the_rest(*parts).p_values()[levels.index(level)] <= ALPHA)
