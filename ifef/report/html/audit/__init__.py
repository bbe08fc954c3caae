"""An audit as one page, a module for each part.

Every list is cut to a fixed length, so the page does not grow with the data.
"""

from collections.abc import Mapping

from ifef.audit.report import Report
from ifef.core.evidence.evidence import Picture
from ifef.report.html.audit.cells import cell_section
from ifef.report.html.audit.classes import class_section
from ifef.report.html.audit.data import data_section
from ifef.report.html.audit.explanations import explanation_section
from ifef.report.html.audit.explorer import explorer_section
from ifef.report.html.audit.gate import baseline_section, gate_section, notion_section
from ifef.report.html.audit.mistakes import Gallery
from ifef.report.html.audit.panels import Panels
from ifef.report.html.audit.scores import calibration_section, slice_section
from ifef.report.html.audit.summary import first_screen, subtitle
from ifef.report.html.frame import Section, framed
from ifef.report.html.provenance import provenance
from ifef.report.html.widgets import notices
from ifef.report.wording.names import subject


def render_audit(report: Report, pictures: Mapping[int, Picture]) -> str:
    """Return ``report.html``. ``pictures`` holds the examples' images, by row, and may be empty."""
    gallery = Gallery(report, pictures)
    panels = Panels(report, gallery)
    top = first_screen(report, panels)
    # The maps are made from the photos, so they are left out with them.
    with_maps = bool(pictures) or not report.examples
    origin = [provenance(report.run), notices(report.notes)]
    sections = (
        cell_section(report, panels),
        gallery.section(),
        gate_section(report),
        baseline_section(report),
        explanation_section(report, with_maps=with_maps),
        slice_section(report, panels),
        explorer_section(report, panels),
        class_section(report),
        calibration_section(report.calibration) if report.calibration else None,
        notion_section(report),
        data_section(report),
        Section("provenance", "Provenance", "How to repeat this run", origin),
    )
    # The panels come last, as only those that the sections link to have been made.
    title = f"Audit of {subject(report.run)}"
    return framed(title, subtitle(report), top, sections, panels.render())
