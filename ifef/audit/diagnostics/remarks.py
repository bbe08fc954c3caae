"""Warnings and notes that follow from an audit's counts."""

from ifef.audit.cells.counts import CellCounts
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import listing
from ifef.core.remarks import Remark


def degenerate_warnings(evidence: Evidence, counts: CellCounts) -> list[str]:
    """Warn of predictions that would make an even result meaningless."""
    if len(evidence.predictions.classes) < 2:
        return []
    never = [n for n, row in zip(counts.classes, counts.predicted, strict=True) if not row.any()]
    if not never:
        return []
    return [
        Remark(
            f"The model never predicts {listing(never)}, so precision there is undefined.",
            "A model that is wrong everywhere shows no gap.",
        )
    ]


def cluster_notes(evidence: Evidence, counts: CellCounts) -> list[str]:
    """Say how many independent rows the related ones are worth."""
    if counts.clustering.clusters is None:
        return []
    worth = len(evidence.predictions) / counts.clustering.overall()
    noun = "rows" if evidence.detections is None else "objects"
    return [
        f"{noun.capitalize()} with the same {evidence.cluster} are related (correlation "
        f"{counts.clustering.correlation:.2f}), so the {len(evidence.predictions):,} {noun} count "
        f"as about {worth:,.0f} independent ones, and intervals are wider."
    ]
