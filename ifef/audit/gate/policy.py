"""What a gate demands: rules, exemptions and the built-in policies."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.audit.gate.metrics import METRICS
from ifef.core.arrays import Bools
from ifef.core.errors import InputError
from ifef.core.formatting import listing
from ifef.data.names import NameIndex


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A limit on one metric. Exactly one of ``max`` and ``min`` is set."""

    metric: str
    max: float | None = None
    min: float | None = None
    decide: str = "bounds"
    """``bounds`` or ``estimate``."""
    on_inconclusive: str = "block"
    """``block`` or ``warn``."""


@dataclass(frozen=True, kw_only=True)
class Exemption:
    """Cells that no rule over cells or groups judges. What it leaves unnamed matches anything."""

    class_: str | None = None
    group: dict[str, str] = field(default_factory=dict)
    reason: str

    def cells(self, counts: CellCounts) -> Bools:
        """Return the (K, G) cells that it covers."""
        groups = counts.groups
        in_group = np.ones(groups.shape, dtype=bool)
        for name, level in self.group.items():
            axis = int(_named(name, groups.attributes).argmax())
            np.moveaxis(in_group, axis, -1)[..., ~_named(level, groups.levels[axis])] = False
        every = np.ones(len(counts.classes), dtype=bool)
        in_class = every if self.class_ is None else _named(self.class_, counts.classes)
        return np.outer(in_class, in_group.ravel())


def _named(name: str, choices: Sequence[str]) -> Bools:
    """Mark the choice that is spelt so, or else the one that differs only in case and spacing."""
    marks = np.zeros(len(choices), dtype=bool)
    position = NameIndex(choices).find(name)
    if position is not None:
        marks[position] = True
    return marks


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Rules that must all hold."""

    name: str
    rules: tuple[Rule, ...]
    exemptions: tuple[Exemption, ...] = ()

    def needs(self, what: str) -> list[str]:
        """Return the rules' metrics that need a ``baseline``, ``timing`` or ``embeddings``."""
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
        for name in (name for exemption in self.exemptions for name in exemption.group):
            if not _named(name, by).any():
                raise InputError(
                    f"The policy {self.name} exempts cells by {name!r}, but the audit's "
                    f"attributes are {listing(by)}.",
                    "Correct the name, or add it to --by.",
                )


# A group has a fraction of the rows, so it gets a wider margin and fails only on proof.
_REGRESSION = (
    Rule(metric="accuracy_drop", max=0.02),
    Rule(metric="group_accuracy_drop", max=0.05, on_inconclusive="warn"),
)
_CONDITION = Rule(metric="condition_gap", max=0.15)
_WITHIN_CLASS = Rule(metric="eo_gap_within_class", max=0.15)

BUILT_IN = {
    name: Policy(name=name, rules=rules)
    for name, rules in {
        "default": (_CONDITION, replace(_WITHIN_CLASS, on_inconclusive="warn")),
        "strict": (_CONDITION, _WITHIN_CLASS),
        "paper": tuple(Rule(metric=m, max=0.15, decide="estimate") for m in ("eo_gap", "dp_gap")),
        "regression": _REGRESSION,
    }.items()
}
DEFAULT_POLICY = BUILT_IN["default"]
