"""An audit on one screen: the findings, the cells, the rules and the verdict."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from rich.console import RenderableType

from ifef.audit.report import Report
from ifef.core.formatting import bounds, change, counted, listing, points, rate
from ifef.report.terminal.cells import cell_table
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
    verdict,
)
from ifef.report.wording.audit import NO_FINDINGS, all_warnings, leading_findings, scope, weaknesses
from ifef.report.wording.names import short_path, subject
from ifef.report.wording.rules import headline, rule_bounds, rule_limit, rule_outcome, rule_value

_MOST_FINDINGS = 4
_LINE = 70
"""The characters of a remark that fit a line of 80 columns, beside its label."""
_ROOM = 6 * _LINE
"""Remarks that are longer than this in all would push the findings off the screen."""
_STYLES = {"pass": "green", "fail": "bold red", "inconclusive": "yellow"}


@dataclass(frozen=True)
class _Remarks:
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    steps: tuple[str, ...]


def render_audit(report: Report, *, folder: Path | None = None) -> RenderableType:
    """Return the summary of an audit. ``folder`` is where its files were written."""
    whole = _Remarks(all_warnings(report), report.notes, report.next_steps)
    said = _shortened(whole, report)
    label = "Report: " if said == whole else "Report, with each remark in full: "
    return Screen(
        _overview(report),
        _findings(report),
        cell_table(report),
        skipped_files(report.samples.skipped, noun="file" if report.run.model else "row"),
        remarks([" ".join(said.notes)] if said.notes else (), said.warnings),
        _rules(report),
        [
            *_verdict(report, said.steps),
            Unwrapped(label, text(folder / "report.html", "bold")) if folder else None,
        ],
    )


def render_gate(report: Report) -> RenderableType:
    """Return a policy's judgement of an audit."""
    return Screen(
        _overview(report),
        remarks((), all_warnings(report)),
        _rules(report),
        _verdict(report, report.next_steps),
    )


def _shortened(whole: _Remarks, report: Report) -> _Remarks:
    """Where there is much to say, keep every remark but only its leading sentences."""
    if sum(map(len, (*whole.warnings, *whole.notes, *whole.steps))) <= _ROOM:
        return whole
    levels = (level for each in report.groups for level in each.group.values())
    dotted = {name for name in (*report.classes, *levels) if ". " in name}

    def lead(remark: str, lines: int) -> str:
        if any(name in remark for name in dotted):
            return remark  # "St. Bernard" does not end a sentence.
        openings = list(accumulate(re.split(r"(?<=\.)(?= [A-Z\d])", remark)))
        fitting = [each for each in openings if len(each) <= lines * _LINE]
        return fitting[-1] if fitting else openings[0]

    return _Remarks(
        tuple(lead(each, 2) for each in whole.warnings),
        tuple(lead(each, 1) for each in whole.notes),
        tuple(lead(each, 1) for each in whole.steps),
    )


def _overview(report: Report) -> Block:
    samples, overall = report.samples, report.overall
    asides = {
        f"{len(samples.skipped):,} skipped": samples.skipped,
        f"{samples.left_out:,} left out": samples.left_out,
        f"{overall.unscored:,} with no finite score": overall.unscored,
    }
    aside = "".join(f"; {words}" for words, applies in asides.items() if applies)
    baseline = report.baseline
    return [
        line(text(subject(report.run), "bold"), f": {scope(report)}"),
        line("Accuracy ", text(rate(overall.accuracy), "bold"), aside),
        line(f"Change from the baseline, in points: {change(baseline.overall.change)}")
        if baseline
        else None,
        line(f"Not audited, for lack of data: {listing(report.not_audited, most=2)}")
        if report.not_audited
        else None,
    ]


def _findings(report: Report) -> Block:
    shown = leading_findings(report, _MOST_FINDINGS)
    hidden = len(report.findings) - len(shown)
    more = f"; {hidden:,} more in the report" if hidden else ""
    notions = [name for name, notion in report.notions.items() if notion.matters]
    return [
        heading("Findings", f"proven, with 95% intervals{more}" if shown else ""),
        None if weaknesses(report) else line(NO_FINDINGS),
        bullets((finding.text for finding in shown), numbered=True),
        line(f"Flagged notions: {listing(notions, most=2)}") if notions else None,
    ]


def _rules(report: Report) -> RenderableType:
    """Return the policy's rules, then the paper's two gaps unless a rule covers them."""
    rules = report.decision.rules
    in_points = all(rule.unit == "points" for rule in rules)
    noise = {name: points(gap.noise) for name, gap in report.gaps.items() if gap.noise is not None}
    rows: list[Sequence[object]] = [
        (
            rule.metric,
            rule_value(rule).removesuffix(" points"),
            rule_bounds(rule),
            noise.get(rule.metric, ""),
            rule_limit(rule).replace("at most", "max").replace("at least", "min"),
            text(rule_outcome(rule), _STYLES[rule.verdict]),
        )
        for rule in rules
    ]
    for name in ("eo_gap", "dp_gap"):
        gap = report.gaps[name]
        if gap.value is not None and all(rule.metric != name for rule in rules):
            aside = "" if gap.from_labels is None else f"perfect model: {points(gap.from_labels)}"
            cells = (name, points(gap.value), bounds(gap), noise.get(name, ""), "none", aside)
            rows.append([text(cell, "dim") for cell in cells])
    title = text(f"Policy {short_path(report.decision.policy)}", "bold not dim")
    headers = [title, "points" if in_points else "value", "bounds", "noise", "limit", ""]
    return table(headers, rows, left=(0, 5))


def _verdict(report: Report, steps: Sequence[str]) -> Block:
    decision = report.decision
    why = headline(report) if report.verdict == "pass" else decision.summary
    details = list(decision.caveats)
    if decision.exemptions:
        exempt = counted(sum(cell.exempt for cell in report.cells), "cell")
        reasons = listing((each.reason for each in decision.exemptions), most=3)
        details.append(f"Exempt: {exempt} ({reasons}).")
    return [
        line(verdict(report.verdict), "  ", text(why, "bold")),
        bullets(details),
        under(text("Next:", "bold"), steps),
    ]
