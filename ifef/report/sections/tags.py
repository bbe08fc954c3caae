"""The attributes that a tagger gave."""

from pathlib import PureWindowsPath

from ifef.audit.report import Report
from ifef.core.evidence.columns import MISSING
from ifef.core.evidence.conditions import Tagging
from ifef.core.formatting import counted, listing, rate
from ifef.report.markdown.parts import bullet_list
from ifef.report.sections import Section
from ifef.report.terminal.parts import Block, bullets, heading


def _sentence(tagging: Tagging) -> str:
    sizes = (
        f"{'unsure' if level.name == MISSING else level.name} ({level.n:,})"
        for level in tagging.levels
        if level.n
    )
    file = PureWindowsPath(tagging.tagger.model).name
    text = f"{tagging.tagger.name} is model-labelled, by {file}: {listing(sizes, most=6)}."
    if not tagging.labelled:
        return f"{text} The metadata has no such labels, so its error is not known."
    return (
        f"{text} The metadata's own labels are used for {counted(tagging.labelled, 'row')}. On "
        f"the {tagging.checked:,} of them that it is sure of, its error is {rate(tagging.error)}."
    )


def _terminal(report: Report) -> Block:
    if not report.taggers:
        return []
    return [heading("Tagged by a model"), bullets(map(_sentence, report.taggers))]


def _markdown(report: Report) -> str:
    if not report.taggers:
        return ""
    return f"### Tagged by a model\n\n{bullet_list(list(map(_sentence, report.taggers)))}"


SECTION = Section(
    place="results",
    template="audit/tags.html",
    helpers={"sentence": _sentence},
    terminal=_terminal,
    markdown=_markdown,
)
