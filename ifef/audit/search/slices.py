"""What the search reports, and how it is put into sentences."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ifef.audit.cells.values import Disparity
from ifef.audit.findings.finding import Finding
from ifef.audit.search.naming import Look
from ifef.audit.search.rules import Term
from ifef.core.estimates import Estimate


@dataclass(frozen=True, kw_only=True)
class Slice:
    """Rows that the model gets wrong more often. Every figure is from rows the search never saw."""

    rule: str
    """The rule in words, such as ``sharpness < 42 and class = chair``."""
    class_: str | None = None
    """The true class, where the rule names one."""
    terms: tuple[Term, ...] = ()
    """The rule's other conditions. A linear rule or a cluster has none."""
    method: str
    """``slice_finder``, ``tree``, ``linear`` or ``cluster``."""
    n: int
    share: float
    accuracy: Estimate
    rest_accuracy: Estimate
    effect: Estimate
    """The accuracy lost against like rows: of the same classes and the same audited groups."""
    versus: Disparity
    """The two rates whose difference that is, and their counts."""
    p_value: float
    """After Holm's correction for every rule that was tested."""
    alike: tuple[str, ...] = ()
    """Rules on other columns that pick many of the same rows, and may be the cause instead."""
    examples: tuple[int, ...] = ()
    """Row numbers of wrong predictions in the slice, the most confident first."""
    look: Look | None = None
    """What its photos look like, in an audit with a tagger from words."""


@dataclass(frozen=True, kw_only=True)
class Trait:
    """The commonest level of a column within a cluster."""

    column: str
    level: str
    share: float
    entropy_bits: float


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """Rows whose embeddings lie together. Its figures are descriptive: no test stands behind."""

    number: int
    n: int
    accuracy: Estimate
    traits: tuple[Trait, ...]
    """The most uniform columns first."""
    most_similar: int | None
    """The number of the cluster whose columns are distributed most alike."""
    look: Look | None = None


@dataclass(frozen=True, kw_only=True)
class Search:
    """What the search looked at."""

    columns: tuple[str, ...] = ()
    """The columns that were searched, besides the class."""
    rows_searched: int = 0
    rows_confirming: int = 0
    rules_tested: int = 0
    clusters: tuple[Cluster, ...] = ()
    """Least accurate first. There are none without embeddings."""
    notes: tuple[str, ...] = ()
    """Sentences on what was not searched, and why."""


class Found(NamedTuple):
    """The result of a search."""

    search: Search
    slices: tuple[Slice, ...] = ()


def slice_findings(slices: Iterable[Slice], *, known: Iterable[Finding] = ()) -> list[Finding]:
    """Return a finding for each slice, but for those that a ``known`` finding already names."""
    named = [(finding.class_, finding.group) for finding in known]
    findings = [_finding(each, place) for place, each in enumerate(slices)]
    return [each for each in findings if not each.group or (each.class_, each.group) not in named]


def _finding(found: Slice, place: int) -> Finding:
    alike = f" Many of the same rows have {', or '.join(found.alike)}." if found.alike else ""
    look = f" {found.look.sentence()}" if found.look else ""
    return Finding(
        kind="slice",
        text=f"Where {found.rule}, {found.versus.loss()}, on {found.n:,} rows that the search had "
        f"not seen.{look}{alike}",
        class_=found.class_,
        group=found.versus.group,
        n=found.n,
        effect=found.effect,
        p_value=found.p_value,
        affected=found.versus,
        slice=place,
    )
