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
from ifef.report.wording.audit import (
    NO_FINDINGS,
    all_warnings,
    audit_advice,
    overall_sentence,
    scope,
    weaknesses,
)
from ifef.report.wording.names import row_noun, short_path, subject, terms_of

_MOST_GROUPS = 30
"""Of one attribute, or of the full cross. As many classes and heads get a table."""
_TASKS = {
    "image": "image-classification",
    "object": "object-detection",
    "row": "tabular-classification",
}


def render_model_card(report: Report) -> str:
    """Return the content of ``model-card.md``. Model and data go by their short names."""
    import yaml

    brief, run, heads = report.brief, report.run, report.heads or (report,)
    policy = short_path(report.decision.policy)
    verdict = f"Verdict under the policy {policy}: {report.verdict}. {brief.reason}"
    parts = [
        f"---\n{yaml.safe_dump(_metadata(report), sort_keys=False, allow_unicode=True)}---",
        "## Evaluation across groups",
        escape(verdict),
        escape(audit_advice(report).facts().get("Affected", "")),
        "### What was tested",
        _lines(_tested(report)),
        "### Results by group",
        *(block for own in heads[:_MOST_GROUPS] for block in _tables(own)),
        "Brackets hold 95% intervals.",
        *(each.markdown(report) for each in sections("results")),
        "### Proven weaknesses",
        _lines([_of(own) + each.text for own in heads for each in weaknesses(own)]) or NO_FINDINGS,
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


def _of(report: Report) -> str:
    return f"{report.head.name}: " if report.head else ""


def _tables(report: Report) -> list[str]:
    head, positive = report.head, report.overall.positive_class
    return [
        f"#### {escape(head.name)}\n\n{escape(overall_sentence(report))}" if head else "",
        escape(f"The positive class is {positive}.") if positive else "",
        *(_results(report, groups) for groups in _groupings(report)),
        "" if head and head.label else _classes(report),
    ]


def _data_name(report: Report) -> str:
    return short_path(report.run.data or "predictions", parts=2 if report.run.model else 1)


def _groupings(report: Report) -> list[list[GroupRates]]:
    """Return the groups of each attribute alone, and then those of all the attributes."""
    singles = (view.groups for view in report.views if len(view.attributes) == 1)
    return [[each for each in groups if each.n] for groups in (*singles, report.groups)]


def _largest(groups: Sequence[GroupRates]) -> list[GroupRates]:
    return sorted(groups, key=lambda each: -each.n)[:_MOST_GROUPS]


def _title(report: Report) -> str:
    near = report.head is not None and report.head.exactly_right is not None
    return terms_of(report.run).title + " within one class" * near


def _rates(report: Report, each: GroupRates) -> dict[str, Estimate]:
    rates = {_title(report): each.accuracy}
    if each.binary:
        rates["False positive rate"] = each.binary.false_positive_rate
        rates["False negative rate"] = each.binary.false_negative_rate
    return rates


def _metrics(report: Report) -> Iterator[dict[str, Any]]:
    """Yield one head's figures, overall and by each attribute alone."""
    head, title = report.head, _title(report)
    overall = {title: report.overall.accuracy}
    if head and head.label:
        errors = head.label.overall
        overall = {"Miss rate": errors.miss_rate, "False alarm rate": errors.false_alarm_rate}
    every = [("", report.overall.n, overall)]
    for groups in _groupings(report)[: max(len(report.attributes), 1)]:
        for each in _largest(groups):
            rates = {
                k: v for k, v in _rates(report, each).items() if each.group or k not in overall
            }
            every.append((group_name(each.group) * bool(each.group), each.n, rates))
    for group, n, rates in every:
        config = escape_controls((_of(report) + group).removesuffix(": "))
        for name, it in rates.items():
            if it.value is not None:
                yield {
                    "type": name.lower().replace(" ", "_"),
                    "name": f"{name} ({config})" if config else name,
                    **({"config": config} if config else {}),
                    "value": _rounded(it.value),
                    "args": {"group_size": n, "low": _rounded(it.low), "high": _rounded(it.high)},
                }


def _metadata(report: Report) -> dict[str, Any]:
    """Return the ``model-index`` that the Hub shows as evaluation results."""
    data = escape_controls(_data_name(report))
    result = {
        "task": {"type": _TASKS[row_noun(report.run)]},
        "dataset": {"type": re.sub(r"[^\w.-]+", "-", data, flags=re.ASCII), "name": data},
        "metrics": [each for own in report.heads or (report,) for each in _metrics(own)],
    }
    return {"model-index": [{"name": escape_controls(subject(report.run)), "results": [result]}]}


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 4)


def _tested(report: Report) -> list[str]:
    run = report.run
    lines = [
        run.model and f"Model: {subject(run)}",
        run.model_sha256 and f"SHA-256: {run.model_sha256}",
        f"Data: {_data_name(report)}, {scope(report)}",
        None if report.head else overall_sentence(report),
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
    headers = ["Class", "Size", _title(report), f"Weakest group of {FEW_IMAGES}+"]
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
