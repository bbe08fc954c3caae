"""The stress test's losses, as the metrics that a policy can limit."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.groups import rows_name
from ifef.audit.cells.values import MetricValue, Scope
from ifef.audit.conditions.losses import Losses
from ifef.audit.conditions.sampling import looks
from ifef.core.arrays import Bools
from ifef.core.estimates import Estimate
from ifef.core.evidence.conditions import EDITS
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import listing
from ifef.stats.intervals import ALPHA
from ifef.stats.weighted import Change


class _Part(NamedTuple):
    """One of the values whose largest is the metric."""

    where: str
    change: Change | None
    to_clear: bool = True
    """If not, it can fail a rule, and a pass needs no proof of it."""


def _overall(losses: Losses, among: Bools, scope: Scope) -> Iterator[_Part]:
    yield _Part("", losses.changes.mean(among) if among.any() else None)


def _classes(losses: Losses, among: Bools, scope: Scope) -> Iterator[_Part]:
    sizes = (losses.counts.n * losses.counts.judged).sum(axis=1)
    for each, size in zip(losses.subgroups(None), sizes, strict=True):
        if size:
            common = size >= scope.min_share * sizes.sum()
            yield _Part(f" in {rows_name(each.class_, {})}", losses.excess(each, among), common)


def _groups(losses: Losses, among: Bools, scope: Scope) -> Iterator[_Part]:
    for view in scope.views:
        judged, common = np.asarray(view.judged.any(axis=0)), view.to_clear(scope.min_share)
        for code, each in enumerate(losses.subgroups(view)):
            if judged[code]:
                where = f" with {rows_name(None, each.group)}"
                yield _Part(where, losses.excess(each, among), common[code])


def _largest(
    parts_of: Callable[[Losses, Bools, Scope], Iterator[_Part]],
    evidence: Evidence,
    counts: CellCounts,
    scope: Scope,
    alpha: float,
    *,
    edit: str | None = None,
    strength: int | None = None,
) -> MetricValue:
    """Return the largest part. All share the bound that fails a rule, and each must clear it."""
    tried = {losses.edit: losses for losses in Losses.of(evidence, counts)}
    if not tried:
        return MetricValue(Estimate(None), unseen="no stress test in this audit: add --stress")
    parts: list[_Part] = []
    for name in [edit] if edit else EDITS:
        if name not in tried:
            parts.append(_Part(EDITS[name].title, None))
            continue
        losses = tried[name]
        among = counts.judged.flat[losses.cells] & (
            losses.strengths == (strength or losses.strengths)
        )
        parts += [
            p._replace(where=EDITS[name].title + p.where) for p in parts_of(losses, among, scope)
        ]
    lacking = [part.where for part in parts if part.to_clear and not part.change]
    unseen = f"too few edited photos for {listing(lacking, most=3)}" if lacking else None
    times = looks(len(tried))
    tail = alpha / times / max(1, sum(part.change is not None for part in parts))
    every = [(p, p.change.estimate(below=tail, above=ALPHA / times)) for p in parts if p.change]
    counted = [(part, each) for part, each in every if part.to_clear or (each.low or 0) > 0]
    if not counted:
        return MetricValue(Estimate(None), unseen=unseen or "no edited photos to compare")
    value, low, high = np.array([(each.value, each.low, each.high) for _, each in counted]).T
    worst, surest = (counted[int(each.argmax())][0].where for each in (value, low))
    return MetricValue(
        Estimate.of(value.max(), low.max(), high.max()), worst, unseen, lambda: surest
    )


STRESS: dict[str, tuple[str, str, Callable[..., MetricValue]]] = {
    "stress_loss": (
        "Loss under an edit",
        "The most accuracy that an edit of the stress test costs.",
        partial(_largest, _overall),
    ),
    "stress_class_gap": (
        "Extra loss of a class under an edit",
        "The most that an edit costs one class beyond what it costs the others.",
        partial(_largest, _classes),
    ),
    "stress_group_gap": (
        "Extra loss of a group under an edit",
        "The most that an edit costs one group beyond the rest, at an equal class mix.",
        partial(_largest, _groups),
    ),
}
"""Each metric's title, meaning and function, which takes the error rate of the failing bound."""
