"""Compare two audits of the same images."""

from dataclasses import replace
from pathlib import Path

from ifef.audit.cells.groups import group_name
from ifef.audit.compare.comparison import Comparison, Flip, compare_paired, list_flips
from ifef.audit.compare.paired import Paired
from ifef.audit.gate.policy import BUILT_IN
from ifef.audit.heads.changes import judge_changes
from ifef.core.evidence.evidence import Evidence, Picture
from ifef.core.storage.folders import check_folder, write_folder
from ifef.core.storage.records import to_json
from ifef.data.tables import csv_text
from ifef.report.html.comparison import render_comparison
from ifef.workflows.audit_folder import load_tables

_FILES = ("comparison.json", "comparison.html", "flips.csv")


def compare_audits(
    before: str | Path, after: str | Path, *, out: str | Path | None = None, images: bool = True
) -> Comparison:
    """Return the paired changes from one audit folder to another, in the later one's cells.

    ``out`` gets them as JSON and HTML, and every image that flipped as CSV. With ``images``, the
    page shows those that the audits pictured.
    """
    if out is not None:
        check_folder(Path(out), _FILES)
    judged = judge_changes(load_tables(before), load_tables(after), BUILT_IN["regression"])
    old, new, paired, decision = judged.before, judged.after, judged.paired, judged.decision
    comparison = replace(
        compare_paired(paired, old, new),
        head=judged.head,
        verdict=decision.verdict,
        reason=decision.reason,
        affected=decision.affected,
    )
    if out is not None:
        flips = _flips_csv(list_flips(paired))
        pictures = _pictures(comparison, paired, old, new) if images else {}
        contents = (to_json(comparison), render_comparison(comparison, pictures), flips)
        write_folder(Path(out), dict(zip(_FILES, contents, strict=True)), keep_others=True)
    return comparison


def _pictures(
    comparison: Comparison, paired: Paired, old: Evidence, new: Evidence
) -> dict[int, Picture]:
    """Return each flip's picture, by its later row. An audit pictures its own mistakes."""
    pictures = {}
    for flip in comparison.flips:
        earlier = int(paired.pairing.earlier_rows[paired.pairing.rows.searchsorted(flip.row)])
        if picture := old.pictures.get(earlier) if flip.fixed else new.pictures.get(flip.row):
            pictures[flip.row] = picture
    return pictures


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
