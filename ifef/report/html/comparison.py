"""Two audits of the same images as one page."""

from collections.abc import Mapping

from markupsafe import Markup

from ifef.audit.compare.comparison import Comparison, Flip
from ifef.core.evidence.evidence import Picture
from ifef.core.formatting import count, counted, percent, points
from ifef.report.html.changes import paired_changes
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.html.frame import Section, columns, explain, folded, framed, part
from ifef.report.html.markup import safe, tag
from ifef.report.html.photos import example_figure, pictures_that_fit
from ifef.report.html.provenance import provenance
from ifef.report.html.widgets import banner, estimate, notices, table, tiles
from ifef.report.wording.comparison import (
    change_name,
    conclusion,
    explanation_pairs,
    proven,
    side_names,
)
from ifef.report.wording.names import row_noun
from ifef.report.wording.rules import in_reading_order, metric_title

_TONES = {"better": "pass", "worse": "fail", "mixed": "inconclusive"}
_MOST_PROVEN, _FLIPS_IN_VIEW = 4, 8


def render_comparison(comparison: Comparison, pictures: Mapping[int, Picture]) -> str:
    """Return the page. ``pictures`` holds images of the flips, by their row in the later audit."""
    before, after = side_names(comparison)
    rows = counted(comparison.overall.n, row_noun(comparison.after))
    luck = explain("This compares two models, not two ways of training: another seed could differ.")
    origins = columns(
        part("Before", None, provenance(comparison.before)),
        part("After", None, provenance(comparison.after)),
    )
    sections = (
        Section("changes", "Changes", "What changed", [paired_changes(comparison), luck]),
        _gap_section(comparison),
        _flip_section(comparison, pictures),
        Section("provenance", "Provenance", "How the two audits were made", origins),
    )
    subtitle = f"The same {rows}, compared one by one"
    return framed(f"{after} against {before}", subtitle, _first_screen(comparison), sections)


def _first_screen(comparison: Comparison) -> Markup:
    (before, after), overall = side_names(comparison), comparison.overall
    word, sentence = conclusion(comparison)
    surest = [
        f"{change_name(each)}: from {percent(each.before.value)} to {percent(each.after.value)}, "
        f"on {counted(each.n, row_noun(comparison.after))}."
        for each in proven(comparison)[:_MOST_PROVEN]
    ]
    flipped = f"{count(overall.fixed)} / {count(overall.broken)}"
    figures = [
        ("Accuracy before", estimate(overall.before), before),
        ("Accuracy after", estimate(overall.after), after),
        ("Fixed and broken", flipped, f"Of {overall.n:,}"),
        ("Agreement", percent(comparison.agreement), "The same class from both"),
    ]
    answer = banner(_TONES.get(word, word), sentence, *surest, label=word)
    return safe([answer, tiles(figures), notices(comparison.warnings, warning=True)])


def _gap_section(comparison: Comparison) -> Section:
    gaps = [
        Interval([metric_title(name), " ", tag("small", side)], gaps[name], series=series)
        for name in in_reading_order(comparison.gaps_before)
        for side, gaps, series in (
            ("before", comparison.gaps_before, 5),
            ("after", comparison.gaps_after, 0),
        )
    ]
    explained = [
        (title, estimate(old), estimate(new)) for title, old, new in explanation_pairs(comparison)
    ]
    content = [
        explain(
            "A gap is the distance between the best and the worst subgroup, so smaller is more "
            "even. It also narrows when the best subgroup gets worse: read it with the changes "
            "above."
        ),
        interval_plot("Gaps", gaps, headers=("Gap", "Points", ""), form=points, covers=(0.0,)),
        part(
            "Explanations",
            explain("From each audit's own sample, so these are not paired."),
            explained and table("Explanations", ["Measure", "Before", "After"], explained),
        ),
    ]
    return Section("gaps", "Gaps", "Gaps before and after", content)


def _flip_section(comparison: Comparison, pictures: Mapping[int, Picture]) -> Section | None:
    flips, overall = comparison.flips, comparison.overall
    if not flips:
        return None
    shown = pictures_that_fit(pictures, (flip.row for flip in flips))

    def gallery(chosen: list[Flip]) -> list[Markup]:
        # Only some have a photo, and one grid of both kinds would be full of holes.
        kinds = ([f for f in chosen if (f.row in shown) == pictured] for pictured in (True, False))
        return [
            tag("div", (_flip(flip, shown.get(flip.row)) for flip in kind), class_="gallery")
            for kind in kinds
            if kind
        ]

    def side(title: str, *, fixed: bool) -> Markup | None:
        own = sorted((f for f in flips if f.fixed == fixed), key=lambda f: f.row not in shown)
        first, rest = own[:_FLIPS_IN_VIEW], own[_FLIPS_IN_VIEW:]
        more = rest and folded(f"{len(rest)} more", gallery(rest))
        return part(title, None, first and [gallery(first), more])

    content = [
        explain("Exactly one of the models gets each of these right. flips.csv lists them all."),
        side(f"Broken: {overall.broken:,}", fixed=False),
        side(f"Fixed: {overall.fixed:,}", fixed=True),
    ]
    return Section("flips", "Flips", f"The {row_noun(comparison.after)}s that flipped", content)


def _flip(flip: Flip, picture: Picture | None) -> Markup:
    wrong = (flip.before if flip.fixed else flip.after) or "no finite score"
    said = ["was taken for " if flip.fixed else "is now taken for ", tag("b", wrong)]
    return example_figure(flip, flip.group, said, picture)
