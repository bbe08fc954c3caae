"""The result of the stress test: what each edit costs, and whom it costs more."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ifef.audit.cells.counts import CellCounts, count_evidence
from ifef.audit.cells.groups import plain_name
from ifef.audit.cells.views import count_views
from ifef.audit.conditions.losses import Losses, Subgroup
from ifef.audit.conditions.sampling import LEADS, looks
from ifef.core.arrays import Bools
from ifef.core.estimates import Estimate
from ifef.core.evidence.conditions import EDITS, STRENGTHS
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import bounds, points
from ifef.stats.intervals import ALPHA
from ifef.stats.weighted import Change

_LEAST_EXCESS = 0.05
"""A smaller difference is not worth a sentence, however sure it is."""


@dataclass(frozen=True, kw_only=True)
class StressLoss:
    """What an edit costs some photos. Rates are weighted to stand for all such rows."""

    photos: int
    before: float
    after: float
    """The accuracy on the same photos, unedited and edited."""
    loss: Estimate


@dataclass(frozen=True, kw_only=True)
class StrengthLoss(StressLoss):
    """The loss at one strength."""

    strength: int
    amount: str


@dataclass(frozen=True, kw_only=True)
class SubgroupLoss(StressLoss):
    """The loss in one class or group, as the mean of the three strengths."""

    class_: str | None
    group: dict[str, str]
    excess: Estimate
    """Its loss less that of the rest: for a group, at an equal class mix."""
    proven: bool
    """Whether it loses more, after correction for every edit, class and group."""


@dataclass(frozen=True, kw_only=True)
class EditLoss(StressLoss):
    """The loss under one edit, as the mean of its three strengths."""

    edit: str
    title: str
    by_strength: tuple[StrengthLoss, ...]
    subgroups: tuple[SubgroupLoss, ...]
    """The classes, each attribute's levels, and the groups of the full cross."""


@dataclass(frozen=True, kw_only=True)
class Stress:
    """The stress test. Every interval is at 95%, and paired by photo."""

    images: int
    edits: tuple[EditLoss, ...]
    """The costliest first."""
    findings: tuple[str, ...]
    """The classes and groups that an edit is proven to cost more, the surest first."""


def summarise_stress(
    evidence: Evidence, counts: CellCounts, *, alpha: float = ALPHA
) -> Stress | None:
    """Return the result, or None for an audit with no stress test.

    ``alpha`` is the chance of any false finding.
    """
    every = list(Losses.of(evidence, counts))
    if not every:
        return None
    edits, findings = [], []
    rate = "accuracy" if evidence.detections is None else "recall"
    for losses in every:
        rows = np.ones(len(losses.rows), dtype=bool)
        subgroups: list[SubgroupLoss] = []
        for each, excess, p_value in _tests(losses, len(every)):
            proven = p_value <= alpha
            found = SubgroupLoss(
                **vars(_loss(losses, each.rows)),
                class_=each.class_,
                group=each.group,
                excess=excess.estimate() if excess else Estimate(None),
                proven=proven,
            )
            if excess and proven and not _restates(found, subgroups):
                findings.append((excess.p_value(), _sentence(losses, each, excess, rate)))
            subgroups.append(found)
        edits.append(
            EditLoss(
                **vars(_loss(losses, rows)),
                edit=losses.edit,
                title=EDITS[losses.edit].title,
                by_strength=tuple(_by_strength(losses)),
                subgroups=tuple(subgroups),
            )
        )
    return Stress(
        images=sum(len(losses.rows) for losses in every),
        edits=tuple(sorted(edits, key=lambda each: each.after - each.before)),
        findings=tuple(text for _, text in sorted(findings)),
    )


def find_leads(tables: Iterable[Evidence]) -> list[str]:
    """Return the few edits that come nearest to a finding, of those that have none yet."""
    least: dict[str, float] = {}
    for evidence in tables:
        every = list(Losses.of(evidence, count_evidence(evidence)))
        for losses in every:
            p_values = [p_value for *_, p_value in _tests(losses, len(every))]
            least[losses.edit] = min([least.get(losses.edit, np.inf), *p_values])
    return sorted((edit for edit, p in least.items() if ALPHA < p < np.inf), key=least.__getitem__)[
        :LEADS
    ]


def _tests(losses: Losses, edits: int) -> Iterator[tuple[Subgroup, Change | None, float]]:
    """Yield each subgroup with its excess, and its p-value times its Bonferroni factor.

    Edits and looks share the error rate equally. Within an edit, classes and single attributes
    each take two parts, and the full cross one.
    """
    by, rows = losses.counts.groups.attributes, np.ones(len(losses.rows), dtype=bool)
    names = list(dict.fromkeys([*((name,) for name in by), by])) if by else []
    views = [None, *count_views(losses.counts, names)]
    seen = (each for view in views for each in losses.subgroups(view) if each.rows.any())
    tested = [(each, losses.excess(each, rows)) for each in seen]
    families = Counter(len(each.group) for each, excess in tested if excess)
    parts = {size: 1 if size > 1 else 2 for size in families}
    for each, excess in tested:
        size, p_value = len(each.group), np.inf
        if excess and excess.value >= _LEAST_EXCESS:
            p_value = excess.p_value() * families[size] * sum(parts.values()) / parts[size]
        yield each, excess, p_value * edits * looks(edits)


def _loss(losses: Losses, rows: Bools) -> StressLoss:
    weights = losses.changes.weights[rows]
    before, after = (
        np.average(each[rows], weights=weights) for each in (losses.before, losses.after)
    )
    return StressLoss(
        photos=losses.photos(rows),
        before=float(before),
        after=float(after),
        loss=losses.changes.mean(rows).estimate(),
    )


def _by_strength(losses: Losses) -> Iterator[StrengthLoss]:
    edit = EDITS[losses.edit]
    for strength, amount in zip(STRENGTHS, edit.amounts, strict=True):
        if (rows := losses.strengths == strength).any():
            words = edit.amount_form.format(amount)
            yield StrengthLoss(**vars(_loss(losses, rows)), strength=strength, amount=words)


def _restates(found: SubgroupLoss, earlier: Sequence[SubgroupLoss]) -> bool:
    return any(e.proven and e.group and e.group.items() < found.group.items() for e in earlier)


def _sentence(losses: Losses, subgroup: Subgroup, excess: Change, rate: str) -> str:
    sides = losses.changes.matched(subgroup.rows, ~subgroup.rows, losses.strata(subgroup))
    own, rest = (float(np.average(losses.changes.values, weights=side)) for side in sides)
    who = ("photos " if subgroup.class_ is None else "") + plain_name(
        subgroup.class_, subgroup.group
    )
    mix = ", at an equal class mix" if subgroup.class_ is None else ""
    return (
        f"Under {EDITS[losses.edit].title}, the {rate} of {who} falls by {points(own)} points, "
        f"and that of the rest by {points(rest)}{mix}: {points(excess.value)} points more "
        f"({bounds(excess.estimate())})."
    )
