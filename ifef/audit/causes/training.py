"""The two causes that lie in the training set: scarcity, and a shortcut."""

from dataclasses import dataclass, replace

import numpy as np

from ifef.audit.causes.case import Case
from ifef.audit.causes.result import Cause, Status, not_weighed
from ifef.audit.cells.groups import plain_name
from ifef.audit.search.rules import Conjunction, Term
from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.evidence.columns import MISSING
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import counted, listing, percent
from ifef.stats.intervals import ALPHA, ratio, wilson, z_score

_SCARCE = 0.5
"""A share, or odds, at most this part of what it is set against."""
_SCARCE_IN_CLASS = 2 / 3
_RARE = 0.25
"""Of an even split. So small a share may be too little, even where the audit's is as small."""
_FEW_ROWS = 30
_FAVOURED = 1.5
_LEAST_KNOWN = 0.5


@dataclass(frozen=True, eq=False)
class _Seen:
    """The training rows that have a value in each of the finding's columns."""

    labels: Ints
    inside: Bools
    groups: Ints
    """Each row's combination of levels in those columns. A number has two: in range, and out."""
    sizes: Floats
    """(2, K) the rows of each class outside the finding's group, and inside it."""


def weigh_training(case: Case) -> tuple[Cause, Cause]:
    """Return scarcity and the shortcut."""
    seen = _seen(case)
    if isinstance(seen, str):
        return not_weighed("scarcity", seen), not_weighed("shortcut", seen)
    scarcity, (shortcut, both_ways) = _scarcity(case, seen), _shortcut(case, seen)
    if both_ways and scarcity.status == "supported":
        # A tie that runs both ways makes its exceptions scarce, so that is the same fact.
        text = f"{scarcity.text} That is the shortcut's other side."
        scarcity = replace(scarcity, status="undecided", text=text)
    if scarcity.status == shortcut.status == "supported":
        text = f"{shortcut.text} But too few training examples can have the same effect."
        shortcut = replace(shortcut, status="undecided", text=text)
    return scarcity, shortcut


def _seen(case: Case) -> _Seen | str:
    """Return the training rows, or a sentence on why they cannot be counted."""
    training = case.evidence.training
    if case.evidence.detections is not None:
        return "A detector's training set is not read."
    if training is None:
        return "Give the audit --train or --train-labels to weigh this."
    if absent := [x for x in case.columns if x not in (*training.attributes, *training.scores)]:
        remedy = "Add it" if case.evidence.run.train else "Add it, or give --train the images"
        return f"The training table has no {listing(absent)}. {remedy}."
    for term in case.terms:
        if (column := training.attributes.get(term.column)) and not term.rows(training).any():
            audited = {*case.table.attributes[term.column].levels, MISSING}
            if others := [level for level in column.levels if level not in audited]:
                return (
                    f"Training has no {term.column} {term.level_name()}, unless that is what it "
                    f"calls {listing(others, most=3)}. If not, it needs such examples."
                )
    known, groups = np.ones(len(training), dtype=bool), np.zeros(len(training), dtype=np.int64)
    for term in case.terms:
        if term.level != MISSING:
            known &= ~Term(column=term.column, level=MISSING).rows(training)
        codes = _levels(term, training)
        groups = groups * (int(codes.max()) + 1) + codes
    if known.mean() < _LEAST_KNOWN:
        return f"Only {percent(known.mean())} of the training rows have {listing(case.columns)}."
    labels, inside = training.y_true[known], Conjunction(case.terms).rows(training)[known]
    size = len(training.classes)
    sizes = np.bincount(inside * size + labels, minlength=2 * size).reshape(2, size)
    return _Seen(labels, inside, groups[known], sizes.astype(np.float64))


def _levels(term: Term, table: Predictions) -> Ints:
    column = table.attributes.get(term.column)
    return term.rows(table).astype(np.int64) if column is None else column.codes


def _scarcity(case: Case, seen: _Seen) -> Cause:
    """Set the finding's share of training against its share of the audit."""
    of_class = seen.sizes[:, case.classes]
    count, total = int(of_class[1].sum()), len(seen.labels)
    low, high = (float(limit) / case.own_share for limit in wilson(count, total))
    text = (
        f"{case.subject} are {percent(count / total)} of training ({count:,} of {total:,}), "
        f"against {percent(case.own_share)} here."
    )
    parts = np.count_nonzero(np.bincount(seen.groups)) if case.terms else 1
    even = case.classes.sum() / (seen.sizes.any(axis=0) | case.classes).sum() / parts
    rare = count / total <= _RARE * even
    scarce = count / total <= _SCARCE * case.own_share and high < 1
    if scarce and case.terms and not case.classes.all():
        # A class that is scarce everywhere does not say why one of its groups does worse.
        in_class = ratio(count, of_class.sum(), otherwise=1) / (case.own_share / case.class_share)
        if in_class > _SCARCE_IN_CLASS:
            return Cause(name="scarcity", text=f"{text} But the rest of that class is as scarce.")
    status: Status = "undecided"
    if scarce or (rare and count < _FEW_ROWS):
        status = "supported"
    elif low > _SCARCE and not rare:
        status = "ruled out"
    return Cause(name="scarcity", status=status, text=text)


def _shortcut(case: Case, seen: _Seen) -> tuple[Cause, bool]:
    """Return the cause, and whether it is supported and its tie runs both ways."""
    if not case.terms:
        why = "This finding names no attribute for the class to go with."
        return not_weighed("shortcut", why), False
    if not seen.sizes.sum(axis=1).all():
        text = f"Training has no {case.noun}s where {case.where}, or no others, to learn one from."
        return Cause(name="shortcut", status="ruled out", text=text), False
    outside, inside = seen.sizes / seen.sizes.sum(axis=1, keepdims=True)
    slighted = case.classes & ((inside * _FAVOURED < outside) | (case.class_ is not None))
    if not slighted.any():
        text = f"In training, the classes are mixed much alike where {case.where} and elsewhere."
        return Cause(name="shortcut", status="ruled out", text=text), False
    names = listing(np.array(case.table.classes)[slighted], most=3)
    name = plain_name(names, {}) if slighted.sum() == 1 else f"the share of {names}"
    tie = (
        f"In training, {name} is {percent(inside[slighted].sum())} of the {case.noun}s where "
        f"{case.where}, against {percent(outside[slighted].sum())} elsewhere"
    )
    table = np.array([seen.sizes[:, slighted].sum(axis=1), seen.sizes[:, ~slighted].sum(axis=1)])
    odds, low, high = _odds_ratio(table)
    if odds > _SCARCE or high >= 1:
        status: Status = "ruled out" if low > _SCARCE else "undecided"
        return Cause(name="shortcut", status=status, text=f"{tie}."), False
    favoured = ~slighted & (inside >= _FAVOURED * outside) & (inside > 0)
    if not (follows := _errors_follow(case, slighted, favoured)):
        return Cause(name="shortcut", text=f"{tie}, but the errors do not clearly follow."), False
    both_ways = _runs_both_ways(seen, favoured if favoured.any() else ~slighted)
    return Cause(name="shortcut", status="supported", text=f"{tie}, and {follows}."), both_ways


def _odds_ratio(table: Floats) -> tuple[float, float, float]:
    """Return the first row's odds in the second column over those in the first (Woolf's limits)."""
    (a, b), (c, d) = table + 0.5
    radius = z_score(ALPHA / 2) * np.sqrt(np.sum(1 / (table + 0.5)))
    value, low, high = (b * c / (a * d) * np.exp([0, -radius, radius])).tolist()
    return value, low, high


def _errors_follow(case: Case, slighted: Bools, favoured: Bools) -> str | None:
    """Say how the predictions lean as training does, if either of two tests shows that they do.

    A model that merely knows some rows poorly errs in every direction. One that has learnt the tie
    sends its mistakes to the group's usual classes, and makes fewer of the opposite kind there.
    """
    # The extra entry lets NO_PREDICTION, which is -1, index as no class.
    said_slighted, said_favoured = (np.append(x, False)[case.y_pred] for x in (slighted, favoured))
    member = slighted[case.y_true]
    wrong = member & ~case.correct
    toward = case.contrast(~said_favoured, wrong & case.inside, wrong & ~case.inside, case.y_true)
    away = case.contrast(said_slighted, ~member & case.inside, ~member & ~case.inside, case.y_true)
    if toward.p_values(mid=True)[0] <= ALPHA / 2:
        there, elsewhere = (1 - rate.value[0] for rate in toward.accuracies())
        names = listing(np.array(case.table.classes)[favoured], most=3)
        return (
            f"the errors follow: {percent(there)} of them there go to {names}, which training "
            f"favours, against {percent(elsewhere)} elsewhere"
        )
    if away.p_values(mid=True)[0] <= ALPHA / 2:
        there, elsewhere = (rate.value[0] for rate in away.accuracies())
        others = counted(np.count_nonzero(~member & case.inside), f"other {case.noun}")
        return (
            f"the errors follow: the model also gives that answer to only {percent(there)} of the "
            f"{others} there, against {percent(elsewhere)} elsewhere"
        )
    return None


def _runs_both_ways(seen: _Seen, favoured: Bools) -> bool:
    """Whether the classes that the group favours are scarce in some other group of training."""
    groups, member = seen.groups[~seen.inside], favoured[seen.labels]
    sizes, members = np.bincount(groups), np.bincount(groups, member[~seen.inside])
    return bool((wilson(members, sizes)[1] <= _SCARCE_IN_CLASS * member.mean()).any())
