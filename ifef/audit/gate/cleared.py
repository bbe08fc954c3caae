"""How far a pass reaches, and what it leaves out."""

import math
from collections.abc import Sequence

import numpy as np

from ifef.audit.cells.counts import FEW_IMAGES, CellCounts
from ifef.audit.cells.groups import plain_name, rows_name
from ifef.audit.cells.views import count_views
from ifef.audit.gate.decision import Cleared, RuleResult, Uncleared
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.trial import Trial
from ifef.core.evidence.columns import MISSING
from ifef.core.formatting import counted, listing, number, percent, points

_FLOORS = (
    *(of + name for of in ("", "group_", "worst_cell_") for name in ("accuracy", "recall")),
    "worst_group_accuracy",
)
_MANY_BLANKS = 0.1


def reach_of(counts: CellCounts, trials: Sequence[Trial]) -> Cleared | None:
    """Say which rows lie in groups for which a limit on the condition gap is proven."""
    bounded = [trial for trial in trials if trial.rule.decide == "bounds"]
    proofs = [t for t in bounded if t.rule.metric == "condition_gap" and t.verdict == "pass"]
    if not proofs:
        return None
    cleared = np.zeros_like(counts.judged)
    for proof in reversed(proofs):
        finest = proof.facts.scope.views[-1]
        common = finest.to_clear(proof.rule.min_share)
        cleared |= common[finest.group_of] & proof.facts.counts.judged
    sizes = finest.among.max(axis=0)
    rare = ~common & finest.judged.any(axis=0)
    # A blank value forms a group with every level of the other attributes, nearly all empty.
    rare &= (sizes > 0) | [MISSING not in group.values() for group in finest.group_names]
    largest = sorted(np.flatnonzero(rare).tolist(), key=lambda group: -sizes[group])
    # A rule about some cells says nothing of what the others could hide.
    within = [
        1.0 if trial.reading.unseen else trial.reading.estimate.high
        for trial in bounded
        if trial.rule.metric == "eo_gap_within_class" and trial.facts.scope.cells.all()
    ]
    return Cleared(
        share=float(counts.n[cleared].sum() / counts.n.sum()),
        not_cleared=tuple(Uncleared(group=finest.group_names[g], n=int(sizes[g])) for g in largest),
        unseen_gap=within[0] if within else None,
    )


def why_it_passes(results: Sequence[RuleResult], cleared: Cleared | None) -> str:
    """Give the reason for a pass."""
    if cleared is None:
        met = sum(result.verdict == "pass" for result in results)
        return f"{met} of {len(results)} rules are met." if results else "No rule covers it."
    # Rounded down, so that only all of the rows read as all.
    reach = percent(math.floor(cleared.share * 1000) / 1000)
    every = any(each.view == "all" and each.metric == "condition_gap" for each in results)
    if every and cleared.not_cleared and cleared.share < 0.9:
        return (
            "Each attribute alone, and each common pair, is proven to be within the limit. With "
            f"all crossed, the groups that are large enough to prove hold {reach} of the rows."
        )
    return f"The groups that hold {reach} of the rows are proven to be within the limit."


def limits_of_a_pass(
    facts: MetricInputs, results: Sequence[RuleResult], cleared: Cleared | None
) -> list[str]:
    """Return the sentences that a pass must be shown with."""
    evidence, counts = facts.evidence, facts.counts
    undecided = [result for result in results if result.verdict == "inconclusive"]
    caveats = _not_cleared(cleared) if cleared else []
    if len(undecided) == len(results):
        caveats.append("No rule was proven. This passes only because no rule blocks.")
    said = ("eo_gap_within_class", "watch") if cleared and cleared.unseen_gap else None
    caveats += dict.fromkeys(
        f"Not settled: {each.text}"
        for each in undecided
        if (each.metric, each.on_inconclusive) != said
    )
    caveats += [*_not_judged(facts, results), *_lacking(counts)]
    caveats += [
        f"{each.tagger.name} is model-labelled, and a tagger's mistakes make gaps look smaller."
        for each in evidence.conditions.taggings
        if each.tagger.name in evidence.by and each.labelled < len(evidence.predictions)
    ]
    metrics, name = (
        {result.metric for result in results},
        "recall" if counts.detects else "accuracy",
    )
    if metrics.isdisjoint(_FLOORS):
        accuracy = percent(counts.hits.sum() / counts.n.sum())
        caveats.append(f"The policy sets no {name} floor. {name.capitalize()} is {accuracy}.")
    if evidence.detections and metrics.isdisjoint(("false_alarms", "group_false_alarms")):
        alarms = number(float(evidence.detections.false_alarm_counts().mean()))
        caveats.append(f"The policy sets no limit on false alarms. There are {alarms} a photo.")
    few = np.flatnonzero(counts.judged & counts.few_images).tolist()
    if few and not said:
        caveats.append(
            f"Too small to judge alone: {counted(len(few), 'cell')} with under {FEW_IMAGES} "
            f"images ({listing(map(counts.name_cell, few), most=4)})."
        )
    return caveats


def _not_cleared(cleared: Cleared) -> list[str]:
    sentences = []
    if rare := cleared.not_cleared:
        names = [f"{rows_name(None, each.group)} ({counted(each.n, 'row')})" for each in rare[:2]]
        sentences.append(f"Too rare to clear, and only watched: {_first_two(names, len(rare))}.")
    if cleared.unseen_gap is not None:
        sentences.append(
            f"Inside one class, a gap of up to {points(cleared.unseen_gap)} points could have "
            "gone unseen."
        )
    return sentences


def _not_judged(facts: MetricInputs, results: Sequence[RuleResult]) -> list[str]:
    """Name a slice over the limit that no rule looks at, and the drops that are only watched."""
    limits = [each.max or 0 for each in results if each.metric == "condition_gap"]
    sentences = [
        f"Not judged, as it lies outside --by: where {each.rule}, {each.versus.loss()}."
        for each in facts.slices
        if limits and (each.effect.value or 0) > limits[0]
        if not each.terms or not {term.column for term in each.terms} <= set(facts.evidence.by)
    ][:1]
    if drops := [each for each in results if each.metric == "subgroup_accuracy_drop"]:
        share = drops[0].min_share
        rare = f", or in a class or crossed group with under {share:.0%} of the rows," * (share > 0)
        sentences.append(f"A drop in one class of one group{rare} is watched, and not ruled out.")
    return sentences


def _first_two(names: Sequence[str], count: int) -> str:
    return "; ".join(names[:2]) + f"; and {count - 2:,} more" * (count > 2)


def _lacking(counts: CellCounts) -> list[str]:
    """Name attributes that do not vary or are often blank, and classes that miss a level."""
    sentences, absent = [], []
    for view in count_views(counts, [(name,) for name in counts.groups.attributes]):
        (name,), (levels,) = view.groups.attributes, view.groups.levels
        sizes, known = view.n.sum(axis=0), np.array(levels) != MISSING
        if np.count_nonzero(sizes) < 2:
            sentences.append(f"All rows have one value of {name}, so nothing is known of others.")
        elif (blank := sizes[~known].sum() / sizes.sum()) >= _MANY_BLANKS:
            sentences.append(
                f"{percent(blank)} of the rows have no {name}. They count as one group, which "
                "could hide a weak one."
            )
        empty = np.argwhere(view.judged & (view.n == 0) & known & (sizes > 0)).tolist()
        absent += [plain_name(view.classes[k], view.group_names[g]) for k, g in empty]
    if absent:
        sentences.append(f"There are no rows of {_first_two(absent, len(absent))}.")
    return sentences
