"""What goes with what: attributes with each other, and a cell's share with its accuracy."""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy.special import chdtrc, stdtr

from ifef.audit.cells.counts import CellCounts
from ifef.core.estimates import Estimate
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import percent
from ifef.core.remarks import Remark
from ifef.stats.intervals import ALPHA, z_score

_CONFOUNDED = 0.25
"""Cramér's V from which two audited attributes are hard to tell apart."""
_STANDS_IN = 0.5
"""Cramér's V from which a column that was not audited may be the real cause of a gap."""
_MOST_LEVELS = 20
"""A column with more is likely to identify rows, and then goes with everything."""
_MOST_PAIRS = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Correlation(Estimate):
    """Pearson's r with Fisher's 95% interval and a two-sided p-value."""

    p_value: float | None = None


def share_against_accuracy(counts: CellCounts) -> Correlation:
    """Correlate the share and the accuracy of the cells that hold rows."""
    filled = counts.n > 0
    sizes = counts.n[filled]
    accuracies = counts.hits[filled] / sizes
    if len(sizes) < 4 or np.ptp(sizes) == 0 or np.ptp(accuracies) == 0:
        return Correlation(None)
    r = float(np.corrcoef(sizes, accuracies)[0, 1])
    inside = np.clip(r, -1 + 1e-15, 1 - 1e-15)
    radius = z_score(ALPHA / 2) / np.sqrt(len(sizes) - 3)
    low, high = np.tanh(np.arctanh(inside) + np.array([-radius, radius])).tolist()
    t = abs(inside) * np.sqrt((len(sizes) - 2) / (1 - inside**2))
    return Correlation(r, low, high, p_value=float(2 * stdtr(len(sizes) - 2, -t)))


def confounding(predictions: Predictions, by: tuple[str, ...], cluster: str | None) -> list[str]:
    """Return one warning if any attributes go together, since one may take another's blame."""
    columns = {name: predictions.attribute(name) for name in by}
    others = {
        name: column
        for name, column in predictions.attributes.items()
        if name not in (*by, cluster) and len(column.levels) <= _MOST_LEVELS
    }
    found = []
    for first, second in (*combinations(by, 2), *product(by, others)):
        strength, example = _association(first, columns[first], second, (columns | others)[second])
        if strength >= (_CONFOUNDED if second in by else _STANDS_IN):
            found.append((strength, first, second, f"{example} (Cramér's V {strength:.2f})."))
    found = sorted(found, reverse=True)[:_MOST_PAIRS]
    if not found:
        return []
    partners: dict[str, list[str]] = {}
    for _, first, second, _ in found:
        partners.setdefault(first, []).append(second)
    ties = [
        f"{first} {'with' if place else 'goes with'} {' and '.join(seconds)}"
        for place, (first, seconds) in enumerate(partners.items())
    ]
    unaudited = dict.fromkeys(second for _, _, second, _ in found if second in others)
    advice = f": audit with --by {','.join(unaudited)} too" if unaudited else ""
    examples = " ".join(example for *_, example in found)
    return [
        Remark(f"{', and '.join(ties)}, so a gap in one may come from the other{advice}.", examples)
    ]


def _association(
    name: str, column: Categorical, other_name: str, other: Categorical
) -> tuple[float, str]:
    """Return Cramér's V, or 0 where chance could give it, and the clearest example."""
    shape = (len(column.levels), len(other.levels))
    joint = column.codes.astype(np.int64) * shape[1] + other.codes
    table = np.bincount(joint, minlength=shape[0] * shape[1]).reshape(shape)
    # Rows that lack both values would tie any two columns together.
    table[np.array(column.levels) == MISSING] = 0
    table[:, np.array(other.levels) == MISSING] = 0
    total = table.sum()
    rows, across = np.flatnonzero(table.sum(axis=1)), np.flatnonzero(table.sum(axis=0))
    if min(len(rows), len(across)) < 2:
        return 0.0, ""
    table = table[np.ix_(rows, across)]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / total
    residuals = (table - expected) / np.sqrt(expected)
    chi_square = float(np.sum(residuals**2))
    if chdtrc((len(rows) - 1) * (len(across) - 1), chi_square) > 0.001:
        return 0.0, ""
    i, j = divmod(int(residuals.argmax()), len(across))
    inside = table[i, j] / table[i].sum()
    outside = (table[:, j].sum() - table[i, j]) / (total - table[i].sum())
    return float(np.sqrt(chi_square / total / (min(table.shape) - 1))), (
        f"{percent(inside)} of {name}={column.levels[rows[i]]} has "
        f"{other_name}={other.levels[across[j]]}, against {percent(outside)} of the rest"
    )
