"""A gate's result as JUnit XML, which CI systems show as tests."""

from collections import Counter

from ifef.audit.report import Report
from ifef.core.formatting import escape_controls
from ifef.report.wording.audit import all_warnings
from ifef.report.wording.names import subject
from ifef.report.wording.rules import rule_limit, rule_name

_BLOCKING = {"fail": "failure", "inconclusive": "error"}


def render_junit(report: Report) -> str:
    """Return one test a rule and one for the verdict. It is green exactly when the gate passes.

    An undecided rule is an error if it blocks, and is skipped if it only warns.
    """
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    decision = report.decision
    suite = Element("testsuite", name=escape_controls(f"ifef: {subject(report.run)}"))
    properties = SubElement(suite, "properties")
    facts = {
        "verdict": report.verdict,
        "policy": decision.policy,
        "model_sha256": report.run.model_sha256,
        "data": report.run.data,
        "audited": report.samples.audited,
    }
    for name, value in facts.items():
        if value is not None:
            SubElement(properties, "property", name=name, value=escape_controls(str(value)))

    def add(name: str, verdict: str, blocking: bool, message: str, details: list[str]) -> None:
        case = SubElement(suite, "testcase", classname="ifef.gate", name=name, time="0")
        body = "\n".join(escape_controls(sentence) for sentence in (message, *details))
        if blocking:
            SubElement(
                case, _BLOCKING[verdict], message=escape_controls(message), type=verdict
            ).text = body
            return
        if verdict != "pass":
            SubElement(case, "skipped", message=escape_controls(message))
        SubElement(case, "system-out").text = body

    seen: Counter[str] = Counter()
    for rule in decision.rules:
        name = escape_controls(f"{rule_name(rule)} {rule_limit(rule)}")
        seen[name] += 1
        # GitLab shows only the first test of a name.
        name += f" ({seen[name]})" if seen[name] > 1 else ""
        who = [rule.affected.sentence()] if rule.affected else []
        add(name, rule.verdict, rule.blocks, rule.text, [*who, rule.meaning])
    findings = [finding.text for finding in report.findings]
    details = [*decision.caveats, *findings, *report.next_steps, *all_warnings(report)]
    add("verdict", report.verdict, report.verdict != "pass", decision.summary, details)

    kinds = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    totals = {total: str(len(list(suite.iter(kind)))) for total, kind in kinds.items()}
    suite.attrib |= {**totals, "time": "0"}
    root = Element(
        "testsuites", {total: totals[total] for total in ("tests", "failures", "errors")}
    )
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'
