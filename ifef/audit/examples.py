"""Which mistakes a report shows, and in what order."""

from collections.abc import Sequence

from ifef.audit.causes.result import Diagnosis
from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.values import Disparity
from ifef.audit.diagnostics.mistakes import MOST_EXAMPLES, surest_mistakes
from ifef.audit.gate.policy import cells_named
from ifef.audit.search.slices import Slice
from ifef.core.evidence.predictions import Predictions

_FIRST_EXAMPLES = 36


def example_rows(
    predictions: Predictions,
    counts: CellCounts,
    affected: Disparity | None,
    slices: Sequence[Slice],
    causes: Sequence[Diagnosis],
) -> list[int]:
    """Order the mistakes so that the first, which get pictures, show what the report is about."""
    ranked_rows = surest_mistakes(predictions, counts)
    first = []
    if affected is not None and set(affected.group) <= set(counts.groups.attributes):
        cells = cells_named(counts, affected.class_, affected.group)
        first = ranked_rows[cells.flat[counts.index[ranked_rows]]][:_FIRST_EXAMPLES].tolist()
    of_slices = (row for found in slices for row in found.examples)
    doubtful = (x.row for each in causes if each.lead for x in each.lead.examples[:_FIRST_EXAMPLES])
    return list(dict.fromkeys([*first, *of_slices, *doubtful, *ranked_rows.tolist()]))[
        :MOST_EXAMPLES
    ]
