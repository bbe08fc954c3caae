"""What an audit's tables share: one policy, one baseline, and the remarks that hold for all."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ifef.audit.gate.joint import policy_for
from ifef.audit.gate.policy import Exemption, Policy, Rule
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence, Tables
from ifef.core.formatting import listing
from ifef.core.remarks import Remark
from ifef.data.names import NameIndex


def policies(tables: Tables, policy: Policy) -> dict[str, Policy]:
    """Return the part of a policy that covers each table."""
    if "" in tables:
        return {"": policy}
    classes = {name: table.predictions.classes for name, table in tables.items()}
    scored = [name for name, table in tables.items() if _takes_threshold(table, policy)]
    parts = {}
    for name, table in tables.items():
        assert table.head is not None
        column = NameIndex([table.head.column])
        own = replace(
            policy,
            rules=tuple(rule for rule in policy.rules if not _groups_by(rule, column)),
            exemptions=tuple(each for each in policy.exemptions if not _groups_by(each, column)),
        )
        if scored and name not in scored:
            own = replace(own, threshold=None, positive_class=None)
        parts[name] = policy_for(own, name, classes, label=table.head.is_label)
    if not any(part.rules for part in parts.values()):
        raise InputError(
            f"No rule of the policy {policy.name} covers {listing(tables, most=4)}.",
            "A head's own labels are its classes: name them with class, and not with group.",
        )
    return parts


def _takes_threshold(table: Evidence, policy: Policy) -> bool:
    classes = table.predictions.classes
    positive = NameIndex(classes).find(policy.positive_class or classes[-1])
    return len(classes) == 2 and positive is not None


def _groups_by(part: Rule | Exemption, column: NameIndex) -> bool:
    """Whether a part for every head groups by one head's own labels, and so is for the others."""
    view = part.view if isinstance(part, Rule) and isinstance(part.view, tuple) else ()
    return part.head is None and any(column.find(x) is not None for x in (*part.group, *view))


def check_paired(earlier: Tables, later: Tables | Collection[str]) -> None:
    """Refuse an earlier audit that has other tables than the later one, or counts one otherwise."""

    def kind(names: Collection[str]) -> str:
        return "a model with one output" if "" in names else listing(names, most=6)

    if set(later) != set(earlier):
        raise InputError(
            f"The earlier audit is of {kind(earlier)}, and this one of {kind(later)}.",
            "Audit both models with the same heads or labels.",
        )
    for name, table in later.items() if isinstance(later, dict) else ():
        old, new = earlier[name].head, table.head
        if old and new and (old.within_one, old.is_label) != (new.within_one, new.is_label):
            raise InputError(
                f"The two audits count a right answer for {name} in different ways.",
                "Give both the same --within-one and --multi-label.",
            )


def named_remarks(remarks: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """Say each remark once, after the names of its tables unless it holds for them all."""
    tables: dict[str, list[str]] = {}
    for name, own in remarks.items():
        for remark in dict.fromkeys(own):
            tables.setdefault(remark, []).append(name)
    return tuple(
        remark if len(names) == len(remarks) else named(remark, listing(names, most=4))
        for remark, names in tables.items()
    )


def named(remark: str, name: str) -> Remark:
    """Return a remark after the name of what it is about."""
    lead, detail = (remark.lead, remark.detail) if isinstance(remark, Remark) else (remark, "")
    return Remark(f"{name}: {lead}", detail)
