"""Where the data is thin, and what could not be audited."""

from markupsafe import Markup

from ifef.audit.diagnostics.coverage import Pattern, pattern_name
from ifef.audit.report import Report
from ifef.core.formatting import count, counted, listing
from ifef.report.html.audit.classes import share_chart
from ifef.report.html.frame import Section, columns, explain, part
from ifef.report.html.markup import safe
from ifef.report.html.widgets import facts, table
from ifef.report.wording.names import row_noun

_MOST_PATTERNS, _MOST_SKIPPED = 10, 100


def data_section(report: Report) -> Section:
    """Return the account of every row, the skipped ones, and the thin spots."""
    samples, coverage, noun = report.samples, report.coverage, row_noun(report.run)
    by_class = listing(f"{name} {number:,}" for name, number in samples.skipped_by_class.items())
    account = [
        ("Audited", counted(samples.audited, noun)),
        ("Skipped", f"{len(samples.skipped):,}" + f" ({by_class})" * bool(by_class)),
        ("Left out on purpose", count(samples.left_out) if samples.left_out else None),
        ("No finite score", count(report.overall.unscored) if report.overall.unscored else None),
        ("Classes with no data", listing(report.not_audited)),
        (f"Thin spots (under {coverage.min_images})", count(coverage.uncovered_count)),
        (
            f"To bring every cell to {coverage.min_images}",
            counted(coverage.images_to_fill_cells, f"more {noun}"),
        ),
    ]
    skipped = [
        (each.file, each.class_ or "", each.reason) for each in samples.skipped[:_MOST_SKIPPED]
    ]
    headers = ["File or row", "Class", "Reason"]
    cut = f"These are the first {len(skipped)}. report.json lists them all."
    plan_is_new = set(map(pattern_name, coverage.plan)) != set(
        map(pattern_name, coverage.uncovered)
    )
    plan = _patterns("Collect first", "Add", coverage.plan) if plan_is_new else None
    content = [
        explain(
            "An audit can speak only for what its data holds. A <b>thin spot</b> is a class, a "
            "condition or a mix of them with too few {}s to judge.",
            noun,
        ),
        columns(
            [facts(account), _patterns("Thin spot", "Short by", coverage.uncovered)],
            safe([share_chart(report), plan]),
        ),
        part(
            "Skipped",
            explain(
                "These are in no figure of this report. {}",
                cut * (len(skipped) < len(samples.skipped)),
            ),
            skipped and table("Skipped", headers, skipped, left=(0, 1, 2)),
        ),
    ]
    return Section("data", "Data", "How far the data reaches", content)


def _patterns(title: str, wanted: str, patterns: tuple[Pattern, ...]) -> Markup | None:
    rows = [(pattern_name(p), count(p.n), count(p.more_images)) for p in patterns[:_MOST_PATTERNS]]
    return table(title, [title, "Has", wanted], rows) if rows else None
