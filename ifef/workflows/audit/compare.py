"""Compare two audits of the same images."""

from pathlib import Path

from ifef.audit.cells.groups import group_name
from ifef.audit.compare.comparison import Comparison, Flip, Paired, compare_paired, list_flips
from ifef.core.storage.folders import check_folder, write_folder
from ifef.core.storage.records import to_json
from ifef.data.tables import csv_text
from ifef.report.html.comparison import render_comparison
from ifef.workflows.audit_folder import load_evidence

_FILES = ("comparison.json", "comparison.html", "flips.csv")


def compare_audits(
    before: str | Path, after: str | Path, *, out: str | Path | None = None
) -> Comparison:
    """Return the paired changes from one audit folder to another, in the later one's cells.

    ``out`` gets them as JSON and HTML, and every image that flipped as CSV.
    """
    if out is not None:
        check_folder(Path(out), _FILES)
    old, new = load_evidence(before), load_evidence(after)
    paired = Paired.of(old, new)
    comparison = compare_paired(paired, old, new)
    if out is not None:
        flips = _flips_csv(list_flips(paired))
        contents = (to_json(comparison), render_comparison(comparison, new.pictures), flips)
        write_folder(Path(out), dict(zip(_FILES, contents, strict=True)), keep_others=True)
    return comparison


def _flips_csv(flips: list[Flip]) -> str:
    return csv_text(
        {
            "row": [flip.row for flip in flips],
            "file": [flip.file for flip in flips],
            "label": [flip.class_ for flip in flips],
            "group": [group_name(flip.group) for flip in flips],
            "before": [flip.before for flip in flips],
            "after": [flip.after for flip in flips],
            "change": ["fixed" if flip.fixed else "broken" for flip in flips],
        }
    )
