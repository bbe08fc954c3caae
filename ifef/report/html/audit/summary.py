"""The first screen: the verdict, four figures, the findings and what to do next."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from ifef.audit.cells.counts import FEW_IMAGES
from ifef.audit.cells.groups import cell_name
from ifef.audit.cells.rates import Cell, ClassRates, GroupRates
from ifef.audit.findings.finding import Finding
from ifef.audit.report import Report
from ifef.core.formatting import bounds, points
from ifef.report.html.audit.panels import Panels
from ifef.report.html.markup import safe, tag
from ifef.report.html.widgets import banner, estimate, notices, opener, tiles, with_code
from ifef.report.wording.audit import (
    NO_FINDINGS,
    all_warnings,
    has_finding,
    leading_findings,
    scope,
    weaknesses,
)
from ifef.report.wording.names import levels_name, short_path
from ifef.report.wording.rules import headline, in_plain_words, metric_title

_FIRST_FINDINGS = 3
_SAYS_NOTHING = 0.75
"""A gap that may be anything from none to this is not worth a figure in large type."""
_KINDS = {
    "cell": "Weak cell",
    "class": "Hard class",
    "condition": "Condition",
    "slice": "Slice",
    "explanation": "Clue",
}


def subtitle(report: Report) -> str:
    """Say what was audited, and when."""
    created = report.run.created
    data = report.run.model and report.run.data and short_path(report.run.data, parts=2)
    return " · ".join(part for part in (data, scope(report), created and created[:10]) if part)


def first_screen(report: Report, panels: Panels) -> Markup:
    """Return the parts of the page that a reader in a hurry needs."""
    decision = report.decision
    exempt = [f"Exempt from the rules: {each.reason}" for each in decision.exemptions]
    label = f"{report.verdict} · policy {short_path(decision.policy)}"
    caveats = (in_plain_words(each, decision) for each in decision.caveats)
    limits = (tag("small", each) for each in (*caveats, *exempt[:3]))
    steps = tag("ol", (tag("li", with_code(step)) for step in report.next_steps), class_="steps")
    cards = [
        tag("div", tag("h2", "What was found"), _findings(report, panels), class_="card"),
        tag("div", tag("h2", "What to do next"), steps, class_="card")
        if report.next_steps
        else None,
    ]
    return safe(
        [
            banner(
                report.verdict,
                headline(report),
                in_plain_words(decision.summary, decision),
                *limits,
                label=label,
            ),
            tiles(_figures(report, panels)),
            tag("div", cards, class_="lead"),
            notices(all_warnings(report), warning=True),
        ]
    )


def _figures(report: Report, panels: Panels) -> Iterator[Sequence[object]]:
    overall, skipped = report.overall, len(report.samples.skipped)
    right = f"{overall.correct:,} of {overall.n:,} right" + f", {skipped:,} skipped" * bool(skipped)
    yield "Accuracy", estimate(overall.accuracy), right
    yield from _weakest(report, panels)
    for name in ("condition_gap", "eo_gap_within_class"):
        gap, title = report.gaps[name], metric_title(name)
        # A rule's lower bound shares its error rate with the other rules, and it is what decided.
        shown = next((rule.estimate for rule in report.decision.rules if rule.metric == name), gap)
        if gap.value is None:
            continue
        if shown.low == 0 and (shown.high or 1.0) >= _SAYS_NOTHING:
            yield title, "Unknown", f"Too little data: {bounds(shown)} points"
        else:
            noise = None if gap.noise is None else f"Chance alone gives about {points(gap.noise)}"
            aside = tag("small", f"points ({bounds(shown)})")
            yield title, [points(shown.value), " ", aside], noise


def _weakest(report: Report, panels: Panels) -> Iterator[Sequence[object]]:
    """Name the least accurate cell, group or class, of those that are more than bad luck."""
    candidates: list[Cell | GroupRates | ClassRates] = [
        *(
            c
            for c in report.cells
            if c.n and (not c.few_images or has_finding(report, c.class_, c.group))
        ),
        *(each for each in report.groups if each.n >= FEW_IMAGES and each.group),
        *(each for each in report.per_class if each.n >= FEW_IMAGES),
    ]
    if not candidates:
        return
    weakest = min(candidates, key=lambda each: each.accuracy.value or 0.0)
    if isinstance(weakest, Cell):
        kind, link = "cell", opener(panels.cell(weakest), cell_name(weakest.class_, weakest.group))
    elif isinstance(weakest, GroupRates):
        kind, link = "group", opener(panels.whole(weakest), levels_name(weakest.group))
    else:
        kind, link = "class", opener(panels.whole(weakest), weakest.class_)
    lowest = weakest.accuracy.value or 0.0
    passed_over = any(cell.n and (cell.accuracy.value or 0.0) < lowest for cell in report.cells)
    title = [
        f"Weakest {kind} ",
        tag("small", f"with {FEW_IMAGES} or more") if passed_over else None,
    ]
    yield title, estimate(weakest.accuracy), [link, f", {weakest.correct:,} of {weakest.n:,}"]


def _findings(report: Report, panels: Panels) -> Markup:
    weak, first = weaknesses(report), leading_findings(report, _FIRST_FINDINGS)
    rest = [finding for finding in report.findings if finding not in first]

    def listed(findings: list[Finding]) -> Markup | None:
        items = [_finding(f, panels, with_photos=f in weak[:1]) for f in findings]
        return tag("ol", items, class_="findings") if items else None

    more = tag("details", tag("summary", f"{len(rest):,} more"), listed(rest)) if rest else None
    return safe([None if weak else tag("p", NO_FINDINGS), listed(first), more])


def _finding(finding: Finding, panels: Panels, *, with_photos: bool) -> Markup:
    link: Markup | None = tag("a", "See the evidence", href="#why")
    photos = None
    if finding.kind != "explanation":
        panel = panels.finding(finding)
        photos = panels.preview(panel) if panel and with_photos else None
        link = opener(panel, "See the mistakes") if panel else None
    kind = tag("span", _KINDS.get(finding.kind, finding.kind), class_=f"kind {finding.kind}")
    return tag("li", kind, " ", tag("div", finding.text, " ", link, photos))
