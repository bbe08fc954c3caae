"""An audit as Markdown, short enough for a pull request's comment or a job's summary."""

from ifef.audit.cells.groups import cell_name, group_name
from ifef.audit.report import Report
from ifef.core.formatting import change, count, counted, listing, percent, rate
from ifef.report.markdown.parts import SIGNS, bullet_list, code_block, escape, opening, table
from ifef.report.sections import sections
from ifef.report.wording.audit import (
    NO_FINDINGS,
    all_warnings,
    audit_advice,
    overall_sentence,
    scope,
    telling_groups,
    weakest_cells,
)
from ifef.report.wording.comparison import change_name, conclusion, proven
from ifef.report.wording.names import row_noun, short_path, subject, terms_of
from ifef.report.wording.rules import rule_bounds, rule_limit, rule_name, rule_outcome, rule_value

_MOST_FINDINGS, _MOST_ROWS, _MOST_RULES = 6, 10, 20


def render_summary(report: Report) -> str:
    """Return the content of ``summary.md``."""
    decision = report.decision
    findings = [finding.text for finding in report.findings]
    exempt = [f"Exempt: {each.reason}" for each in decision.exemptions]
    parts = [
        f"## {SIGNS[report.verdict]} ifef: {report.verdict}",
        opening(audit_advice(report)),
        escape(_overview(report)),
        bullet_list([*decision.caveats, *exempt]),
        _rules(report),
        "### Findings",
        bullet_list(findings, marker="1.", most=_MOST_FINDINGS) or NO_FINDINGS,
        *_titled("By attribute", _views(report)),
        *(each.markdown(report) for each in sections("results", "causes", "details")),
        *_titled("Change from the baseline", _baseline(report)),
        *_titled("What to do", _steps(report)),
        *_titled("Warnings", bullet_list(all_warnings(report))),
        f"<details><summary>Weakest cells</summary>\n\n{_cells(report)}\n\n</details>",
        f"<sub>ifef {escape(report.run.ifef_version)}. Brackets hold 95% intervals; the rules' "
        "bounds are one-sided. report.html has the rest.</sub>",
    ]
    return "\n\n".join(block for block in parts if block) + "\n"


def _views(report: Report) -> str:
    binary = report.overall.positive_class is not None
    rows = [
        (group_name(each.group), f"{each.correct:,} of {each.n:,}", rate(each.accuracy))
        + (
            (rate(each.binary.false_positive_rate), rate(each.binary.false_negative_rate))
            if each.binary
            else (f"{weakest.class_}: {rate(weakest.accuracy)}" if weakest else "",)
        )
        for each, weakest in telling_groups(report, 2 * _MOST_ROWS)
    ]
    last = ["False positives", "False negatives"] if binary else ["Weakest class"]
    return table(["Group", *_headers(report), *last], rows) if rows else ""


def _steps(report: Report) -> str:
    """Return the steps with their commands, but for the first one's, which the opening has."""
    if report.next_steps == (report.brief.next_step,):
        return ""
    commands = (None, *report.commands[1:])
    return "\n\n".join(
        bullet_list([step]) + (f"\n\n{code_block(command)}" if command else "")
        for step, command in zip(report.next_steps, commands, strict=True)
    )


def _headers(report: Report) -> list[str]:
    terms = terms_of(report.run)
    return [terms.right.capitalize(), terms.title]


def _overview(report: Report) -> str:
    text = f"{subject(report.run)}: {scope(report)}. "
    text += overall_sentence(report)
    if report.samples.skipped:
        text += f" Skipped: {counted(len(report.samples.skipped), row_noun(report.run))}."
    if report.not_audited:
        text += f" Not audited, for lack of data: {listing(report.not_audited, most=3)}."
    return text


def _titled(title: str, block: str) -> list[str]:
    return [f"### {title}", block] if block else []


def _rules(report: Report) -> str:
    rules = list(report.decision.rules)
    if hidden := len(rules[_MOST_RULES:]):
        rules.sort(key=lambda rule: (not rule.blocks, rule.verdict != "fail"))
    more = f"\n\nreport.html has {counted(hidden, 'more rule')}." * bool(hidden)
    rows = (
        (
            rule_name(rule),
            rule_value(rule),
            rule_bounds(rule),
            rule_limit(rule),
            f"{SIGNS[rule.verdict]} {rule_outcome(rule)}",
        )
        for rule in rules[:_MOST_RULES]
    )
    policy = f"Policy {short_path(report.decision.policy)}"
    return table([policy, "Value", "Bounds", "Limit", "Result"], rows) + more


def _cells(report: Report) -> str:
    rows = (
        (cell_name(cell.class_, cell.group), f"{cell.correct:,} of {cell.n:,}", rate(cell.accuracy))
        for cell in weakest_cells(report, _MOST_ROWS)
    )
    return table(["/".join(("class", *report.attributes)), *_headers(report)], rows)


def _baseline(report: Report) -> str:
    if report.baseline is None:
        return ""
    rows = (
        (
            change_name(each),
            count(each.n),
            percent(each.before.value),
            percent(each.after.value),
            change(each.change),
        )
        for each in (report.baseline.overall, *proven(report.baseline)[:_MOST_ROWS])
    )
    headers = ["Subgroup", "Size", "Before", "After", "Change in points"]
    return f"{escape(conclusion(report.baseline)[1])}\n\n{table(headers, rows)}"
