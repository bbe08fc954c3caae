"""Another attribute: how much of a gap is left once one more column is held equal."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ifef.audit.causes.case import Case
from ifef.audit.causes.result import Cause, Status, judge_share, not_weighed, share_words
from ifef.core.arrays import Floats, Ints
from ifef.core.estimates import Estimate
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import points
from ifef.data.attributes.levels import SCORE_OF
from ifef.stats.bounds import common_weights
from ifef.stats.intervals import ALPHA, ratio, z_score

PIXEL_SCORES = frozenset(
    {"brightness", "edge_density", "sharpness", "contrast", "noise", "colour_cast", "saturation"}
    | {"outside_clutter"}
)
"""Measures that one condition moves together: a dark photo has less contrast, and fewer edges."""
MEASURED = PIXEL_SCORES | {"resolution", "aspect_ratio", "object_scale", "sides_at_border"}
_FROM_THE_MODEL = re.compile(
    r"(^|[ _])(loss|conf|confidence|score|prob|probability|logit|correct|entropy|margin|error|pred"
    r"|predicted|prediction)s?($|[ _])",
    re.IGNORECASE,
)
"""Such a column would account for any gap."""
_MOST_LEVELS, _MOST_COLUMNS, _BINS = 50, 40, 5
_LEAST_OVERLAP = 0.02
"""With less of the comparison left within a column's levels, the two cannot be told apart."""
_SAMPLED = 10_000


@dataclass(frozen=True, eq=False)
class OtherColumns:
    """An audit's columns as levels. Numbers are cut into fifths."""

    evidence: Evidence
    _edges: dict[str, Floats] = field(default_factory=dict)

    def besides(self, case: Case) -> Iterator[str]:
        """Yield the columns that are no other name for one of the finding's own."""
        table = self.evidence.predictions
        own = {SCORE_OF.get(name, name) for name in case.columns}
        of_pixels = own & PIXEL_SCORES
        for name in list(dict.fromkeys([*table.attributes, *table.scores]))[:_MOST_COLUMNS]:
            if name in table.attributes:
                usable = len(table.attributes[name].levels) <= _MOST_LEVELS
            else:
                usable = not (of_pixels and name in PIXEL_SCORES)
            held = name == self.evidence.cluster or (not case.terms and name in self.evidence.by)
            if usable and not held and SCORE_OF.get(name, name) not in own:
                yield from () if _FROM_THE_MODEL.search(name) else (name,)

    def codes(self, name: str, rows: Ints) -> Ints:
        """Return the level of some rows. Those with no value share one."""
        table = self.evidence.predictions
        if name in table.attributes:
            return table.attributes[name].codes[rows]
        if name not in self._edges:
            sample = np.sort(table.scores[name][:: -(-len(table) // _SAMPLED)])
            cuts = sample[np.arange(1, _BINS) * np.count_nonzero(sample == sample) // _BINS]
            self._edges[name] = np.unique(cuts)
        values = table.scores[name][rows]
        return np.where(np.isnan(values), _BINS, (values > self._edges[name][:, None]).sum(axis=0))


class _Account(NamedTuple):
    """The points of a gap that go when a column is held equal. NaN if nothing can be compared."""

    column: str
    explained: float
    error: float


def weigh_attributes(case: Case, others: OtherColumns) -> Cause:
    """Name the column that accounts for most of the gap, or that may."""
    compared = case.own | case.rest
    rows = case.rows[compared]
    strata = np.unique(case.strata[compared], return_inverse=True)[1]
    kinds = 4 * strata + 2 * case.own[compared] + case.correct[compared]
    columns = ((name, others.codes(name, rows)) for name in others.besides(case))
    accounts = [
        _account(name, kinds, codes, case.effect) for name, codes in columns if np.ptp(codes)
    ]
    if not accounts:
        return not_weighed("attribute", "The audit has no other column to hold equal.")

    def share(each: _Account, tail: float = ALPHA / 2) -> Estimate:
        radius = z_score(tail) * each.error
        return case.share(each.explained, each.explained - radius, each.explained + radius)

    def proven(each: _Account) -> bool:
        corrected = share(each, ALPHA / 2 / len(accounts)).low or 0.0
        return corrected > 0 and judge_share(share(each)) == "supported"

    status: Status = "supported"
    if not (chosen := [each for each in accounts if proven(each)]):
        chosen = [each for each in accounts if judge_share(share(each)) != "ruled out"]
        status = "undecided" if chosen else "ruled out"
    # What the user recorded says more than what was measured on the pixels.
    recorded = [each for each in chosen if SCORE_OF.get(each.column, each.column) not in MEASURED]
    best = max(recorded or chosen or accounts, key=lambda x: np.nan_to_num(x.explained, nan=9))
    found, gap = share(best), case.gap.value or 0.0
    if found.value is None:
        text = f"{best.column} picks out nearly the same {case.noun}s, so it could account for all."
    elif status == "ruled out":
        text = (
            f"No other column accounts for half: of {len(accounts)} tried, {best.column} comes "
            f"nearest, with {share_words(found)}."
        )
    else:
        text = (
            f"With {best.column} held equal, the gap of {points(gap)} points becomes "
            f"{points(gap - best.explained)}, so {best.column} could account for "
            f"{share_words(found)}."
        )
    return Cause(name="attribute", status=status, text=text, share=found, column=best.column)


def _account(name: str, kinds: Ints, codes: Ints, effect: float) -> _Account:
    """Subtract the gap within a column's levels from the gap as it stands.

    Both are weighted sums of the rows' outcomes, so the difference is one too, with a known error.
    """
    levels, strata = int(codes.max()) + 1, int(kinds.max()) // 4 + 1
    counts = np.bincount(kinds * levels + codes, minlength=4 * strata * levels)
    counts = counts.reshape(strata, 2, 2, levels)
    hits, sizes = counts[:, :, 1], counts.sum(axis=2)
    whole = sizes.sum(axis=2, keepdims=True)
    overlap = [ratio(n.prod(axis=1), n.sum(axis=1), otherwise=0).sum() for n in (sizes, whole)]
    if overlap[0] <= _LEAST_OVERLAP * overlap[1]:
        return _Account(name, np.nan, np.nan)
    weights = _row_weights(whole) - _row_weights(sizes)
    # A side's pooled rate, kept off 0 and 1, stands in where a level has too few rows for its own.
    rate = (hits + 4 * (hits.sum(axis=2, keepdims=True) + 1) / (whole + 2)) / (sizes + 4)
    variance = effect * np.sum(sizes * weights**2 * rate * (1 - rate))
    return _Account(name, float(np.sum(hits * weights)), float(np.sqrt(variance)))


def _row_weights(sizes: Ints) -> Floats:
    """Return a row's weight in Mantel and Haenszel's gap, for (strata, side, level) counts."""
    rest, own = (sizes[:, side].astype(np.float64) for side in (0, 1))
    mix = common_weights(rest.ravel(), own.ravel()).reshape(own.shape)
    return np.stack([ratio(mix, rest, otherwise=0), -ratio(mix, own, otherwise=0)], axis=1)
