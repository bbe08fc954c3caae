"""Two audits of the same images as one page."""

from collections.abc import Mapping

from ifef.audit.compare.comparison import Comparison, in_turns
from ifef.core.evidence.evidence import Picture
from ifef.report.html.panels import pictures_that_fit
from ifef.report.html.rendering import render
from ifef.report.wording import comparison as compared


def render_comparison(comparison: Comparison, pictures: Mapping[int, Picture]) -> str:
    """Return the page. ``pictures`` holds images of the flips, by their row in the later audit."""
    shown = pictures_that_fit(pictures, in_turns([comparison]))
    return render("comparison.html", comparison=comparison, pictures=shown, compared=compared)
