"""Where a model is weak: hard classes, costly conditions, and cells worse than those predict.

Each of the three families gets a third of the 5% error rate and shares it among the views, so
thousands of cell tests never drown the few pooled ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.disparities import RateTable
from ifef.audit.cells.groups import group_name, rows_name
from ifef.audit.cells.values import Disparity
from ifef.audit.cells.views import View, count_views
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


class _Found(NamedTuple):
    """A finding, and its (K, G) cells of the full cross."""

    finding: Finding
    cells: Bools


def find_weaknesses(counts: CellCounts, *, alpha: float = ALPHA) -> list[Finding]:
    """Return what holds, in any view, after correction for multiple tests. Surest loss first."""
    views = count_views(counts)
    nothing = np.zeros(counts.n.shape, dtype=bool)
    cells = [each for view in views for each in _odd_cells(view, alpha)]
    cells = _most_exact(cells, counts, without=nothing)[:_MOST_OF_A_KIND]
    odd = np.any([nothing, *(each.cells for each in cells)], axis=0)
    conditions = [each for view in views for each in _conditions(view, counts, odd, alpha)]
    conditions = _most_exact(conditions, counts, without=odd)[:_MOST_OF_A_KIND]
    found = [each.finding for each in (*cells, *conditions)] + _hard_classes(counts, odd, alpha)
    return ranked([finding for finding in found if (finding.effect.low or 0) > 0])


def ranked(findings: list[Finding], *, first: Disparity | None = None) -> list[Finding]:
    """Order findings by the loss of accuracy that they prove, after any on the rows ``first``."""
    leading = first and (first.class_, first.group)
    return sorted(
        findings,
        key=lambda each: (
            not each.group or (each.class_, each.group) != leading,
            -(each.effect.low or 0.0),
        ),
    )


def _matters(own: float, rest: float) -> bool:
    return bool(rest - own >= _LEAST_COST or 1 - own >= _LEAST_ERROR_RATIO * (1 - rest) > 0)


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


def _odd_cells(view: View, alpha: float) -> Iterator[_Found]:
    """Take out the worst cell and refit, again and again, since it distorts its neighbours."""
    hits, totals = view.effective()
    odd = np.zeros(totals.shape, dtype=bool)
    tests = _FAMILIES * np.count_nonzero(totals) / view.weight
    for _ in range(_MOST_OF_A_KIND if min(totals.shape) > 1 else 0):
        contrasts = _cell_contrasts(hits * ~odd, totals * ~odd)
        cells, p_values = np.arange(totals.size), np.zeros(totals.size)
        for each in reversed(contrasts):
            p_values[cells] = np.maximum(p_values[cells], each.take(cells).p_values() * tests)
            cells = cells[p_values[cells] <= alpha]
        own = contrasts[0].accuracies()[0].value
        predicted = np.array([each.accuracies()[1].value for each in contrasts])
        mildest = predicted.min(axis=0)
        proven = [c for c in cells if _matters(own[c], mildest[c])]
        if not proven:
            break
        # A weak cell makes the one diagonally across from it look weak too, but by less.
        cell = int(min(proven, key=lambda c: own[c] / max(mildest[c], 1e-9)))
        effect = contrasts[int(predicted[:, cell].argmin())].take(np.array([cell])).costs()[0]
        k, g = divmod(cell, totals.shape[1])
        odd[k, g] = True
        affected = RateTable.accuracy(view).disparity(k, g)
        finding = Finding(
            kind="cell",
            text=f"{_opening(view.classes[k], affected.group)} is worse than its class and "
            f"condition predict: {affected.own.words(view.hit)} against {percent(mildest[cell])}, "
            f"short by {gap(effect)}.",
            class_=view.classes[k],
            group=affected.group,
            n=affected.own.n,
            effect=effect,
            p_value=float(p_values[cell]),
            affected=affected,
        )
        yield _Found(finding, (view.cell_of == cell).reshape(len(view.classes), -1))


def _opening(class_: str, group: dict[str, str]) -> str:
    name = rows_name(class_, group)
    return name if name.startswith(class_) else name[0].upper() + name[1:]


def _most_exact(found: Sequence[_Found], counts: CellCounts, *, without: Bools) -> list[_Found]:
    """Of findings that lie inside one another, coarsest first, keep those that add something.

    A finer one stays if it is worse than the rest of each coarser one. It then stands in for those
    that are weak through it alone.
    """
    hits, totals = (part * ~without for part in counts.effective())
    strict = ALPHA / _FAMILIES / len(counts.groups)

    def worse(first: Bools, second: Bools, alpha: float) -> bool:
        sums = (
            np.sum(part * side, 1)[:, None] for side in (first, second) for part in (hits, totals)
        )
        return bool(Contrasts(*sums).p_values()[0] <= alpha)

    def around(inner: _Found, outer: _Found) -> bool:
        finer, coarser = inner.finding, outer.finding
        return finer.class_ == coarser.class_ and coarser.group.items() < finer.group.items()

    kept: list[_Found] = []
    for each in found:
        outer = (other.cells for other in kept if around(each, other))
        if all(worse(each.cells, cells & ~each.cells, strict) for cells in outer):
            kept.append(each)

    def adds(each: _Found) -> bool:
        finer = [
            other.cells for other in kept if len(other.finding.group) > len(each.finding.group)
        ]
        free = ~np.any(finer, axis=0)
        return not finer or worse(each.cells & free, ~each.cells & free, ALPHA)

    return sorted(filter(adds, kept), key=lambda each: -(each.finding.effect.low or 0.0))


def _centre_of_loss(counts: CellCounts, k: int) -> str:
    """Name the cell that holds most of a class's excess errors with a minority of its images.

    Such a cell may be the whole cause, and merely too small to be proven so.
    """
    others = (part.sum(axis=0) - part[k] for part in (counts.hits, counts.n))
    excess = np.nan_to_num(counts.n[k] * ratio(*others) - counts.hits[k])
    g = int(excess.argmax())
    if excess[g] < _MOST_OF_A_LOSS * excess.sum() or 3 * counts.n[k, g] > counts.n[k].sum():
        return ""
    right = f"{counts.hits[k, g]:,} of {counts.n[k, g]:,} {counts.hit}"
    return f" Most of that lies in {counts.name_group(g)} ({right})."


def _hard_classes(counts: CellCounts, odd: Bools, alpha: float) -> list[Finding]:
    """Compare each class with the others in the same groups, with and without the odd cells."""
    hits, totals = counts.effective()
    if counts.clustering.clusters is not None:
        effect = np.maximum(counts.class_effect[:, None], counts.cell_effect)
        hits, totals = counts.hits / effect, counts.n / effect
    whole = against_the_rest(hits.T, totals.T)
    without = against_the_rest((hits * ~odd).T, (totals * ~odd).T) if odd.any() else whole
    p_values = holm(np.maximum(whole.p_values(), without.p_values())) * _FAMILIES
    (own, rest), costs = whole.accuracies(), whole.costs()
    findings = []
    for k in np.flatnonzero(p_values <= alpha).tolist():
        if _matters(own.value[k], rest.value[k]):
            right, n = int(counts.hits[k].sum()), int(counts.n[k].sum())
            findings.append(
                Finding(
                    kind="class",
                    text=f"{_opening(counts.classes[k], {})} is a hard class ({right:,} of {n:,} "
                    f"{counts.hit}). In the same conditions it has {percent(own.value[k])} against "
                    f"{percent(rest.value[k])} for the other classes, short by {gap(costs[k])}."
                    f"{_centre_of_loss(counts, k)}",
                    class_=counts.classes[k],
                    n=n,
                    effect=costs[k],
                    p_value=float(p_values[k]),
                )
            )
    return ranked(findings)[:_MOST_OF_A_KIND]


def _conditions(view: View, counts: CellCounts, odd: Bools, alpha: float) -> Iterator[_Found]:
    """Compare each group with the rest, class by class, with and without the odd cells."""
    table = RateTable.accuracy(view, pooled=True)
    even = replace(table, good=view.add_up(counts.hits * ~odd), n=view.add_up(counts.n * ~odd))
    p_values = table.against_the_rest().p_values()
    if odd.any():
        p_values = np.maximum(p_values, even.against_the_rest().p_values())
    p_values = holm(p_values) * _FAMILIES / view.weight
    for g in np.flatnonzero(p_values <= alpha).tolist():
        affected = table.disparity(None, g)
        own, rest = affected.adjusted or (0.0, 0.0)
        if not _matters(own, rest):
            continue
        text = (
            f"{group_name(affected.group)} costs {gap(affected.gap)}: {percent(own)} {view.hit} "
            f"against {percent(rest)} elsewhere, with the class mix held equal."
        )
        if len(affected.group) == 1 and not _stands_alone(counts, odd, affected.group):
            text += " The other attributes, which go with it, may account for that."
        finding = Finding(
            kind="condition",
            text=text,
            group=affected.group,
            n=affected.own.n,
            effect=affected.gap,
            p_value=float(p_values[g]),
            affected=affected,
        )
        yield _Found(finding, np.broadcast_to(view.group_of == g, counts.n.shape))


def _stands_alone(counts: CellCounts, odd: Bools, terms: dict[str, str]) -> bool:
    """Whether a level still costs accuracy once the other attributes are held equal too."""
    ((name, level),) = terms.items()
    axis = counts.groups.attributes.index(name)
    levels = counts.groups.levels[axis]
    parts = (
        np.moveaxis(part.reshape(-1, *counts.groups.shape), axis + 1, -1).reshape(-1, len(levels))
        for part in counts.exempting(odd).effective(pooled=True)
    )
    return bool(against_the_rest(*parts).p_values()[levels.index(level)] <= ALPHA)
