"""The condition itself: what the same photos lose when only that condition is changed."""

import numpy as np

from ifef.audit.causes.case import Case
from ifef.audit.causes.result import Cause, Status, judge_share, not_weighed, share_words
from ifef.audit.explanations.doses import paired_change, quotient
from ifef.audit.explanations.findings import knows_backgrounds
from ifef.audit.explanations.result import Explanations
from ifef.audit.search.rules import Conjunction, Term
from ifef.core import formatting
from ifef.core.arrays import Bools
from ifef.core.estimates import Estimate
from ifef.core.evidence.measurements import EditPart
from ifef.core.formatting import counted, listing
from ifef.stats.design_effect import cluster_codes

_LEAST_EDITED = 10
_A_PART = 0.1
"""A condition that an edit shows to cause this much of a gap is not ruled out."""


def weigh_condition(case: Case, explanations: Explanations) -> Cause:
    """Set what an edit does beside the gap. This alone can show a cause."""
    if not case.terms:
        return not_weighed("condition", "This finding names no condition.")
    dark, cluttered = any(map(_is_dark, case.terms)), any(map(_is_cluttered, case.terms))
    if not dark and not cluttered:
        return not_weighed(
            "condition", f"No edit of the photos is matched to {listing(case.columns)}."
        )
    if explanations.status == "not_run":
        why = "This takes edited photos: audit the model itself, without --no-explain."
        return not_weighed("condition", why)
    found = [_darkness(case, explanations)] if dark else []
    if cluttered and knows_backgrounds(explanations):
        found.append(_clutter(case))
    if not found:
        why = "Editing backgrounds takes the objects' boxes or masks, in metadata.csv."
        return not_weighed("condition", why)
    return next((cause for cause in found if cause.status == "supported"), found[0])


def _is_dark(term: Term) -> bool:
    darkest = term.column == "brightness" and term.at_least is None and term.below is not None
    return darkest or (term.column, term.level) == ("lighting", "low")


def _is_cluttered(term: Term) -> bool:
    busiest = term.column == "edge_density" and term.below is None and term.at_least is not None
    return busiest or (term.column, term.level) == ("background", "complex")


def _darkness(case: Case, explanations: Explanations) -> Cause:
    whole = explanations.darkness
    if whole and case.classes.all() and case.columns == ["lighting"]:
        n, cost = whole.n, whole.cost
    else:
        # Darkness changes the other measures of the pixels, so only the class picks the photos.
        n, cost = _change(case, "matched", np.ones(len(case.table), dtype=bool), sign=-1)
    if n < _LEAST_EDITED:
        return not_weighed("condition", "Too few such photos were edited: raise --explain-samples.")
    share = quotient(cost, case.gap)
    status: Status = judge_share(share)
    # The edit matches low light as a whole, and a range of brightness may be darker than that.
    if status == "ruled out" and ("lighting" not in case.columns or (share.low or 0) > _A_PART):
        status = "undecided"
    of = "" if case.class_ is None else f" of {case.table.classes[case.class_]}"
    text = (
        f"Making {counted(n, f'bright {case.noun}')}{of} as dark as the dark ones cost "
        f"{formatting.gap(cost)}{_accounts('darkness', share, status)}."
    )
    return Cause(name="condition", status=status, text=text, share=share)


def _clutter(case: Case) -> Cause:
    n, gain = _change(case, "blur_background", Conjunction(case.terms).rows(case.table), sign=1)
    if n < _LEAST_EDITED:
        return not_weighed("condition", "Too few such photos were edited: raise --explain-samples.")
    share = quotient(gain, case.gap)
    # The seam of an edit can cost as much as the edit wins, so no gain rules nothing out.
    status: Status = "supported" if judge_share(share) == "supported" else "undecided"
    ending = _accounts("clutter", share, status) if status == "supported" else ""
    text = f"Blurring the background of {n:,} such photos won back {formatting.gap(gain)}{ending}."
    return Cause(name="condition", status=status, text=text, share=share)


def _accounts(what: str, share: Estimate, status: Status) -> str:
    verb = "causes" if status == "supported" else "may cause"
    return "" if share.value is None else f", so {what} itself {verb} {share_words(share)}"


def _change(case: Case, edit: str, among: Bools, *, sign: int) -> tuple[int, Estimate]:
    """Return the edited photos of the finding's class, and what the strongest dose won or lost."""
    table, measured = case.table, case.evidence.explanations
    if measured is None or not (part := measured.part(edit, EditPart)):
        return 0, Estimate(None)
    labels = table.y_true[part.rows]
    kept = among[part.rows] & case.classes[labels]
    if not kept.any():
        return 0, Estimate(None)
    rows, clusters = part.rows[kept], cluster_codes(table, case.evidence.cluster)
    changes = sign * ((part.predictions[kept, -1] == labels[kept]) - 1.0 * table.correct[rows])
    related = None if clusters is None else clusters[rows]
    return len(rows), paired_change(changes, np.ones(len(rows)), related)[0]
