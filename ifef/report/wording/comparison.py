"""What a comparison's renderers all say or choose alike."""

from collections import Counter
from collections.abc import Iterable
from itertools import combinations

from ifef.audit.cells.values import Disparity, Tally
from ifef.audit.compare.comparison import Change, Comparison, Flip
from ifef.audit.compare.drops import IN_THE_BASELINE
from ifef.audit.compare.paired import subgroup_name
from ifef.audit.explanations.result import HEADLINE_TITLES
from ifef.core.estimates import Estimate
from ifef.core.formatting import counted, signed, with_bounds
from ifef.report.wording.advice import ShipAdvice
from ifef.report.wording.names import row_noun, short_path, subject, terms_of

_FEWEST_ALIKE = 5
"""Broken rows that must share a mix-up, and be half of them, for it to be named."""


def comparison_advice(comparison: Comparison) -> ShipAdvice:
    """Say whether the later model may replace the earlier one."""
    verdict, before = comparison.verdict or "inconclusive", side_names(comparison)[0]
    lost = any(each.broken > each.fixed for each in (*proven(comparison), *_overall(comparison)))
    broken = f"Keep {before}, and look at the broken {row_noun(comparison.after)}s."
    step = broken if lost or verdict == "fail" else "Compare both models on more of the same data."
    reason = comparison.reason or conclusion(comparison)[1]
    if verdict == "pass":
        reason = f"No class or group is worse than in {before} by more than the limits allow."
        step = "Run ifef gate on the new audit, as this does not judge gaps that both models have."
    elif comparison.unseen and verdict != "fail":
        step = "Audit both models on the same data."
    disparity = comparison.affected or most_affected(comparison)
    return ShipAdvice(
        verdict=verdict,
        why=reason,
        disparity=disparity,
        head=comparison.head,
        gained=is_gain(disparity),
        cause=cause_of_loss(comparison, disparity, _what_differs(comparison)),
        next_step=step,
        file=comparison.after.model if verdict == "pass" else None,
    )


def is_gain(change: Disparity | None) -> bool:
    """Whether the later model is right more often on these rows."""
    return change is not None and change.of_accuracy and change.own.rate > change.other.rate


def flips_of(comparison: Comparison, affected: Disparity | None) -> list[Flip]:
    """Return the flips behind a subgroup's change or, with none, all of them."""
    return [
        flip
        for flip in comparison.flips
        if affected is None
        or (
            flip.fixed == is_gain(affected)
            and affected.class_ in (None, flip.class_)
            and affected.group.items() <= flip.group.items()
        )
    ]


def cause_of_loss(comparison: Comparison, lost: Disparity | None, differs: str) -> str | None:
    """Say what ``differs`` between the two sides, and any mix-up that most broken rows share."""
    if lost is None or is_gain(lost) or not lost.own.n:
        return None
    broken = Counter((flip.class_, flip.after) for flip in flips_of(comparison, lost))
    for (class_, said), times in broken.most_common(1):
        if said is not None and times >= max(_FEWEST_ALIKE, broken.total() / 2):
            listed = sum(not flip.fixed for flip in comparison.flips)
            kind = "broken" if listed == comparison.overall.broken else "sampled broken"
            rows = counted(broken.total(), f"{kind} {row_noun(comparison.after)}")
            return f"{differs} Of {rows} there, {times:,} are {class_} now taken for {said}."
    return differs


def _what_differs(comparison: Comparison) -> str:
    old, new = comparison.before, comparison.after
    if not (old.model_sha256 and new.model_sha256):
        return "Tables of predictions do not show it."
    same = old.model_sha256 == new.model_sha256
    if old.preprocess != new.preprocess:
        model = "The model is the same file, but" if same else "Besides the model,"
        return f"{model} the preprocessing differs between the two audits."
    if same and old.provider != new.provider:
        return f"The model is the same file, but it ran on {old.provider} and then {new.provider}."
    if same:
        return "The model and its preprocessing are the same, so look at how each audit was run."
    return "The new model itself, as the preprocessing is the same."


def _overall(comparison: Comparison) -> list[Change]:
    return [comparison.overall] * comparison.overall.significant


def most_affected(comparison: Comparison) -> Disparity | None:
    """Give both rates of the surest proven loss or, where there is none, of the surest gain."""

    def sureness(each: Change) -> tuple[bool, float]:
        low, high = each.change.low or 0.0, each.change.high or 0.0
        return each.broken > each.fixed, min(abs(low), abs(high))

    changes = (*_overall(comparison), *comparison.views, *proven(comparison))
    change = max(changes, key=sureness, default=None)
    return disparity_of(change, terms_of(comparison.after).right) if change else None


def disparity_of(change: Change, event: str = "right") -> Disparity:
    """Give a change as its two rates, the later one first."""
    before, after = (
        Tally(round((side.value or 0.0) * change.n), change.n)
        for side in (change.before, change.after)
    )
    ends = sorted(abs(end or 0.0) for end in (change.change.low, change.change.high))
    gap = Estimate(abs(change.change.value or 0.0), *ends)
    return Disparity(
        class_=change.class_,
        group=change.group,
        event=event,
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
    opening = f"{terms_of(comparison.after).title} {'rose' if rose else 'fell'}"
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
