"""What an audit is judged by, settled before any expensive work."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ifef.audit.gate.joint import policy_for
from ifef.audit.gate.policy import DEFAULT_POLICY, Policy
from ifef.audit.gate.policy_file import load_policy
from ifef.audit.heads.sharing import check_paired
from ifef.audit.joint_report import build_joint_report
from ifef.audit.notions.measure import NOTIONS, select_notions
from ifef.audit.report import Report
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence, Tables, as_tables
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import listing, stored_text, suggestion
from ifef.data.names import NameIndex
from ifef.workflows.arguments import as_names
from ifef.workflows.audit_folder import load_tables

if TYPE_CHECKING:
    from ifef.data.datasets import Dataset


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """The policy, the baseline and the notions of one audit."""

    policy: Policy
    baseline: Tables | None
    notions: tuple[str, ...]

    @classmethod
    def load(
        cls,
        policy: str | Path | None,
        baseline: str | Path | None,
        notions: str | Sequence[str] | None = None,
    ) -> "Criteria":
        """Read and check the files and names that the user gave."""
        names = None if notions is None else as_names(notions)
        return cls(
            policy=DEFAULT_POLICY if policy is None else load_policy(policy),
            baseline=None if baseline is None else load_tables(baseline),
            notions=() if names == ("none",) else tuple(select_notions(names)),
        )

    @property
    def needs_embeddings(self) -> bool:
        """Whether a rule or a chosen notion is computed from the model's features."""
        chosen = any(NOTIONS[name].needs == "embeddings" for name in self.notions)
        return chosen or bool(self.policy.needs("embeddings"))

    def check(self, by: Sequence[str]) -> None:
        """Refuse a policy that cannot apply to an audit by these attributes."""
        rules = tuple(replace(rule, head=None) for rule in self.policy.rules)
        exemptions = tuple(replace(each, head=None) for each in self.policy.exemptions)
        headless = replace(self.policy, rules=rules, exemptions=exemptions)
        headless.check(by, has_baseline=self.baseline is not None)

    def check_heads(self, names: Sequence[str], by: Sequence[str]) -> None:
        """Refuse a policy or a baseline that is for other tables than these."""
        if self.baseline is not None:
            check_paired(self.baseline, names)
        own = (
            policy_for(self.policy, names[0], dict.fromkeys(names, ())) if names[0] else self.policy
        )
        own.check(by, has_baseline=self.baseline is not None)

    def check_images(self, files: Iterable[str], *, source: object) -> None:
        """Refuse, before the images are scored, a baseline that has none of these files."""
        earlier = next((each.predictions.files for each in (self.baseline or {}).values()), None)
        if earlier is not None and set(map(stored_text, earlier)).isdisjoint(
            map(stored_text, files)
        ):
            raise InputError(
                f"The baseline shares no image with {source}: its files have other names, such as "
                f"{earlier[0]}.",
                "Give --baseline an audit of the same data.",
            )

    def report(self, evidence: Evidence | Tables) -> Report:
        """Return the audit's result."""
        tables = as_tables(evidence)
        if self.baseline is not None:
            check_paired(self.baseline, tables)
        return build_joint_report(
            tables, policy=self.policy, baseline=self.baseline, notions=self.notions
        )


def cluster_column(
    name: str | None, rows: "Dataset | Predictions", *, by: Sequence[str], source: str
) -> str | None:
    """Return the column that ``--cluster`` means, spelt as the audit will spell it."""
    if name is None:
        return None
    columns = [*rows.attributes, *rows.scores]
    place = NameIndex(columns).find(name)
    if place is None:
        raise InputError(
            f"{source} has no column {name!r} for --cluster.{suggestion(name, columns)}",
            (f"Choose from: {listing(columns)}." if columns else "Add that column."),
        )
    if NameIndex(by).find(name) is not None:
        raise InputError(
            f"{name!r} is in both --by and --cluster, which would make each group one observation.",
            "Name it in one of them.",
        )
    return columns[place]
