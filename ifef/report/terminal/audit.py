"""An audit on one screen: whether to ship, the findings, the groups and the rules."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import RenderableType

from ifef.audit.report import Report
from ifef.core.formatting import bounds, change, counted, listing, points
from ifef.core.remarks import lead_of
from ifef.report.sections import sections
from ifef.report.terminal.advice import closing, opening
from ifef.report.terminal.cells import cell_table, view_table
from ifef.report.terminal.parts import (
    Block,
    Screen,
    Unwrapped,
    bullets,
    heading,
    line,
    remarks,
    skipped_files,
    table,
    text,
    under,
)
from ifef.report.wording.audit import (
    NO_FINDINGS,
    all_warnings,
    audit_advice,
    leading_findings,
    overall_sentence,
    scope,
    weaknesses,
)
from ifef.report.wording.names import short_path, subject
from ifef.report.wording.rules import rule_bounds, rule_limit, rule_name, rule_outcome, rule_value

_MOST_FINDINGS, _MOST_RULES = 4, 6
_ROOM = 420
"""Remarks that are longer than this in all would push the findings off the screen."""
_STYLES = {"pass": "green", "fail": "bold red", "inconclusive": "yellow"}


def render_audit(report: Report, *, folder: Path | None = None) -> RenderableType:
    """Return the summary of an audit. ``folder`` is where its files were written."""
    report = report.at(folder) if folder else report
    whole = (all_warnings(report), report.notes, report.next_steps)
    warnings, notes, steps = said = _shortened(whole)
    label = "Report: " if said == whole else "Report, with each remark in full: "
    return Screen(
        opening(audit_advice(report)),
        _overview(report),
        _findings(report),
        *(each.terminal(report) for each in sections("results", "causes")),
        view_table(report),
        cell_table(report),
        *(each.terminal(report) for each in sections("details")),
        skipped_files(report.samples.skipped, noun="file" if report.run.model else "row"),
        remarks([" ".join(notes)] if notes else (), warnings),
        _rules(report),
        [
            *_verdict(report, steps),
            Unwrapped(label, text(folder / "report.html", "bold")) if folder else None,
        ],
    )


def render_gate(report: Report, *, folder: Path | None = None) -> RenderableType:
    """Return a policy's judgement of the audit in ``folder``."""
    report = report.at(folder) if folder else report
    return Screen(
        opening(audit_advice(report)),
        _overview(report),
        *(each.terminal(report) for each in sections("results") if report.heads),
        remarks((), all_warnings(report)),
        _rules(report),
        _verdict(report, report.next_steps),
    )


def _shortened(whole: tuple[tuple[str, ...], ...]) -> tuple[tuple[str, ...], ...]:
    """Where there is much to say, keep every remark but only its lead."""
    if sum(len(remark) for kind in whole for remark in kind) <= _ROOM:
        return whole
    return tuple(tuple(map(lead_of, kind)) for kind in whole)


def _overview(report: Report) -> Block:
    samples, overall = report.samples, report.overall
    asides = {
        f"{len(samples.skipped):,} skipped": samples.skipped,
        f"{samples.left_out:,} left out": samples.left_out,
        f"{overall.unscored:,} with no finite score": overall.unscored,
    }
    aside = "; ".join(words for words, applies in asides.items() if applies)
    baseline = report.baseline
    return [
        line(text(subject(report.run), "bold"), f": {scope(report)}"),
        line(overall_sentence(report), f" Also: {aside}." if aside else ""),
        line(f"Change from the baseline, in points: {change(baseline.overall.change)}")
        if baseline
        else None,
        line(f"Not audited, for lack of data: {listing(report.not_audited, most=2)}")
        if report.not_audited
        else None,
    ]


def _findings(report: Report) -> Block:
    shown = leading_findings(report, _MOST_FINDINGS)
    if report.brief.cause_name:  # Clues add little once a cause is named.
        shown = weaknesses(report)[:_MOST_FINDINGS]
    hidden = len(report.findings) - len(shown)
    shown = [finding for finding in shown if finding.text != report.brief.cause]
    more = f"; {hidden:,} more in the report" if hidden else ""
    flagged = sum(notion.matters for notion in report.notions.values())
    others = f"The report flags {counted(flagged, 'other measure')} of fairness."
    return [
        heading("Findings", f"proven, with 95% intervals{more}" if shown else ""),
        None if weaknesses(report) else line(NO_FINDINGS),
        bullets((finding.text for finding in shown), numbered=True),
        text(others, "dim") if flagged else None,
    ]


def _rules(report: Report) -> RenderableType:
    """Return the policy's rules, then the paper's two gaps unless a rule covers them."""
    rules = every = report.decision.rules
    if len(report.heads) > 1 and len(every) > _MOST_RULES:
        ranked = sorted(every, key=lambda rule: (not rule.blocks, rule.verdict != "fail"))
        rules = tuple(ranked[:_MOST_RULES])
    in_points = all(rule.unit == "points" for rule in rules)
    rows: list[Sequence[object]] = [
        (
            rule_name(rule),
            rule_value(rule).removesuffix(" points"),
            rule_bounds(rule),
            rule_limit(rule).replace("at most", "max").replace("at least", "min"),
            text(rule_outcome(rule), _STYLES[rule.verdict]),
        )
        for rule in rules
    ]
    for name in ("eo_gap", "dp_gap"):
        gap = report.gaps[name]
        if (
            gap.value is not None
            and not report.heads
            and all(rule.metric != name for rule in rules)
        ):
            aside = "" if gap.noise is None else f"luck alone: {points(gap.noise)}"
            if gap.from_labels is not None:
                aside = f"perfect model: {points(gap.from_labels)}"
            cells = (name, points(gap.value), bounds(gap), "none", aside)
            rows.append([text(cell, "dim") for cell in cells])
    cut = f" ({len(rules)} of {len(every):,} rules)" * (len(rules) < len(every))
    title = text(f"Policy {short_path(report.decision.policy)}{cut}", "bold not dim")
    headers = [title, "points" if in_points else "value", "could be", "limit", ""]
    return table(headers, rows, left=(0, 4))


def _verdict(report: Report, steps: Sequence[str]) -> Block:
    decision = report.decision
    details = list(decision.caveats)
    if decision.exemptions:
        exempt = counted(sum(cell.exempt for cell in report.cells), "cell")
        reasons = listing((each.reason for each in decision.exemptions), most=3)
        details.append(f"Exempt: {exempt} ({reasons}).")
    # The first step is repeated only where it says more than the opening did.
    detail = steps[0].removeprefix(report.brief.next_step).strip()
    more: Block = [under(text("Next:", "bold"), [steps[0]]) if detail else None]
    for step, command in zip(steps[1:], report.commands[1:], strict=True):
        more += [
            under(text("Then:", "bold"), [step]),
            Unwrapped("  ", command) if command else None,
        ]
    return [
        closing(audit_advice(report), f"Judged by the policy {short_path(decision.policy)}."),
        bullets(details),
        *more,
    ]
