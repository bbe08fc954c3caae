"""What the edits of the stress test cost."""

from ifef.audit.cells.groups import rows_name
from ifef.audit.conditions.stress import EditLoss, Stress, StressLoss
from ifef.audit.report import Report
from ifef.core.formatting import points, with_bounds
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.markdown import parts as markdown
from ifef.report.sections import Section
from ifef.report.terminal.parts import Block, bullets, heading, line, table
from ifef.report.wording.names import terms_of

_CAUTION = "An edit is not the real condition: it shows a weakness, and cannot rule one out."
_EVEN = "No edit is proven to cost one class or group more than the rest."
_HEADERS = ("edit", "mild", "medium", "strong", "mean")
_MOST_FINDINGS, _MOST_SUBGROUPS = 3, 40


def _rows(stress: Stress) -> list[list[str]]:
    rows = []
    for each in stress.edits:
        steps = {step.strength: points(step.loss.value) for step in each.by_strength}
        cells = (steps.get(strength, "n/a") for strength in (1, 2, 3))
        rows.append([each.edit, *cells, with_bounds(each.loss, points)])
    return rows


def _terminal(report: Report) -> Block:
    if not (stress := report.stress):
        return []
    hidden = len(stress.findings) - _MOST_FINDINGS
    return [
        heading(
            "Stress test", f"points of {terms_of(report.run).accuracy} lost on the same photos"
        ),
        table(_HEADERS, _rows(stress)),
        bullets(stress.findings[:_MOST_FINDINGS] or [_EVEN]),
        line(f"The report has {hidden:,} more. " * (hidden > 0), _CAUTION),
    ]


def _markdown(report: Report) -> str:
    if not (stress := report.stress):
        return ""
    blocks = (
        "### Stress test",
        f"Points of {terms_of(report.run).accuracy} lost on the same photos. {_CAUTION}",
        markdown.table(_HEADERS, _rows(stress)),
        markdown.bullet_list(stress.findings or [_EVEN]),
    )
    return "\n\n".join(blocks)


def _plot(label: str, rows: list[Interval], note: str) -> str:
    headers = (label, "Points lost", note)
    return interval_plot(label, rows, headers=headers, form=points, reference=0.0)


def _fall(loss: StressLoss) -> str:
    return f"{loss.before:.0%} → {loss.after:.0%} on {loss.photos:,}"


def _edits_plot(stress: Stress) -> str:
    rows = [
        Interval(
            e.edit.replace("_", " "),
            e.loss,
            _fall(e),
            series=int(any(s.proven for s in e.subgroups)),
        )
        for e in stress.edits
    ]
    return _plot("Edit", rows, "Before → after")


def _strengths_plot(edit: EditLoss) -> str:
    rows = [
        Interval(_HEADERS[e.strength], e.loss, _fall(e), meaning=e.amount) for e in edit.by_strength
    ]
    return _plot("Strength", rows, "Before → after")


def _subgroups_plot(edit: EditLoss) -> str:
    """Where there are too many, keep those that most surely lose more than the rest."""
    surest = sorted(edit.subgroups, key=lambda each: -(each.excess.low or -1))[:_MOST_SUBGROUPS]
    rows = [
        Interval(
            rows_name(each.class_, each.group),
            each.loss,
            with_bounds(each.excess, points),
            series=int(each.proven),
            meaning=_fall(each),
        )
        for each in edit.subgroups
        if each in surest
    ]
    return _plot("Class or group", rows, "More than the rest")


SECTION = Section(
    place="causes",
    template="audit/stress.html",
    helpers={
        "caution": _CAUTION,
        "even": _EVEN,
        "most": _MOST_SUBGROUPS,
        "edits_plot": _edits_plot,
        "strengths_plot": _strengths_plot,
        "subgroups_plot": _subgroups_plot,
    },
    terminal=_terminal,
    markdown=_markdown,
)
