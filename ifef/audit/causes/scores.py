"""The two causes that show in the model's scores: an operating point, and doubtful labels."""

import numpy as np

from ifef.audit.causes.case import Case
from ifef.audit.causes.result import Cause, judge_share, not_weighed, share_words
from ifef.audit.cells.groups import plain_name
from ifef.audit.diagnostics.mistakes import describe_rows
from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.evidence.predictions import NO_PREDICTION
from ifef.core.formatting import counted, percent
from ifef.stats.intervals import ALPHA, ratio, z_score

_NO_SCORES = "This takes the model's class probabilities, and the audit has none."
_LEAST_OTHERS = 20
"""A threshold that is set on fewer rows of the other classes is luck."""
_LEAST_RIGHT = 10
_MOST_OF_A_GAP = 0.7
"""Any weakness gives some sure mistakes and some near misses, so these causes must show more."""
_SURE_ANYWAY = 0.4
"""Where mistakes elsewhere are this often sure, beside right answers, sureness says nothing."""
MOST_DOUBTFUL = 50


def weigh_operating_point(case: Case) -> Cause:
    """Move one class's threshold within the group, and measure the gap again.

    The threshold is set on the other classes' rows alone, to give as many false alarms as there are
    elsewhere. So the rows that it wins back play no part in the choice.
    """
    scores = case.table.probabilities
    if scores is None:
        return not_weighed("operating_point", _NO_SCORES)
    if case.evidence.head and case.evidence.head.within_one:
        return not_weighed("operating_point", "This takes predictions that are judged exactly.")
    class_ = _costliest_class(case) if case.class_ is None else case.class_
    name, inside = plain_name(case.table.classes[class_], {}), np.flatnonzero(case.inside)
    margin, runner_up = _margins(scores, case.rows[inside], case.y_pred[inside], class_)
    others = np.sort(margin[case.y_true[inside] != class_])[::-1]
    allowed, error = _false_alarms(case, class_)
    if len(others) < _LEAST_OTHERS or np.isnan(allowed):
        text = f"Too few {case.noun}s of other classes are there to set a threshold for {name} on."
        return not_weighed("operating_point", text)

    def won_back(false_alarms: float) -> float:
        threshold = others[int(np.clip(false_alarms, 0, len(others) - 1))]
        said = case.y_pred.copy()
        said[inside] = np.where(margin > threshold, class_, runner_up)
        return (case.gap.value or 0.0) - (case.shortfall(said == case.y_true).value or 0.0)

    radius = z_score(ALPHA) * error
    value, *ends = (won_back(allowed + step) for step in (0, -radius, radius))
    moved = min(abs(value), 0.5)
    luck = z_score(ALPHA) * np.sqrt(case.effect * moved * (1 - moved) / case.own.sum())
    below, above = np.hypot([value - min(value, *ends), max(value, *ends) - value], luck).tolist()
    share = case.share(value, value - below, value + above)
    status = judge_share(share, least=_MOST_OF_A_GAP)
    place, usual = (
        (f" where {case.where}", "elsewhere") if case.terms else ("", "the average class")
    )
    result = f"set for as many false alarms as {usual}, wins back {share_words(share)}"
    text = f"A new threshold for {name}{place}, {result}."
    if status == "supported":
        text = f"The model ranks {name} well{place}: a new threshold, {result}."
    return Cause(name="operating_point", status=status, text=text, share=share)


def _costliest_class(case: Case) -> int:
    """Return the class with the most errors beyond those that it has elsewhere."""
    counts = case.contrast(case.correct, case.own, case.rest, case.y_true)
    excess = counts.totals * ratio(counts.rest_hits, counts.rest_totals) - counts.hits
    return int(np.nan_to_num(excess).argmax())


def _margins(scores: Floats, rows: Ints, said: Ints, class_: int) -> tuple[Floats, Ints]:
    """Return how far one class leads the best of the others, and which that is."""
    runner_up, first = said.copy(), np.flatnonzero(said == class_)
    rivals = scores[rows[first]]
    rivals[:, class_] = -np.inf
    runner_up[first] = rivals.argmax(axis=1)
    own, rival = (np.log(np.maximum(scores[rows, k], 1e-37)) for k in (class_, runner_up))
    return np.where(said == NO_PREDICTION, -np.inf, own - rival), runner_up


def _false_alarms(case: Case, class_: int) -> tuple[float, float]:
    """Return the false alarms that the group would have at the usual rate, and their error."""
    other = case.y_true != class_
    counts = case.contrast(
        case.y_pred == class_, other & case.inside, other & ~case.inside, case.y_true
    )
    if case.terms:
        pooled = ratio(counts.rest_hits.sum(), counts.rest_totals.sum())
        rates = np.where(
            counts.rest_totals > 0, ratio(counts.rest_hits, counts.rest_totals), pooled
        )
        spread = 1 + ratio(counts.totals.sum(), counts.rest_totals.sum())
    else:
        errors = ratio(np.bincount(case.y_true, ~case.correct), np.bincount(case.y_true))
        rates, spread = np.nanmean(errors) / max(len(case.table.classes) - 1, 1), np.ones(())
    allowed = case.effect * float(np.sum(counts.totals * rates))
    return allowed, float(np.sqrt(case.effect * (allowed + 1) * spread))


def weigh_labels(case: Case) -> Cause:
    """Count the mistakes of which the model is as sure as of its median right answer.

    A right answer under a wrong label is as sure as any other, so half of those pass that mark.
    A model's own mistakes seldom do.
    """
    if case.table.probabilities is None:
        return not_weighed("labels", _NO_SCORES)
    confidence = case.table.confidence(case.rows)
    elsewhere = ~case.inside if case.terms else case.rest
    right, wrong = elsewhere & case.correct, ~case.correct & (case.y_pred != NO_PREDICTION)
    if not right.any():
        return not_weighed("labels", "There are no right answers elsewhere to compare with.")
    sure = confidence >= np.median(confidence[right])
    usual = _rate(sure, right)
    anyway = (np.count_nonzero(sure & wrong & elsewhere) + 0.5) / (np.sum(wrong & elsewhere) + 3)
    if usual > 0.9 or anyway >= _SURE_ANYWAY * usual:
        why = "The model is often sure of its mistakes everywhere, so that points to no label."
        return not_weighed("labels", why)
    excess = case.shortfall(~(sure & wrong))
    share = case.share(*((x or 0.0) / usual for x in (excess.value, excess.low, excess.high)))
    status = judge_share(share, least=_MOST_OF_A_GAP)
    doubtful = np.flatnonzero(sure & wrong & case.own)
    doubtful = doubtful[np.argsort(-confidence[doubtful], kind="stable")]
    mistakes = counted(np.count_nonzero(case.own & wrong), "mistake")
    text = f"In {len(doubtful):,} of these {mistakes} the model is as sure as when it is right"
    if (wrong & elsewhere).any():
        text += f" (elsewhere in {percent(_rate(sure, wrong & elsewhere))})"
    text += f", so wrong labels could account for {share_words(share)}."
    if status == "supported" and not _otherwise_as_usual(case, sure):
        status = "undecided"
        text += " But its other answers there differ too, as those of a biased model would."
    rows = [] if status == "ruled out" else case.rows[doubtful[:MOST_DOUBTFUL]].tolist()
    return Cause(
        name="labels",
        status=status,
        text=text,
        share=share,
        examples=tuple(describe_rows(case.evidence, case.counts, rows)),
    )


def _otherwise_as_usual(case: Case, sure: Bools) -> bool:
    """Whether the model's right answers show no trace of the group, which labels cannot leave.

    A biased model is sure of its mistakes too. But it is then less sure where it gets the same
    class right, and more sure of the group's other classes.
    """
    right, others = case.correct, ~case.own & ~case.rest
    if np.count_nonzero(case.own & right) < _LEAST_RIGHT:
        return False
    less = case.contrast(sure, case.own & right, case.rest & right, case.strata)
    sides = (others & right & case.inside, others & right & ~case.inside)
    more = case.contrast(~sure, *sides, case.y_true)
    return bool(min(less.p_values()[0], more.p_values()[0]) > ALPHA / 2)


def _rate(event: Bools, among: Bools) -> float:
    return np.count_nonzero(event & among) / np.count_nonzero(among)
