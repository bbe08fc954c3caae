"""An audit as a section of a Hugging Face model card, with its evaluation metadata."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ifef.audit.cells.counts import FEW_IMAGES
from ifef.audit.cells.groups import group_name
from ifef.audit.cells.rates import ClassRates, GroupRates
from ifef.audit.report import Report
from ifef.core.estimates import Estimate
from ifef.core.formatting import count, counted, escape_controls, listing, rate
from ifef.report.markdown.parts import bullet_list, escape, table
from ifef.report.sections import sections
from ifef.report.wording.audit import NO_FINDINGS, all_warnings, scope, weaknesses
from ifef.report.wording.names import row_noun, short_path, subject, terms_of

_MOST_GROUPS = 30
"""Of one attribute, or of the full cross. As many classes are listed."""
_TASKS = {
    "image": "image-classification",
    "object": "object-detection",
    "row": "tabular-classification",
}


def render_model_card(report: Report) -> str:
    """Return the content of ``model-card.md``. Model and data go by their short names."""
    import yaml

    brief, run = report.brief, report.run
    policy = short_path(report.decision.policy)
    verdict = f"Verdict under the policy {policy}: {report.verdict}. {brief.reason}"
    parts = [
        f"---\n{yaml.safe_dump(_metadata(report), sort_keys=False, allow_unicode=True)}---",
        "## Evaluation across groups",
        escape(verdict),
        escape(brief.affected.sentence()) if brief.affected else "",
        "### What was tested",
        _lines(_tested(report)),
        "### Results by group",
        *(_results(report, groups) for groups in _groupings(report)),
        "### Results by class",
        _classes(report),
        "Brackets hold 95% intervals.",
        *(each.markdown(report) for each in sections("results")),
        "### Proven weaknesses",
        _lines([finding.text for finding in weaknesses(report)]) or NO_FINDINGS,
        "### What was not cleared",
        _lines(_not_cleared(report)) or "The policy left no group out.",
        "### Limits",
        _lines(_limits(report)),
        f"<sub>Audited with ifef {escape(run.ifef_version)}.</sub>",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _lines(sentences: Sequence[str]) -> str:
    """List them all, as a card is read without the report."""
    return bullet_list(sentences, most=len(sentences))


def _data_name(report: Report) -> str:
    return short_path(report.run.data or "predictions", parts=2 if report.run.model else 1)


def _groupings(report: Report) -> list[list[GroupRates]]:
    """Return the groups of each attribute alone, and then those of all the attributes."""
    singles = (view.groups for view in report.views if len(view.attributes) == 1)
    return [[each for each in groups if each.n] for groups in (*singles, report.groups)]


def _largest(groups: Sequence[GroupRates]) -> list[GroupRates]:
    return sorted(groups, key=lambda each: -each.n)[:_MOST_GROUPS]


def _rates(report: Report, each: GroupRates) -> dict[str, Estimate]:
    rates = {terms_of(report.run).title: each.accuracy}
    if each.binary:
        rates["False positive rate"] = each.binary.false_positive_rate
        rates["False negative rate"] = each.binary.false_negative_rate
    return rates


def _metadata(report: Report) -> dict[str, Any]:
    """Return the ``model-index`` that the Hub shows as evaluation results."""

    def metric(name: str, measured: Estimate, n: int, group: str = "") -> dict[str, Any]:
        figures = {"group_size": n, "low": _rounded(measured.low), "high": _rounded(measured.high)}
        return {
            "type": name.lower().replace(" ", "_"),
            "name": f"{name} ({group})" if group else name,
            **({"config": group} if group else {}),
            "value": _rounded(measured.value),
            "args": figures,
        }

    title = terms_of(report.run).title
    metrics = [metric(title, report.overall.accuracy, report.overall.n)]
    metrics += [
        metric(name, measured, each.n, escape_controls(group_name(each.group)) * bool(each.group))
        for groups in _groupings(report)[: max(len(report.attributes), 1)]
        for each in _largest(groups)
        for name, measured in _rates(report, each).items()
        if measured.value is not None and (each.group or name != title)
    ]
    data = escape_controls(_data_name(report))
    result = {
        "task": {"type": _TASKS[row_noun(report.run)]},
        "dataset": {"type": re.sub(r"[^\w.-]+", "-", data, flags=re.ASCII), "name": data},
        "metrics": metrics,
    }
    return {"model-index": [{"name": escape_controls(subject(report.run)), "results": [result]}]}


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 4)


def _tested(report: Report) -> list[str]:
    run, overall = report.run, report.overall
    lines = [
        run.model and f"Model: {subject(run)}",
        run.model_sha256 and f"SHA-256: {run.model_sha256}",
        f"Data: {_data_name(report)}, {scope(report)}",
        f"{terms_of(run).title}: {rate(overall.accuracy)}, {overall.correct:,} of {overall.n:,}",
        overall.positive_class and f"Positive class: {overall.positive_class}",
        run.created and f"Date: {run.created[:10]}",
    ]
    return [line for line in lines if line]


def _results(report: Report, groups: Sequence[GroupRates]) -> str:
    shown = _largest(groups)
    rates = [_rates(report, each) for each in shown]
    rows = (
        (group_name(each.group), count(each.n), *map(rate, its.values()))
        for each, its in zip(shown, rates, strict=True)
    )
    cut = f"\n\nThese are the largest {len(shown)} of {len(groups):,} groups."
    return table(["Group", "Size", *rates[0]], rows) + cut * (len(shown) < len(groups))


def _classes(report: Report) -> str:
    """Give each class with its weakest group, of those that are large enough to judge."""
    shown = sorted(report.per_class, key=lambda each: each.accuracy.high or 0.0)[:_MOST_GROUPS]
    sizeable = [cell for cell in report.cells if cell.group and not cell.few_images]

    def weakest(each: ClassRates) -> str:
        own = (cell for cell in sizeable if cell.class_ == each.class_)
        cell = min(own, key=lambda cell: cell.accuracy.value or 0.0, default=None)
        return f"{group_name(cell.group)}: {rate(cell.accuracy)}" if cell else ""

    rows = ((each.class_, count(each.n), rate(each.accuracy), weakest(each)) for each in shown)
    headers = ["Class", "Size", terms_of(report.run).title, f"Weakest group of {FEW_IMAGES}+"]
    cut = f"\n\nThese are the weakest {len(shown)} of {len(report.per_class):,} classes."
    return table(headers, rows) + cut * (len(shown) < len(report.per_class))


def _not_cleared(report: Report) -> list[str]:
    decision = report.decision
    lines = list(decision.caveats)
    if report.verdict != "pass":
        lines += ["The audit did not pass, so no group is cleared."]
        lines += [rule.text for rule in decision.rules if rule.blocks]
    if decision.cleared and (rare := decision.cleared.not_cleared)[2:]:
        names = (f"{group_name(each.group)} ({each.n:,})" for each in rare)
        lines.append(f"The groups too rare to clear: {listing(names, most=_MOST_GROUPS)}.")
    lines += [f"Exempt from the rules: {each.reason}" for each in decision.exemptions]
    if report.not_audited:
        lines.append(f"Classes with no data: {listing(report.not_audited)}.")
    return lines


def _limits(report: Report) -> list[str]:
    return [*_gaps_in_the_data(report), *all_warnings(report)]


def _gaps_in_the_data(report: Report) -> Iterator[str]:
    noun, by = row_noun(report.run), listing(report.attributes) or "class"
    yield (
        f"These results hold for data like this, split by {by}. They say nothing of other "
        "groups or conditions, and do not show that the model is fair."
    )
    if few := sum(cell.few_images for cell in report.cells):
        yield (
            f"{few:,} of the {len(report.cells):,} combinations of class and group have under "
            f"{FEW_IMAGES} {noun}s, which is too few to judge one alone."
        )
    if skipped := len(report.samples.skipped):
        yield f"The audit skipped {counted(skipped, noun)}. No figure here counts them."
