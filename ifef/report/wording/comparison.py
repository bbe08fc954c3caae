"""What a comparison's renderers all say or choose alike."""

from collections.abc import Iterable

from ifef.audit.cells.groups import cell_name, group_name
from ifef.audit.compare.comparison import Change, Comparison
from ifef.audit.explanations.result import HEADLINE_TITLES
from ifef.core.estimates import Estimate
from ifef.core.formatting import counted, signed, with_bounds
from ifef.report.wording.names import short_path, subject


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
    return (
        group_name(change.group)
        if change.class_ is None
        else cell_name(change.class_, change.group)
    )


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
    found = {
        change_name(c): c for level in levels if len(level) > 1 for c in level if c.significant
    }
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
    if comparison.identical:
        return "identical", "Both audits hold the same scores for every row."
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
