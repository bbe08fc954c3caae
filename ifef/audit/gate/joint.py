"""One verdict on several tables: the heads of a model, or its labels.

Each table is judged with its ``share`` of the error rates. A pass needs every table to pass, so
that side needs no sharing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from ifef.audit.gate.decision import Cleared, Decision
from ifef.audit.gate.policy import Exemption, Policy, Rule
from ifef.core.errors import InputError, unknown_name
from ifef.core.formatting import listing
from ifef.data.names import NameIndex

_WORST_LAST = ("pass", "inconclusive", "fail")
_Part = TypeVar("_Part", Rule, Exemption)


def policy_for(
    policy: Policy, name: str, heads: Mapping[str, Sequence[str]], *, label: bool = False
) -> Policy:
    """Return the part of a policy that covers one of ``heads``, which gives each one's classes.

    What names no head covers all those that have its class. For a ``label``, the images that have
    it and those that lack it are judged apart.
    """
    names = list(heads)

    def covered(part: Rule | Exemption) -> list[str]:
        if part.head is None:
            index = {each: NameIndex(classes) for each, classes in heads.items()}
            return [
                each for each in names if index[each].find(part.class_ or "") is not None
            ] or names
        place = NameIndex(names).find(part.head)
        if place is None:
            unknown = unknown_name("head or label", part.head, names)
            raise InputError(f"In the policy {policy.name}: {unknown.cause}", unknown.remedy)
        return [names[place]]

    def own(parts: Sequence[_Part]) -> tuple[_Part, ...]:
        return tuple(replace(part, head=None) for part in parts if name in covered(part))

    rules, exemptions = own(policy.rules), own(policy.exemptions)
    return replace(policy, rules=rules, exemptions=exemptions, classes_apart=label)


def combine(decisions: Mapping[str, Decision]) -> Decision:
    """Return the worst of the heads' verdicts, in the words of the head that is surest of it."""

    def urgency(name: str) -> tuple[object, ...]:
        found = decisions[name]
        loss = found.affected.gap.low or 0.0 if found.affected else -1.0
        return _WORST_LAST.index(found.verdict), loss

    name = max(decisions, key=urgency)
    first = decisions[name]
    joint = replace(
        first,
        rules=tuple(
            replace(rule, head=head, title=f"{head}: {rule.title}", text=f"{head}: {rule.text}")
            for head, each in decisions.items()
            for rule in each.rules
        ),
        exemptions=tuple(
            replace(exemption, head=head)
            for head, each in decisions.items()
            for exemption in each.exemptions
        ),
        caveats=_caveats({n: d for n, d in decisions.items() if d.verdict == first.verdict}),
    )
    if first.verdict == "pass":
        return _passed(joint, decisions)
    others = [n for n, each in decisions.items() if n != name and each.verdict == first.verdict]
    also = f" The same verdict holds for {listing(others, most=4)}." if others else ""
    return replace(
        joint,
        head=name,
        summary=f"{name}: {first.summary}{also}",
        reason=f"{name}: {first.reason}{also}",
    )


def _passed(joint: Decision, decisions: Mapping[str, Decision]) -> Decision:
    """Claim no more than the head that is least cleared."""
    cleared = {name: each.cleared for name, each in decisions.items() if each.cleared}
    unjudged = [name for name, each in decisions.items() if not each.rules]
    reason = f"{listing((n for n in decisions if n not in unjudged), most=4)} each pass."
    least: Cleared | None = None
    if cleared:
        name = min(cleared, key=lambda each: cleared[each].share)
        gaps = [each.unseen_gap for each in cleared.values() if each.unseen_gap is not None]
        least = replace(cleared[name], unseen_gap=max(gaps, default=None))
        reason += f" {name}, with the least cleared: {decisions[name].reason}"
    if unjudged:
        reason += f" No rule covers {listing(unjudged, most=4)}."
    return replace(joint, summary=reason, reason=reason, cleared=least)


def _caveats(decisions: Mapping[str, Decision]) -> tuple[str, ...]:
    """Say once what holds for several heads."""
    heads: dict[str, list[str]] = {}
    for name, decision in decisions.items():
        for caveat in decision.caveats:
            heads.setdefault(caveat, []).append(name)
    return tuple(f"{listing(names, most=4)}: {caveat}" for caveat, names in heads.items())
