"""The rules of the policy, the gaps, the baseline, and the other notions of fairness."""

from markupsafe import Markup

from ifef.audit.cells.groups import group_name
from ifef.audit.gate.metrics import METRICS
from ifef.audit.notions.notion import Notion
from ifef.audit.report import Report
from ifef.core.formatting import count, number, points
from ifef.report.html.changes import paired_changes
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.html.frame import Section, explain, folded, part
from ifef.report.html.markup import tag
from ifef.report.html.rules import metric_label, rule_table
from ifef.report.html.widgets import estimate, table
from ifef.report.wording.comparison import conclusion
from ifef.report.wording.names import row_noun
from ifef.report.wording.rules import in_reading_order


def gate_section(report: Report) -> Section:
    """Return the rules, the exemptions and a plot of the gaps against their noise."""
    exemptions = [
        (each.class_ or "any", group_name(each.group) if each.group else "any", each.reason)
        for each in report.decision.exemptions
    ]
    gaps = []
    for name in in_reading_order(report.gaps):
        gap, meaning = report.gaps[name], METRICS[name].meaning
        if gap.from_labels is not None:
            meaning += f" A perfect model would show {points(gap.from_labels)}."
        if gap.unseen:
            meaning += f" Left out: {gap.unseen}."
        gaps.append(Interval(metric_label(name, meaning), gap, mark=gap.noise))
    plot = interval_plot(
        "Gaps",
        gaps,
        headers=("Gap", "Points", ""),
        form=points,
        mark_name="what an even model would show on cells of these sizes",
        covers=(0.0,),
    )
    exempt = table("Exemptions", ["Class", "Group", "Reason"], exemptions, left=(0, 1, 2))
    content = [
        explain(
            "A rule <b>fails</b> when its whole range is past the limit, and <b>passes</b> when "
            "the whole range is within it. Otherwise the data cannot tell, and it is "
            "<b>inconclusive</b>, which holds up a release unless the rule only <b>warns</b>. A "
            "rule with no range is decided on its value alone. A pass covers these rules, "
            "attributes and {}s, and no others.",
            row_noun(report.run),
        ),
        rule_table(report.decision),
        part("Cells that the policy exempts", None, exemptions and exempt),
        part(
            "Every gap, beside chance",
            explain(
                "The best and the worst of many small cells differ by luck alone, so a gap means "
                "little until it clears its upright mark. Each end of a bar is a one-sided 95% "
                "bound; the rules above are a little more cautious, as they share one chance of a "
                "false alarm."
            ),
            plot,
        ),
    ]
    return Section("gate", "Rules", "How the verdict was reached", content)


def baseline_section(report: Report) -> Section | None:
    """Return the paired changes from the baseline, if one was given."""
    if (baseline := report.baseline) is None:
        return None
    content = [tag("p", tag("b", conclusion(baseline)[1])), paired_changes(baseline)]
    return Section("baseline", "Baseline", "Change from the baseline", content)


def notion_section(report: Report) -> Section | None:
    """Return the notions that matter, with the others folded away."""
    if not report.notions:
        return None
    flagged, others = (
        {name: notion for name, notion in report.notions.items() if notion.matters == matters}
        for matters in (True, False)
    )
    content = [
        explain(
            "Each is given for the class and group where it is worst, beside the <b>noise</b> that "
            "a model which meets it would show. One is flagged when it is past its customary limit "
            "by more than chance. They can contradict each other, and none decides the verdict "
            "unless the policy names it."
        ),
        _notions("Flagged", flagged) if flagged else tag("p", "No notion is flagged."),
        folded(f"{len(others)} that are not flagged", _notions("Notion", others))
        if others
        else None,
    ]
    return Section("notions", "Notions", "Other notions of fairness", content)


def _notions(title: str, notions: dict[str, Notion]) -> Markup:
    rows = (
        (
            metric_label(name, " ".join((notion.meaning, *notion.notes)), notion.title),
            estimate(notion.estimate, number),
            "" if notion.noise is None else number(notion.noise),
            tag("small", _where(notion)),
        )
        for name, notion in notions.items()
    )
    return table(title, [title, "Value", "Noise", "Worst for"], rows, left=(0, 3), tall=False)


def _where(notion: Notion) -> str:
    if notion.reason:
        return f"Undefined: {notion.reason}"
    words = [notion.class_, None if notion.group is None else group_name(notion.group)]
    text = ", ".join(word for word in words if word)
    text += "" if notion.n is None else f" (n={count(notion.n)})"
    return text + ("" if notion.versus is None else f" against {group_name(notion.versus)}")
