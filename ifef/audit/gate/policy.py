"""What a gate demands: rules, exemptions and the built-in policies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ifef.audit.cells.counts import Counts
from ifef.audit.cells.views import COMMON, view_names
from ifef.audit.gate.metrics import METRICS
from ifef.core.arrays import Bools
from ifef.core.errors import InputError, unknown_name
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.core.formatting import listing
from ifef.core.remarks import Remark
from ifef.data.names import NameIndex


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A limit on one metric. Exactly one of ``max`` and ``min`` is set."""

    metric: str
    max: float | None = None
    min: float | None = None
    decide: Literal["bounds", "estimate"] = "bounds"
    on_inconclusive: Literal["block", "warn", "watch"] = "block"
    """``watch`` blocks only on a weakness that is proven to exist and estimated over the limit."""
    view: tuple[str, ...] | Literal["all"] | None = None
    """The attributes to group by, or ``all`` for every view. None is the full cross."""
    class_: str | None = None
    group: dict[str, str] = field(default_factory=dict)
    """With ``class_``, the cells that the rule is about. What is unnamed matches anything."""
    min_share: float = 0.0
    """Crossed groups with a smaller share of the rows can fail the rule, and need not pass it."""
    head: str | None = None
    """In an audit of several heads or labels, the one that the rule is about."""
    edit: str | None = None
    strength: int | None = None
    """For a rule on the stress test. None is every edit, and the mean of the strengths."""

    def views(self, by: Sequence[str]) -> list[tuple[str, ...]]:
        """Return the attributes of each view that it covers, spelt as in ``by``."""
        if self.view == "all":
            return view_names(by)
        places = range(len(by)) if self.view is None else map(NameIndex(by).find, self.view)
        return [tuple(by[at] for at in sorted({at for at in places if at is not None}))]


@dataclass(frozen=True, kw_only=True)
class Exemption:
    """Cells that no rule over cells or groups judges. What it leaves unnamed matches anything."""

    class_: str | None = None
    group: dict[str, str] = field(default_factory=dict)
    reason: str
    head: str | None = None


def cells_named(counts: Counts, class_: str | None, group: Mapping[str, str]) -> Bools:
    """Return the (K, G) cells of a class, or of all, that have these levels."""
    groups = counts.groups
    in_group = np.ones(groups.shape, dtype=bool)
    for name, level in group.items():
        axis = int(_named(name, groups.attributes).argmax())
        np.moveaxis(in_group, axis, -1)[..., ~_named(level, groups.levels[axis])] = False
    every = np.ones(len(counts.classes), dtype=bool)
    return np.outer(every if class_ is None else _named(class_, counts.classes), in_group.ravel())


def _named(name: str, choices: Sequence[str]) -> Bools:
    """Mark the choice that is spelt so, or else the one that differs only in case, spacing or ≥."""
    marks = np.zeros(len(choices), dtype=bool)
    position = NameIndex(choices).find(name if name in choices else name.replace(">=", "≥"))
    if position is not None:
        marks[position] = True
    return marks


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Rules that must all hold."""

    name: str
    rules: tuple[Rule, ...]
    exemptions: tuple[Exemption, ...] = ()
    threshold: float | None = None
    """For two classes: the score from which ``positive_class`` is predicted."""
    positive_class: str | None = None
    """By default the second class."""
    classes_apart: bool = False
    """For a yes-or-no label: what pools the classes is judged for each of them alone."""

    def rules_for(self, table: Predictions) -> list[Rule]:
        """Return the rules to apply to a table. A detector's regression rules get one more."""

        def apart(rule: Rule) -> Sequence[str | None]:
            pools = rule.metric in _POOLING and rule.on_inconclusive != "watch" and not rule.class_
            return table.classes if self.classes_apart and pools else [rule.class_]

        rules = [replace(rule, class_=name) for rule in self.rules for name in apart(rule)]
        detects = table.boxes is not None and self.rules[-len(_REGRESSION) :] == _REGRESSION
        return rules + [_MORE_BOXES] * detects

    def needs(self, what: str) -> list[str]:
        """Return the rules' metrics that need ``baseline``, ``timing``, ``stress`` or the like."""
        return [rule.metric for rule in self.rules if METRICS[rule.metric].needs == what]

    def against_baseline(self) -> "Policy":
        """Add the default regression rules, unless the policy has one of its own."""
        return self if self.needs("baseline") else replace(self, rules=self.rules + _REGRESSION)

    def check(self, by: Sequence[str], *, has_baseline: bool) -> None:
        """Refuse a policy that cannot be applied to an audit by these attributes."""
        if not has_baseline and (metrics := self.needs("baseline")):
            raise InputError(
                f"The policy {self.name} limits {listing(metrics)}, which needs an earlier audit.",
                "Add --baseline AUDIT_DIR, or remove that rule.",
            )
        heads = [each.head for each in self.rules] + [each.head for each in self.exemptions]
        if head := next(filter(None, heads), None):
            raise InputError(
                f"The policy {self.name} names the head {head}, but this audit has only one.",
                "Remove the key head, or audit several heads or labels.",
            )
        names = [name for each in self.exemptions for name in each.group]
        names += [name for rule in self.rules for name in rule.group]
        names += [name for rule in self.rules if isinstance(rule.view, tuple) for name in rule.view]
        for name in names:
            if not _named(name, by).any():
                unknown = unknown_name("audited attribute", name, by)
                raise InputError(
                    f"In the policy {self.name}: {unknown.cause}",
                    f"Correct the name, or add it to --by, which has {listing(by) or 'none'}.",
                )

    def at_threshold(self, evidence: Evidence) -> Evidence:
        """Return an audit with the predictions that the policy's threshold gives, if it has one."""
        table = evidence.predictions
        if self.threshold is None:
            return evidence
        if table.probabilities is None or len(table.classes) != 2:
            lacks = (
                "no scores" if table.probabilities is None else f"{len(table.classes):,} classes"
            )
            raise InputError(
                f"The policy {self.name} sets a threshold, which needs the scores of two classes, "
                f"but the audit of {evidence.run.data or 'this table'} has {lacks}.",
                "Remove the threshold, or audit a table with a score column.",
            )
        positive = NameIndex(table.classes).find(self.positive_class or table.classes[1])
        if positive is None:
            raise unknown_name("class", self.positive_class or "", table.classes)
        scores = table.probabilities[:, positive]
        # In the scores' own precision, so that a stored 0.7 reaches a threshold of 0.7.
        y_pred = np.where(scores >= scores.dtype.type(self.threshold), positive, 1 - positive)
        y_pred = np.where(np.isfinite(scores), y_pred, NO_PREDICTION).astype(np.int32)
        note = Remark(
            f"{table.classes[positive]} is predicted from a score of {self.threshold:g}.",
            f"That is the policy's threshold, and it changes "
            f"{np.count_nonzero(y_pred != table.y_pred):,} of the audit's own predictions.",
        )
        return replace(
            evidence,
            predictions=replace(table, y_pred=y_pred),
            conditions=evidence.conditions.at_threshold(positive, self.threshold),
            notes=(*evidence.notes, note),
        )


_POOLING = (
    "condition_gap",
    "accuracy",
    "group_accuracy",
    "recall",
    "group_recall",
    "stress_loss",
    "group_accuracy_drop",
    "subgroup_accuracy_drop",
)
"""The metrics that a model meets by always saying no to a rare label."""
_CONDITION = Rule(metric="condition_gap", max=0.15, view="all")
_WITHIN_CLASS = Rule(metric="eo_gap_within_class", max=0.15, view="all")
_SUBGROUP_DROP = Rule(metric="subgroup_accuracy_drop", view="all", min_share=COMMON)
# A subgroup has a fraction of the rows, so it is watched at one margin and cleared at a wider one.
_REGRESSION = (
    Rule(metric="accuracy_drop", max=0.02),
    replace(_SUBGROUP_DROP, max=0.05, on_inconclusive="watch"),
    replace(_SUBGROUP_DROP, max=0.1),
)
_MORE_BOXES = Rule(metric="false_alarm_rise", max=0.1)
"""A build that draws boxes everywhere loses no recall."""

BUILT_IN = {
    name: Policy(name=name, rules=rules)
    for name, rules in {
        "default": (
            replace(_CONDITION, min_share=COMMON),
            replace(_WITHIN_CLASS, min_share=COMMON, on_inconclusive="watch"),
        ),
        "strict": (_CONDITION, _WITHIN_CLASS),
        "paper": tuple(Rule(metric=m, max=0.15, decide="estimate") for m in ("eo_gap", "dp_gap")),
        "regression": _REGRESSION,
    }.items()
}
DEFAULT_POLICY = BUILT_IN["default"]
