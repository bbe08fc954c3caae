"""Finding weak slices in every column: split the rows, propose on one part, confirm on the rest."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np

from ifef.audit.cells.groups import Groups, group_rows
from ifef.audit.cells.values import Disparity, Tally
from ifef.audit.search.confirmation import ROWS_A_CELL, HoldoutResult, HoldoutTest
from ifef.audit.search.kmeans import Member, assign_clusters, describe_clusters
from ifef.audit.search.lattice import LEAST_ROWS, Lattice
from ifef.audit.search.naming import find_look
from ifef.audit.search.proposals import Proposal, propose
from ifef.audit.search.rules import Conjunction, Region
from ifef.audit.search.slices import Found, Search, Slice
from ifef.core.arrays import Bools, Ints
from ifef.core.evidence.conditions import NO_CONDITIONS, Conditions
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import listing
from ifef.stats.contrasts import Contrasts
from ifef.stats.intervals import ALPHA, holm, rate

_MOST_SEARCHED = 50_000
"""Enough to see a slice of one row in 2,000. A larger table confirms on all its other rows."""
_MOST_LEVELS = 1_000
_EXAMPLES = 6
_LEAST_LOSS = 0.02
_LEAST_RELATIVE_LOSS = 0.5
"""A slice is worth reading if it loses two points, or adds half as many errors again."""


def find_slices(
    predictions: Predictions,
    by: Sequence[str] = (),
    *,
    seed: int = 0,
    cluster: Ints | None = None,
    alpha: float = ALPHA,
    conditions: Conditions = NO_CONDITIONS,
) -> Found:
    """Search every column for rows that the model gets wrong more often than is already known.

    What the class and the attributes in ``by`` explain counts as known. Rows with equal
    ``cluster`` codes stay on one side of the split. The chance of any false slice is ``alpha``.
    ``conditions`` names the slices, and plays no part in finding them.
    """
    groups = group_rows(predictions, by)
    if cluster is not None:
        cluster = np.unique(cluster, return_inverse=True)[1]
    searched = searched_rows(predictions, seed=seed, cluster=cluster)
    count = int(np.count_nonzero(searched))
    if min(count, len(predictions) - count) < 2 * LEAST_ROWS:
        return Found(Search(notes=("There are too few independent rows to search for slices.",)))
    columns, notes = _searchable(predictions, searched)
    search = Search(
        columns=columns, rows_searched=count, rows_confirming=len(predictions) - count, notes=notes
    )
    regions: list[Member] = []
    if predictions.embeddings is not None:
        assigned = assign_clusters(predictions.embeddings, np.flatnonzero(searched), seed=seed)
        named = (
            replace(each, look=find_look(conditions, assigned == each.number, predictions.y_true))
            for each in describe_clusters(predictions, assigned, columns)
        )
        search = replace(search, clusters=tuple(named))
        regions = [Member(assigned, each) for each in search.clusters]

    slim = replace(predictions, probabilities=None, embeddings=None, files=None, digests=None)
    sample = slim.take(np.flatnonzero(searched))
    if sample.correct.all() or not sample.correct.any():
        return Found(search)
    levels = np.unravel_index(groups.index[searched], groups.shape) if by else ()
    clusters = [(region, region.rows(predictions)[searched]) for region in regions]
    proposals = propose(Lattice(sample, columns), levels, clusters)
    return Found(
        replace(search, rules_tested=sum(each.tested for each in proposals)),
        _confirm(predictions, groups, proposals, ~searched, cluster, alpha, conditions),
    )


def searched_rows(predictions: Predictions, *, seed: int, cluster: Ints | None = None) -> Bools:
    """Pick half the rows by a hash of what identifies them, so that copies stay together."""
    identity = cluster if cluster is not None else predictions.digests
    if identity is None and predictions.files is not None:
        names = map(
            str.encode, predictions.files.tolist(), repeat("utf-8"), repeat("surrogatepass")
        )
        identity = np.fromiter(map(zlib.crc32, names), dtype=np.uint64, count=len(predictions))
    if identity is None:
        identity = np.arange(len(predictions))
    # SplitMix64's finaliser spreads consecutive numbers evenly.
    mixed = identity.astype(np.uint64) + np.random.SeedSequence(seed).generate_state(1, np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    share = min(0.5, _MOST_SEARCHED / max(1, len(predictions)))
    return np.asarray(mixed < np.uint64(share * 2**64))


def _searchable(table: Predictions, searched: Bools) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the columns that can form a slice, and a sentence on the others that vary."""
    columns, left = [], []
    for name, column in table.attributes.items():
        overall = np.bincount(column.codes)
        inside = np.bincount(column.codes[searched], minlength=len(overall))
        levels = np.count_nonzero(overall)
        if 1 < levels <= _MOST_LEVELS and ((inside >= LEAST_ROWS) & (overall > inside)).any():
            columns.append(name)
        elif levels > 1:
            left.append(f"{name} ({levels:,} levels)")
    columns += [name for name in table.scores if name not in table.attributes]
    note = (
        f"Not searched for slices: {listing(left)}. A column needs at most {_MOST_LEVELS:,} "
        f"levels, one of them with {LEAST_ROWS} rows to search and others to confirm on."
    )
    return tuple(columns), (note,) if left else ()


def _confirm(
    table: Predictions,
    groups: Groups,
    proposals: Sequence[Proposal],
    confirming: Bools,
    cluster: Ints | None,
    alpha: float,
    conditions: Conditions,
) -> tuple[Slice, ...]:
    tested = [index for index, each in enumerate(proposals) if each.tested]
    if not tested:
        return ()
    members = [each.region.rows(table) for each in proposals]
    errors = ~table.correct[confirming]
    holdout = HoldoutTest(
        errors,
        table.y_true[confirming],
        replace(groups, index=groups.index[confirming]),
        [rows[confirming] for rows in members],
        None if cluster is None else cluster[confirming],
    )
    outcomes = [
        holdout.test(i, within_cells=not _is_of_cells(proposals[i], groups)) for i in tested
    ]
    least = min(_LEAST_LOSS, _LEAST_RELATIVE_LOSS * float(errors.mean()))
    adjusted = holm([outcome.p_value for outcome in outcomes])
    slices = []
    for i, outcome, p in zip(tested, outcomes, adjusted, strict=True):
        if p <= alpha and (outcome.effect.value or 0) >= least:
            region, outcome = proposals[i].region, replace(outcome, p_value=float(p))
            versus = _versus(table, groups, region, members[i], confirming, outcome.design_effect)
            if (versus.gap.low or 0) > 0:
                found = _slice(proposals[i], outcome, versus, errors, _examples(table, members[i]))
                slices.append(replace(found, look=find_look(conditions, members[i], table.y_true)))
    return tuple(slices)


def _versus(
    table: Predictions, groups: Groups, region: Region, member: Bools, among: Bools, effect: float
) -> Disparity:
    """Set a slice against rows that are like it in class and in the attributes it leaves free."""
    terms, class_ = (region.terms, region.class_) if isinstance(region, Conjunction) else ((), None)
    classes, named = len(table.classes), {term.column for term in terms}
    side = (2 * member + table.correct)[among]
    shape = (classes, *groups.shape, 2, 2)
    cells = np.bincount(4 * groups.cells(table.y_true)[among] + side, minlength=math.prod(shape))
    free = [name not in named for name in groups.attributes]
    if np.count_nonzero(among) < ROWS_A_CELL * np.count_nonzero(cells.reshape(-1, 4).any(axis=1)):
        free = [False] * len(free)
    pooled = tuple(1 + axis for axis, kept in enumerate(free) if not kept)
    strata = cells.reshape(shape).sum(axis=pooled).reshape(classes, -1, 2, 2)
    if class_ is not None:
        strata = strata[[table.classes.index(class_)]]
    strata = strata.reshape(-1, 2, 2)
    (other, own), sizes = strata[:, :, 1].T, strata.sum(axis=2).T
    contrast = Contrasts(*(part[:, None] / effect for part in (own, sizes[1], other, sizes[0])))
    first, second = (float(each.value[0]) for each in contrast.accuracies())
    cuts = [
        (each.column, f"{edge:.15g}")
        for each in terms
        for edge in (each.at_least, each.below)
        if edge is not None
    ]
    mixes = ["classes"] * (class_ is None) + ["groups"] * any(free)
    return Disparity(
        class_=class_,
        group={each.column: each.level_name() for each in terms},
        rule=None if terms else region.text(),
        cut=(cuts[0][0], ":".join(edge for name, edge in cuts if name == cuts[0][0]))
        if cuts
        else None,
        own=Tally(int(own.sum()), int(sizes[1].sum())),
        other=Tally(int(other.sum()), int(sizes[0].sum())),
        against="elsewhere" if class_ is None else "in the rest of that class",
        adjusted=(first, second) if len(strata) > 1 else None,
        adjusted_for=f"mix of {' and '.join(mixes or ['classes'])}",
        gap=contrast.costs()[0],
    )


def _is_of_cells(proposal: Proposal, groups: Groups) -> bool:
    """Whether a rule picks whole cells, which leaves nothing to compare within them."""
    region = proposal.region
    return isinstance(region, Conjunction) and all(
        term.column in groups.attributes and term.at_least is None and term.below is None
        for term in region.terms
    )


def _slice(
    proposal: Proposal,
    outcome: HoldoutResult,
    versus: Disparity,
    errors: Bools,
    examples: Sequence[int],
) -> Slice:
    region = proposal.region
    rest, hits = len(errors) - outcome.rows, outcome.rows - outcome.errors
    rest_hits = len(errors) - np.count_nonzero(errors) - hits
    return Slice(
        rule=region.text(),
        class_=region.class_ if isinstance(region, Conjunction) else None,
        terms=region.terms if isinstance(region, Conjunction) else (),
        method=proposal.method,
        n=outcome.rows,
        share=outcome.rows / len(errors),
        accuracy=rate(hits, outcome.rows, design_effect=outcome.design_effect),
        rest_accuracy=rate(float(rest_hits), rest, design_effect=outcome.design_effect),
        effect=versus.gap,
        versus=versus,
        p_value=outcome.p_value,
        alike=proposal.alike,
        examples=tuple(examples),
    )


def _examples(table: Predictions, member: Bools) -> list[int]:
    wrong = np.flatnonzero(member & ~table.correct)
    surest = np.argsort(-table.confidence(wrong), kind="stable")[:_EXAMPLES]
    return [int(row) for row in wrong[surest]]
