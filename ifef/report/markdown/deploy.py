"""The result of ``ifef deploy`` as Markdown, for a pull request or a job's summary."""

from ifef.audit.variants import Deployment
from ifef.core.formatting import change, count, with_bounds
from ifef.report.markdown.parts import SIGNS, bullet_list, escape, opening, table
from ifef.report.wording.comparison import change_name
from ifef.report.wording.deploy import (
    build_notes,
    deploy_advice,
    judged_by,
    losses,
    measures,
    named_reasons,
    scope,
)

_LOSSES_A_VARIANT = 5


def render_deploy_summary(deployment: Deployment) -> str:
    """Return the content of ``summary.md``."""
    variants = deployment.variants
    every = (deployment.reference, *variants)
    rows = [
        (m.title, *(with_bounds(m.read(each), m.form) for each in every))
        for m in measures(deployment)
    ]
    rows.append(("Verdict", "", *(f"{SIGNS[each.verdict]} {each.verdict}" for each in variants)))
    lost = [
        (variant.name, change_name(c), count(c.n), change(c.change), "yes" * c.significant)
        for variant in variants
        for c in losses(variant, most=_LOSSES_A_VARIANT)
    ]
    why = named_reasons(deployment)
    warnings = [f"Warning: {each}" for each in deployment.warnings]
    blocks = [
        f"## {SIGNS[deployment.verdict]} ifef deploy: {deployment.verdict}",
        opening(deploy_advice(deployment)),
        escape(f"{scope(deployment)}. {judged_by(deployment)}"),
        table(["", *(each.name for each in every)], rows),
        bullet_list([*why, *warnings, *build_notes(deployment), *deployment.notes]),
        "### Largest losses" if lost else "",
        table(["Variant", "Where", "Images", "Change in points", "Proven"], lost) if lost else "",
        "<sub>Brackets hold 95% intervals, and for speeds the range over the timing rounds. "
        "report.html has the rest.</sub>",
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"
