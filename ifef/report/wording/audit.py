"""What an audit covered, and which of its findings and cells come first."""

from collections.abc import Iterable, Mapping

from ifef.audit.cells.rates import Cell, GroupRates, ViewCell
from ifef.audit.cells.values import Disparity, Tally
from ifef.audit.findings.finding import Finding
from ifef.audit.report import Report
from ifef.core.formatting import counted, listing, percent, rate
from ifef.report.wording.advice import NO_CAUSE, ShipAdvice
from ifef.report.wording.names import row_noun, terms_of

_MOST_GROUPS, _MOST_PAIRS = 8, 3

NO_FINDINGS = "No weakness is proven. On little data, that does not show that there is none."


def audit_advice(report: Report) -> ShipAdvice:
    """Say whether to ship the audited model."""
    brief = report.brief
    affected = brief.affected or _hard_class(report)
    return ShipAdvice(
        verdict=report.verdict,
        why=brief.reason,
        disparity=affected,
        head=report.head.name if report.head else None,
        cause=brief.cause or (NO_CAUSE if affected else None),
        cause_name=brief.cause_name,
        next_step=brief.next_step,
        command=brief.command,
    )


def _hard_class(report: Report) -> Disparity | None:
    """Give both plain rates of the class that is surest to be weak in every group alike."""
    found = next((each for each in report.findings if each.kind == "class"), None)
    if found is None:
        return None
    own = next(each for each in report.per_class if each.class_ == found.class_)
    return Disparity(
        class_=own.class_,
        event=terms_of(report.run).right,
        own=Tally(own.correct, own.n),
        other=Tally(report.overall.correct - own.correct, report.overall.n - own.n),
        against="for the other classes",
        gap=found.effect,
    )


def scope(report: Report) -> str:
    """Say how much was audited, and by what."""
    rows = counted(report.samples.audited, row_noun(report.run))
    names = listing(report.attributes) if report.attributes[2:] else " and ".join(report.attributes)
    by = f" by {names}" if names else ""
    some = f"{len(report.per_class):,} of " if report.not_audited else ""
    classes = f"{some}{counted(len(report.classes), 'class', 'classes')}"
    if report.head is None:
        return f"{rows}, {classes}{by}"
    every = f"{counted(len(report.heads), head_noun(report))}; " * (len(report.heads) > 1)
    has = "" if report.head.label else f" has {classes}"
    return f"{rows}, {every}{report.head.name}{has}{by}"


def head_noun(report: Report) -> str:
    """Return what one of a model's several outputs is called."""
    return "label" if report.head and report.head.label else "head"


def overall_sentence(report: Report) -> str:
    """Say how well the model does on all rows. For a label, accuracy would reward saying no."""
    overall, head, terms = report.overall, report.head, terms_of(report.run)
    if head and head.label:
        errors = head.label.overall
        return (
            f"It misses {head.name} in {errors.missed:,} of the {errors.positives:,} that have it "
            f"({percent(errors.miss_rate.value)}), and sees it in {errors.false_alarms:,} of the "
            f"{errors.negatives:,} that lack it ({percent(errors.false_alarm_rate.value)})."
        )
    of = f" of {head.name}" if head else ""
    near = " or one class off" if head and head.exactly_right is not None else ""
    return (
        f"{terms.title}{of} is {rate(overall.accuracy)}: "
        f"{overall.correct:,} of {overall.n:,} {terms.right}{near}."
    )


def all_warnings(report: Report) -> tuple[str, ...]:
    """Return what may mislead, with any part of the explanations that could not be measured."""
    return (*report.warnings, *report.explanations.problems)


def weaknesses(report: Report) -> list[Finding]:
    """Return the findings that are losses of accuracy, the surest first."""
    return [finding for finding in report.findings if finding.kind != "explanation"]


def causes(report: Report) -> list[Finding]:
    """Return the findings that explain."""
    return [finding for finding in report.findings if finding.kind == "explanation"]


def leading_findings(report: Report, most: int) -> list[Finding]:
    """Return the surest losses, keeping a place for a cause if there is one."""
    why = causes(report)
    return [*weaknesses(report)[: most - bool(why)], *why][:most]


def has_finding(report: Report, class_: str | None, group: Mapping[str, str]) -> bool:
    """Whether a finding names exactly this cell, class (with no group) or group (with no class)."""
    return any(
        each.kind in ("cell", "class", "condition")
        and each.class_ == class_
        and each.group == group
        for each in report.findings
    )


def at_best(cell: Cell) -> float:
    """Return the kinder of a cell's own accuracy and its shrunken one, for choosing weak cells."""
    return max(cell.accuracy.value or 0.0, cell.shrunken_accuracy or 0.0)


def weakest_cells(report: Report, most: int | None = None) -> list[Cell]:
    """Return filled cells, the least accurate first.

    The ``most`` are chosen by ``at_best``, so that cells of one unlucky image do not fill the list.
    """
    filled = (cell for cell in report.cells if cell.n)
    chosen = sorted(filled, key=at_best)[:most]
    return sorted(chosen, key=lambda cell: (cell.accuracy.value or 0.0, -cell.n))


def telling_groups(report: Report, most: int) -> list[tuple[GroupRates, ViewCell | None]]:
    """Return groups of the coarser views, each with its weakest class that has enough images.

    Every attribute gets its levels, or the surest weak and the largest where they are too many.
    Then come the groups of pairs that are most surely weak.
    """

    def at_most(each: GroupRates) -> float:
        return each.accuracy.high or 0.0

    singles = [[g for g in view.groups if g.n] for view in report.views if not view.attributes[1:]]
    room = max(2, most // max(len(singles), 1)) if sum(map(len, singles)) > most else most
    shown = []
    for groups in singles:
        weakest = min(groups, key=at_most)
        chosen = sorted(groups, key=lambda each: (each is not weakest, -each.n))[:room]
        shown += [each for each in groups if each in chosen]
    pairs = (g for view in report.views if view.attributes[1:] for g in view.groups if g.n)
    shown += sorted(pairs, key=at_most)[:_MOST_PAIRS]
    sizeable = [cell for view in report.views for cell in view.cells if not cell.few_images]
    sizeable.sort(key=lambda cell: cell.accuracy.value or 0.0)
    return [(each, next((c for c in sizeable if c.group == each.group), None)) for each in shown]


def groups_instead(report: Report, shown: Iterable[Cell]) -> list[GroupRates]:
    """Return the groups, if they are few and every cell shown is too small to tell anything."""
    groups = [each for each in report.groups if each.n]
    telling = 1 < len(groups) <= _MOST_GROUPS and all(cell.few_images for cell in shown)
    return groups if telling else []
