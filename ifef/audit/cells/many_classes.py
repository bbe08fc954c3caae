"""A weakness that many classes share, each with too few rows to show it alone."""

from collections.abc import Sequence

import numpy as np

from ifef.audit.cells.values import Disparity, Tally
from ifef.audit.cells.views import View
from ifef.core.arrays import Ints
from ifef.stats.bounds import difference
from ifef.stats.contrasts import Contrasts, against_the_rest
from ifef.stats.intervals import ratio

_FEWEST_CLASSES = 30
_ONE_IN = 10


def find_held_classes(
    views: Sequence[View], *, limit: float, alpha: float, seed: int
) -> tuple[Disparity, float] | None:
    """Pick each level's weakest tenth of the classes on half of the rows, and test on the others.

    Return the surest such weakness whose estimate is over the limit, with a lower limit on its
    size. Related rows would lie in both halves, so a view that has any is passed over.
    """
    rng, found = np.random.default_rng(seed), []
    views = [
        view
        for view in views
        if len(view.groups.attributes) == 1 and (view.cell_effect == 1).all()
        if np.count_nonzero(view.n.any(axis=1)) >= _FEWEST_CLASSES
    ]
    for view in views:
        tail = alpha / len(views) / len(view.groups)
        n = (view.n + rng.integers(2, size=view.n.shape)) // 2
        hits = rng.hypergeometric(view.hits, view.n - view.hits, n)
        order = _weakest_first(hits, n)[: np.count_nonzero(view.n.any(axis=1)) // _ONE_IN]
        unused = against_the_rest((view.hits - hits) * 1.0, (view.n - n) * 1.0)
        tests = Contrasts(*(np.take_along_axis(part, order, 0) for part in vars(unused).values()))
        own, rest = tests.accuracies(tail)
        gaps = difference(rest, own)
        over = np.flatnonzero((gaps.value > limit) & (gaps.low > 0))
        for g in over[tests.take(over).p_values(mid=True) <= tail].tolist():
            counts = [int(part[:, g].sum()) for part in vars(tests).values()]
            weak = Disparity(
                classes=tuple(view.classes[k] for k in order[:, g]),
                group=view.group_names[g],
                event=view.hit,
                own=Tally(*counts[:2]),
                other=Tally(*counts[2:]),
                against="in the rest of those classes, on rows that did not pick them",
                adjusted=(float(own.value[g]), float(rest.value[g])),
                gap=tests.costs()[g],
            )
            found.append((weak, float(gaps.low[g])))
    return max(found, key=lambda each: each[1], default=None)


def _weakest_first(hits: Ints, n: Ints) -> Ints:
    """Order the (K, G) classes of each group by their missing hits, in standard errors."""
    expected = n * ratio(hits.sum(axis=1), n.sum(axis=1), otherwise=0)[:, None]
    spread = np.sqrt(n * (1 - ratio(n, n.sum(axis=1, keepdims=True), otherwise=0)))
    return np.argsort(ratio(hits - expected, spread, otherwise=np.inf), axis=0, kind="stable")
