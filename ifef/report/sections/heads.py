"""Each head or label of an audit beside the others, and a label's errors by group."""

from typing import TYPE_CHECKING

from ifef.audit.cells.groups import group_name
from ifef.audit.report import Report
from ifef.core.formatting import count, fraction, percent
from ifef.report.markdown import parts as markdown
from ifef.report.sections import Section
from ifef.report.wording.audit import audit_advice, head_noun

if TYPE_CHECKING:
    from ifef.report.terminal.parts import Block

_MOST_LINES = 20
_WORST_FIRST = ("fail", "inconclusive", "pass")


def _weakest(report: Report) -> str:
    found = audit_advice(report).disparity
    if found is None:
        return "none proven"
    kind = found.class_
    if kind and head_noun(report) == "label":
        kind = "misses" if kind == report.classes[1] else "false alarms"
    return ", ".join(filter(None, (kind, group_name(found.group) if found.group else "")))


def _right(report: Report) -> str:
    overall, exactly = report.overall, report.head and report.head.exactly_right
    right = f"{overall.correct:,} of {overall.n:,} ({percent(overall.accuracy.value)})"
    return right if exactly is None else f"{right} within one, {exactly:,} exactly"


def _row(report: Report) -> list[str]:
    assert report.head is not None
    figures = [_right(report)]
    if label := report.head.label:
        errors = label.overall
        rates = (percent(errors.miss_rate.value), percent(errors.false_alarm_rate.value))
        figures = [count(errors.positives), *rates, fraction(errors.auc.value)]
    return [report.head.name, report.verdict, *figures, _weakest(report)]


def _table(report: Report) -> tuple[list[str], list[list[str]], str]:
    """Return the headers, the rows, and a line on any that are left off."""
    noun, shown = head_noun(report), report.heads
    if len(shown) > _MOST_LINES:
        shown = tuple(sorted(shown, key=lambda own: _WORST_FIRST.index(own.verdict)))[:_MOST_LINES]
    figures = ["Has it", "Missed", "False alarms", "AUC"] if noun == "label" else ["Right"]
    more = f"report.html has {len(report.heads) - len(shown):,} more. " * (shown != report.heads)
    rest = f"{more}The other figures are of the {noun} {report.head and report.head.name}."
    return [noun.capitalize(), "Verdict", *figures, "Weakest"], list(map(_row, shown)), rest


def _terminal(report: Report) -> "Block":
    from ifef.report.terminal.parts import table, text, verdict

    if not report.heads:
        return []
    headers, rows, rest = _table(report)
    cells = [[row[0], verdict(row[1]), *row[2:]] for row in rows]
    left = (0, 1, len(headers) - 1, *[2] * (head_noun(report) == "head"))
    return [table(headers, cells, left=left), text(rest, "dim")]


def _markdown(report: Report) -> str:
    if not report.heads:
        return ""
    headers, rows, rest = _table(report)
    title = f"### Each {head_noun(report)}"
    return "\n\n".join([title, markdown.table(headers, rows), markdown.escape(rest)])


SECTION = Section(
    place="results",
    template="audit/heads.html",
    helpers={"noun": head_noun},
    terminal=_terminal,
    markdown=_markdown,
)
