"""The page of ``ifef deploy``."""

from markupsafe import Markup

from ifef.audit.variants import Deployment, Variant
from ifef.core.estimates import Estimate
from ifef.core.formatting import counted, listing, number, signed
from ifef.report.html.changes import paired_changes
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.html.frame import Section, explain, folded, framed, part
from ifef.report.html.markup import tag
from ifef.report.html.provenance import provenance
from ifef.report.html.rules import rule_table
from ifef.report.html.widgets import badge, banner, estimate, facts, notices, table
from ifef.report.wording.deploy import (
    MEASURES,
    accuracy_change,
    build_notes,
    judged_by,
    named_reasons,
    reasons,
    scope,
)
from ifef.report.wording.names import short_path
from ifef.report.wording.rules import in_plain_words

_MOST_NAMES = 30


def render_deploy_page(deployment: Deployment) -> str:
    """Return the content of ``report.html``."""
    said = (deployment.summary, *named_reasons(deployment))
    plain = (in_plain_words(sentence, deployment.reference.decision) for sentence in said)
    top = [
        banner(deployment.verdict, *plain, judged_by(deployment)),
        notices(deployment.warnings, warning=True),
    ]
    overview = [
        _changes(deployment),
        explain(
            "Every variant ran on the same images as the reference. Small type is a 95% interval, "
            "or for a speed its range over the timing rounds. <b>ΔEO</b> is the best cell's "
            "accuracy minus the worst's. <b>Agreement</b> is how often a variant picks the "
            "reference's class. <b>Drift</b> is how much of an image's probability moved to other "
            "classes."
        ),
        _side_by_side(deployment),
        notices([*build_notes(deployment), *deployment.notes]),
    ]
    sections = (
        Section("variants", "Side by side", "Side by side", overview),
        *(_variant_section(each, place) for place, each in enumerate(deployment.variants, 1)),
        Section(
            "provenance", "Provenance", "The reference run", provenance(deployment.reference.run)
        ),
    )
    return framed("Deployment builds", scope(deployment), top, sections)


def _changes(deployment: Deployment) -> Markup:
    rules = deployment.reference.decision.rules
    limits = [-rule.max for rule in rules if rule.metric == "accuracy_drop" and rule.max]
    rows = [
        Interval(
            each.name,
            accuracy_change(each),
            number(each.throughput.value),
            series=int(each.verdict != "pass"),
        )
        for each in deployment.variants
    ]
    return interval_plot(
        "Change in accuracy by variant",
        rows,
        headers=("Variant", "Change in points", "Images a second"),
        form=signed,
        reference=max(limits, default=0.0),
        reference_name="the most that may be lost" if limits else "no change",
        series_names=("passes", "does not pass"),
    )


def _side_by_side(deployment: Deployment) -> Markup:
    every: tuple[Variant, ...] = (deployment.reference, *deployment.variants)
    rows: list[tuple[object, ...]] = [
        ("Verdict", "", *(badge(each.verdict) for each in deployment.variants))
    ]
    for measure in MEASURES:
        rows.append((measure.title, *(estimate(measure.read(v), measure.form) for v in every)))
        if measure.title == "Worst cell":
            rows.append(("Where that is", *(each.worst_cell or "" for each in every)))
    shares = (estimate(Estimate(each.run.provider_node_share)) for each in every)
    rows.append(("Nodes on the provider", *shares))
    headers = ["Measure", *(each.name for each in every)]
    return table("Variants", headers, rows, left=range(len(headers)))


def _variant_section(variant: Variant, place: int) -> Section:
    overall = variant.comparison.overall
    flips = (
        f"{counted(overall.broken, 'image')} went from right to wrong, and {overall.fixed:,} from "
        "wrong to right."
    )
    changes = tag("p", "It is right on exactly the images on which the reference is right.")
    if overall.broken or overall.fixed:
        changes = tag("p", flips) + paired_changes(variant.comparison)
    in_float = variant.int8["float_layers"] if variant.int8 else ()
    origin = [
        ("File", variant.file),
        ("SHA-256", variant.run.model_sha256),
        ("Layers left in float", listing(in_float, most=_MOST_NAMES)),
        ("Non-finite outputs in", listing(variant.non_finite_by_cell, most=_MOST_NAMES)),
        *variant.run.provider_options.items(),
    ]
    why = " ".join(reasons(variant)) or variant.decision.summary
    content = [
        tag("p", badge(variant.verdict), " ", in_plain_words(why, variant.decision)),
        rule_table(variant.decision),
        part("What changed", None, changes),
        folded("The file and how it ran", facts(origin)),
    ]
    return Section(f"variant-{place}", short_path(variant.name), variant.name, content)
