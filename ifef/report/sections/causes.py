"""The causes of each finding: which the evidence supports, rules out or cannot tell."""

from ifef.audit.causes.result import Cause, Diagnosis
from ifef.audit.report import Report
from ifef.report.markdown.parts import bullet_list, escape
from ifef.report.sections import Section
from ifef.report.terminal.parts import Block, heading, labelled, text

STATUS_WORDS = {"supported": "Supported", "undecided": "Cannot tell", "ruled out": "Ruled out"}


def in_order(report: Report) -> list[Diagnosis]:
    """Return the diagnoses, first that of the weakness that the report opens with."""
    first = report.brief.diagnosis or 0
    return [*report.causes[first : first + 1], *report.causes[:first], *report.causes[first + 1 :]]


def _names(causes: list[Cause]) -> str:
    return ", ".join(cause.title.lower() for cause in causes)


def _terminal(report: Report) -> Block:
    """Give the first finding's causes. Those that tell nothing new get only their names."""
    if not report.causes:
        return []
    first = in_order(report)[0]
    rows: list[tuple[str, str]] = []
    open_: list[Cause] = []
    for cause in first.causes:
        if cause.text == report.brief.cause or cause.status == "ruled out":
            continue
        if cause.status == "supported":
            rows.append(("Also:" if cause is not first.lead else "Likely:", cause.text))
        elif cause.weighed and cause.name in ("condition", "attribute"):
            rows.append(("Open:", cause.text))
        elif cause.weighed:
            open_.append(cause)
    rows.append(("Open:", _names(open_)))
    rows.append(("Unlikely:", _names([x for x in first.causes if x.status == "ruled out"])))
    if not (report.run.train or report.run.train_labels or report.detection):
        rows.append(("Tip:", "--train or --train-labels also weighs the training set."))
    shown = ((text(label, "dim"), words) for label, words in rows if words)
    return [heading("Causes", first.about), labelled(shown)] if any(x for _, x in rows) else []


def _markdown(report: Report) -> str:
    if not report.causes:
        return ""
    first = in_order(report)[0]
    lines = [f"{x.title}: {STATUS_WORDS[x.status].lower()}. {x.text}" for x in first.causes]
    return f"### Causes: {escape(first.about)}\n\n{bullet_list(lines)}"


SECTION = Section(
    place="causes",
    template="audit/causes.html",
    helpers={"in_order": in_order, "words": STATUS_WORDS},
    terminal=_terminal,
    markdown=_markdown,
)
