"""What a comparison's renderers all say or choose alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

from ifef.audit.cells.values import Disparity, Tally
from ifef.audit.compare.comparison import Change, Comparison
from ifef.audit.compare.drops import IN_THE_BASELINE
from ifef.audit.compare.paired import subgroup_name
from ifef.audit.explanations.result import HEADLINE_TITLES
from ifef.core.estimates import Estimate
from ifef.core.formatting import counted, signed, with_bounds
from ifef.report.wording.names import row_noun, short_path, subject

ACTIONS = {"pass": "Ship", "inconclusive": "Hold", "fail": "Do not ship"}


@dataclass(frozen=True, kw_only=True)
class ShipAdvice:
    """What a page and the terminal open or end with."""

    verdict: str
    why: str
    disparity: Disparity | None
    """The drop behind the verdict or else the surest change, a loss before a gain."""
    build: str | None = None
    """The variant that this is about."""
    next_step: str
    file: str | None = None
    """The file to ship."""

    @property
    def action(self) -> str:
        return ACTIONS[self.verdict]

    @property
    def reason(self) -> str:
        return self.why

    @property
    def affected(self) -> str | None:
        return self.disparity.sentence() if self.disparity else None


def comparison_advice(comparison: Comparison) -> ShipAdvice:
    """Say whether the later model may replace the earlier one."""
    verdict, before = comparison.verdict or "inconclusive", side_names(comparison)[0]
    lost = any(each.broken > each.fixed for each in (*proven(comparison), *_overall(comparison)))
    broken = f"Keep {before}, and look at the broken {row_noun(comparison.after)}s."
    step = broken if lost or verdict == "fail" else "Compare both models on more of the same data."
    reason = comparison.reason or conclusion(comparison)[1]
    if verdict == "pass":
        reason = f"No class or group is worse than in {before} by more than the limits allow."
        step = "This shows no regression, not that the model is even: ifef gate judges that."
    elif comparison.unseen and verdict != "fail":
        step = "Audit both models on the same data."
    return ShipAdvice(
        verdict=verdict,
        why=reason,
        disparity=comparison.affected or most_affected(comparison),
        next_step=step,
        file=comparison.after.model if verdict == "pass" else None,
    )


def _overall(comparison: Comparison) -> list[Change]:
    return [comparison.overall] * comparison.overall.significant


def most_affected(comparison: Comparison) -> Disparity | None:
    """Give both rates of the surest proven loss or, where there is none, of the surest gain."""

    def sureness(each: Change) -> tuple[bool, float]:
        low, high = each.change.low or 0.0, each.change.high or 0.0
        return each.broken > each.fixed, min(abs(low), abs(high))

    changes = (*_overall(comparison), *comparison.views, *proven(comparison))
    change = max(changes, key=sureness, default=None)
    if change is None:
        return None
    before, after = (
        Tally(round((side.value or 0.0) * change.n), change.n)
        for side in (change.before, change.after)
    )
    ends = sorted(abs(end or 0.0) for end in (change.change.low, change.change.high))
    gap = Estimate(abs(change.change.value or 0.0), *ends)
    return Disparity(
        class_=change.class_,
        group=change.group,
        own=after,
        other=before,
        against=IN_THE_BASELINE,
        gap=gap,
    )


def side_names(comparison: Comparison) -> tuple[str, str]:
    """Name the two sides, by as much of their paths as it takes to tell them apart."""
    runs = (comparison.before, comparison.after)
    for parts in (1, 2):
        first, second = (short_path(r.model or r.data or "predictions", parts=parts) for r in runs)
        if first != second:
            return first, second
    return f"{subject(runs[0])} (before)", f"{subject(runs[1])} (after)"


def change_name(change: Change) -> str:
    """Name the rows of a change: a cell, a class, a group, or all of them."""
    return subgroup_name(change.class_, change.group)


def by_evidence(changes: Iterable[Change]) -> list[Change]:
    """Order the changes that have rows: the proven ones first, then by how many rows flipped."""
    return sorted(
        (change for change in changes if change.n),
        key=lambda change: (not change.significant, -abs(change.fixed - change.broken)),
    )


def proven(comparison: Comparison) -> list[Change]:
    """Return the changes of groups, classes and cells that hold up, the largest loss first."""
    levels = (comparison.groups, comparison.per_class, comparison.cells)
    # With one group or one class, two levels name the same rows.
    changes = [c for level in levels if len(level) > 1 for c in level if c.significant]
    # A coarser view adds nothing where a group or a cell inside it is listed.
    listed = {
        (c.class_, c.fixed > c.broken, terms)
        for c in changes
        for size in (1, 2)
        for terms in combinations(c.group.items(), size)
    }
    changes += [
        c
        for c in comparison.views
        if (c.class_, c.fixed > c.broken, (*c.group.items(),)) not in listed
    ]
    found = {change_name(change): change for change in changes}
    return sorted(found.values(), key=lambda c: (c.fixed > c.broken, -abs(c.change.value or 0.0)))


def explanation_pairs(comparison: Comparison) -> list[tuple[str, Estimate, Estimate]]:
    """Return the title and both values of each explanation figure that both audits have."""
    sides = (comparison.explanations_before, comparison.explanations_after)
    pairs = (
        (title, [getattr(side, name) for side in sides]) for name, title in HEADLINE_TITLES.items()
    )
    return [(title, old, new) for title, (old, new) in pairs if None not in (old.value, new.value)]


def conclusion(comparison: Comparison) -> tuple[str, str]:
    """Return the outcome (identical, better, worse, mixed or inconclusive) and a sentence."""
    if comparison.identical and comparison.unseen:
        return "inconclusive", f"The scores are the same, but that leaves out {comparison.unseen}."
    if comparison.identical:
        return "identical", "Both audits hold the same scores for every row that they share."
    overall, parts = comparison.overall, proven(comparison)
    rose = overall.fixed > overall.broken
    opening = "Accuracy rose" if rose else "Accuracy fell"
    opening = opening if overall.significant else "No overall change is proven"
    sentence = f"{opening}: {with_bounds(overall.change, signed, unit=' points')}."
    losses = sum(part.broken > part.fixed for part in parts)
    gains = len(parts) - losses
    for number, verb in ((losses, "worse"), (gains, "better")):
        if number:
            sentence += f" {counted(number, 'subgroup')} got {verb}."
    worse = bool(losses) or (overall.significant and not rose)
    better = bool(gains) or (overall.significant and rose)
    words = {(True, True): "mixed", (True, False): "worse", (False, True): "better"}
    return words.get((worse, better), "inconclusive"), sentence
