"""Finding who is affected: the pair behind a proven gap, and weaknesses that hold a release."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from ifef.audit.cells.counts import RIGHT, Counts
from ifef.audit.cells.groups import Grid, plain_name
from ifef.audit.cells.values import Disparity, Tally
from ifef.core.arrays import Floats, Ints
from ifef.stats.bounds import Rate, adjusted_pairs, difference, range_bounds
from ifef.stats.contrasts import Contrasts, against_the_rest
from ifef.stats.intervals import ratio, wilson

_MOST_FOR_ONE_TEST = 0.4
"""The part of a search's error rate that one test may have, however few the others are."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RateTable:
    """One kind of rate for each (K, G) cell, turned so that more is better."""

    classes: tuple[str, ...]
    groups: Grid
    good: Ints
    n: Ints
    """0 for a cell that is not judged."""
    effect: Floats
    """Design effects, (K, G) or (G,)."""
    pooled: bool = False
    """Whether groups are compared over all classes, at an equal class mix."""
    event: str | None = None
    """For a rate other than accuracy: what it counts, with ``{}`` for the class."""
    shows_bad: bool = False
    """Whether that is the rows that are not ``good``."""
    hit: str = RIGHT
    edges: tuple[float, ...] = ()
    """Where a numeric attribute was cut into these groups, if that is not where ``--by`` cuts."""

    @classmethod
    def accuracy(cls, counts: Counts, *, pooled: bool = False) -> "RateTable":
        """Return the cells' accuracies."""
        return cls(
            classes=counts.classes,
            groups=counts.groups,
            good=counts.hits * counts.judged,
            n=counts.n * counts.judged,
            effect=counts.group_effect if pooled else counts.cell_effect,
            pooled=pooled,
            hit=counts.hit,
        )

    def effective(self) -> tuple[Floats, Floats]:
        """Return the counts to test with, related rows discounted."""
        return self.good / self.effect, self.n / self.effect

    def against_the_rest(self) -> Contrasts:
        """Compare each cell with the rest of its class or, if pooled, each group with the rest."""
        each = against_the_rest(*self.effective())
        return each if self.pooled else Contrasts(*(a.reshape(1, -1) for a in vars(each).values()))

    def disparity(self, k: int | None, own: int, other: int | None = None) -> Disparity:
        """Set one group against another, or against the rest, in class ``k`` or in all."""
        rows = slice(None) if k is None else slice(k, k + 1)
        places = np.arange(len(self.groups))
        sides = (places == own, places != own if other is None else places == other)
        mix = Contrasts(*(a[rows] @ side[:, None] for side in sides for a in self.effective()))
        tallies = []
        for side in sides:
            good, n = (int(part[rows][:, side].sum()) for part in (self.good, self.n))
            tallies.append(Tally(n - good if self.shows_bad else good, n))
        first, second = mix.accuracies()
        adjusted = (float(first.value[0]), float(second.value[0]))
        cost = mix.costs()[0]
        if k is not None:
            # Effective counts weigh the groups of "the rest" a little differently.
            cost = replace(cost, value=abs(tallies[0].rate - tallies[1].rate))
        class_ = None if k is None else self.classes[k]
        ends = self.edges[max(own - 1, 0) : own + 1]
        rest = "elsewhere" if self.event or k is None else "in the rest of that class"
        return Disparity(
            class_=None if self.event else class_,
            group=self.groups.name(own),
            cut=(self.groups.attributes[0], ":".join(map("{:.15g}".format, ends)))
            if ends
            else None,
            event=self.event.format(plain_name(class_, {})) if self.event else self.hit,
            own=tallies[0],
            other=tallies[1],
            against=rest if other is None else plain_name(None, self.groups.name(other)),
            adjusted=adjusted if k is None else None,
            gap=cost,
        )


def surest_disparity(table: RateTable, alpha: float) -> Disparity | None:
    """Return the comparison with the highest lower limit, which tiny groups seldom have."""
    good, n = table.effective()
    if table.pooled:
        lows = adjusted_pairs(good, n, alpha=alpha).low
        if np.isnan(lows).all():
            return None
        best, worst = divmod(int(np.nanargmax(lows)), len(table.groups))
        return table.disparity(None, worst, best)
    rows = int(np.count_nonzero(np.count_nonzero(n, axis=1) >= 2))
    if rows == 0:
        return None
    k = int(np.nanargmax(range_bounds(good, n, alpha=alpha / rows).low))
    filled = np.flatnonzero(n[k])
    good, n = good[k, filled], n[k, filled]
    tail = alpha / rows / (2 * len(filled))
    own = Rate.exact(good, n, tail / (len(filled) - 1))
    pairs = difference(own.at(slice(None), None), own.at(None, slice(None))).low
    np.fill_diagonal(pairs, -np.inf)
    rest = Rate.exact(good.sum() - good, n.sum() - n, tail)
    lone = difference(rest, Rate.exact(good, n, tail)).low
    if len(filled) > 2 and lone.max() > pairs.max():
        return table.disparity(k, int(filled[lone.argmax()]))
    best, worst = divmod(int(pairs.argmax()), len(filled))
    return table.disparity(k, int(filled[worst]), int(filled[best]))


def find_held(
    tables: Sequence[tuple[RateTable, float]], *, limit: float, alpha: float
) -> tuple[Disparity, float] | None:
    """Find the surest weakness that is proven to exist and whose estimate is over the limit.

    Return it with a lower limit on its size. Each table comes with its weight, and ``alpha`` is
    the chance of finding one in an even model. The test is Fisher's, with mid-p values.
    """
    contrasts = [table.against_the_rest() for table, _ in tables]
    gaps, flukes = zip(*(_gap_and_fluke(each, limit) for each in contrasts), strict=True)
    if not any((gap > limit + 1e-12).any() for gap in gaps):
        return None
    tails = _share_out(alpha, [weight for _, weight in tables], flukes)
    found = []
    for place, (each, gap, tail) in enumerate(zip(contrasts, gaps, tails, strict=True)):
        over = np.flatnonzero(gap > limit + 1e-12)
        if not len(over):
            continue
        suspects = each.take(over)
        own, rest = suspects.accuracies(tail)
        lows = difference(rest, own).low
        proven = np.flatnonzero((lows > 0) & (suspects.p_values(mid=True) <= tail))
        found += [(float(lows[at]), -place, int(over[at])) for at in proven]
    if not found:
        return None
    low, place, test = max(found)
    table = tables[-place][0]
    k, group = (None, test) if table.pooled else divmod(test, len(table.groups))
    return table.disparity(k, group), low


def _gap_and_fluke(contrasts: Contrasts, limit: float) -> tuple[Floats, Floats]:
    """Return each estimate, and the chance that an even model's would be over the limit."""
    hits, n, rest_hits, rest_n = vars(contrasts).values()
    weights = ratio(n * rest_n, n + rest_n, otherwise=0)
    total = weights.sum(axis=0)
    apart = ratio(rest_hits, rest_n, otherwise=0) - ratio(hits, n, otherwise=0)
    rate = (hits + rest_hits + 1) / (n + rest_n + 2)
    spread = ratio(np.sqrt((weights * rate * (1 - rate)).sum(axis=0)), total, otherwise=0)
    flukes = ndtr(-ratio(limit, spread, otherwise=np.inf))
    return ratio((weights * apart).sum(axis=0), total, otherwise=0), np.where(total > 0, flukes, -1)


def _share_out(alpha: float, weights: Sequence[float], flukes: Sequence[Floats]) -> Floats:
    """Return the level of each table's tests, so that their chances of a hold add up to alpha.

    A large group's estimate is hardly ever over the limit by luck, whatever its level. What it
    cannot spend goes to the other tests. A negative fluke marks a test with no rows.
    """
    live = [each[each >= 0] for each in flukes]
    tails = alpha * np.array(weights) / sum(weights) / [max(len(each), 1) for each in live]
    for _ in range(4):
        spent = sum(np.minimum(each, tail).sum() for each, tail in zip(live, tails, strict=True))
        tails = np.minimum(tails * alpha / max(spent, 1e-12), _MOST_FOR_ONE_TEST * alpha)
    return np.asarray(tails)


def find_held_pair(
    tables: Sequence[tuple[RateTable, float]], *, limit: float, alpha: float
) -> tuple[Disparity, float] | None:
    """Do the same for each cell against the surest good cell of its class.

    Where half the groups are weak, each of them is diluted by the others in "the rest".
    """
    found = []
    for table, weight in tables:
        if table.pooled or table.edges or len(table.groups) < 3:
            continue
        good, n = table.effective()
        filled, best = np.count_nonzero(n, axis=1), wilson(good, n)[0].argmax(axis=1)
        rates = ratio(good, n)
        ahead = np.take_along_axis(rates, best[:, None], axis=1)
        ks, gs = np.nonzero(ahead - rates > limit + 1e-12)
        if not len(ks):
            continue
        # The good cell was picked by the data, so every ordered pair counts as a test.
        tail = alpha * weight / np.sum(filled * (filled - 1))
        pairs = Contrasts(*(part[ks, at][None] for at in (gs, best[ks]) for part in (good, n)))
        own, other = pairs.accuracies(tail)
        lows = difference(other, own).low
        hopeful = np.flatnonzero(lows > 0)
        proven = hopeful[pairs.take(hopeful).p_values(mid=True) <= tail]
        if len(proven):
            at = proven[lows[proven].argmax()]
            pair = table.disparity(int(ks[at]), int(gs[at]), int(best[ks[at]]))
            found.append((pair, float(lows[at])))
    return max(found, key=lambda each: each[1], default=None)
