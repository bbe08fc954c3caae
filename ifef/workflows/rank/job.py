"""Measure group parity in a ranking, and repair it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ifef.audit.cells.groups import MAX_GROUPS
from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError, unknown_name
from ifef.core.formatting import counted, listing
from ifef.data.tables import write_csv
from ifef.rankings.causal import SCORE, CausalGraph, counterfactual_scores
from ifef.rankings.graph_files import read_graph
from ifef.rankings.parity import measure_parity, rows_beaten
from ifef.rankings.result import Ranking, Repair
from ifef.rankings.summary import pairs_reversed, summarise_top
from ifef.rankings.swaps import MAX_ROWS, swap_to_parity
from ifef.rankings.top_k import mildest, select_top, sweep_penalties
from ifef.stats.partitions import Partition, partitions
from ifef.workflows.arguments import choose, refuse_flags
from ifef.workflows.overwriting import check_csv
from ifef.workflows.rank.inputs import Candidates, read_candidates

METHODS = ("swap", "top-k", "causal")
MAX_GAP = 0.1


def rank_rows(
    *sources: Any,
    by: str | Sequence[str] | None = None,
    class_: str | None = None,
    score_column: str | Sequence[str] | None = None,
    id_column: str | None = None,
    ascending: bool = False,
    top: int | None = None,
    method: str | None = None,
    max_gap: float | None = None,
    penalty: float | None = None,
    graph: str | Path | None = None,
    out: str | Path | None = None,
    seed: int = 0,
) -> Ranking:
    """Rank rows by their score, measure the parity of that order, and re-rank with ``method``.

    ``sources`` is one table (a path, a dict of columns or a data frame), or audit folders of the
    same images. Each other argument is the ``ifef rank`` flag of its name.
    """
    _check_method(method, top, max_gap, penalty, graph)
    if out is not None:
        check_csv(Path(out), inputs=[*sources, graph])
    rows = read_candidates(
        sources,
        by,
        class_=class_,
        score_column=score_column,
        id_column=id_column,
        ascending=ascending,
    )
    parts = _partitions(rows, top)
    sign = -1 if rows.ascending else 1
    shown = rows.scores[0]
    scores = sign * shown
    if len(rows.scores) > 1:
        shown = scores = np.mean([rows_beaten(sign * each) for each in rows.scores], axis=0)
    rng = np.random.default_rng(seed)
    # A file is often sorted by group, so its own order must not settle ties.
    shuffled = rng.permutation(len(scores))
    before: Ints = shuffled[np.argsort(-scores[shuffled], kind="stable")]
    groups_in_order = parts[-1].index[before]
    sweep = (
        sweep_penalties(scores[before], groups_in_order, top) if top and method == "top-k" else ()
    )
    after, setting, reached = before, None, None
    if method == "swap":
        setting = MAX_GAP if max_gap is None else max_gap
        after, reached = _swapped(before, parts, setting, rows.warnings)
    elif method == "top-k" and top:
        setting = mildest(sweep).penalty if penalty is None else penalty
        chosen, selection = select_top(scores[before], groups_in_order, top, penalty=setting)
        after = np.concatenate([before[np.sort(chosen)], np.delete(before, chosen)])
        reached = selection.meets_four_fifths
    elif method == "causal":
        after = shuffled[np.argsort(-_moved(rows, scores, graph)[shuffled], kind="stable")]
    if ties := len(scores) - len(np.unique(scores)):
        rows.notes.append(
            f"Scores repeat in {counted(ties, 'row')}. A tied pair counts a half, and a seeded "
            "shuffle orders it."
        )
    places = repair = summary = None
    if method is not None:
        places = -np.argsort(after).astype(float)
        repair = Repair(
            method=method,
            setting=setting,
            reached=reached,
            pairs_reversed=pairs_reversed(scores[after]),
            unmoved_at_top=int(np.append(before == after, False).argmin()),
        )
    if top is not None:
        new_top = after[:top] if method else None
        summary = summarise_top(shown, parts[-1], before[:top], new_top, rows.relevant, sweep)
    result = Ranking(
        sources=rows.sources,
        ranked_by=rows.ranked_by,
        rows=len(scores),
        seed=seed,
        parity=measure_parity(scores, parts, rng=rng, after=places, relevant=rows.relevant),
        top=summary,
        repair=repair,
        order=tuple(rows.ids[after].tolist()),
        notes=tuple(rows.notes),
        warnings=tuple(rows.warnings),
    )
    if out is not None:
        _write(Path(out), rows, shown, before, after)
    return result


def _check_method(
    method: str | None, top: int | None, max_gap: float | None, penalty: float | None, graph: object
) -> None:
    if method is not None and method not in METHODS:
        raise unknown_name("method", method, METHODS)
    settings = zip(METHODS, ("--max-gap", "--penalty", "--graph"), strict=True)
    for (owner, flag), value in zip(settings, (max_gap, penalty, graph), strict=True):
        if method != owner:
            refuse_flags({flag: value}, because=f"without --method {owner}")
    if method == "top-k" and top is None:
        raise InputError("--method top-k needs to know k.", "Add it, as in --top 100.")
    if max_gap is not None and not 0 <= max_gap <= 1:
        raise InputError(f"--max-gap is {max_gap}.", "Give a share from 0 to 1, such as 0.1.")
    if penalty is not None and not 0 <= penalty < math.inf:
        raise InputError(f"--penalty is {penalty}.", "Give a number, 0 or more.")


def _partitions(rows: Candidates, top: int | None) -> list[Partition]:
    size = len(rows.ids)
    if top is not None and not 1 <= top <= size:
        raise InputError(
            f"--top is {top:,}, and there are {counted(size, 'row')}.", "Give 1 to that."
        )
    parts = partitions(rows.attributes)
    groups = len(parts[-1].groups)
    if not 2 <= groups <= MAX_GROUPS:
        raise InputError(
            f"The levels of {listing(rows.attributes)} form {counted(groups, 'group')}, and "
            f"parity needs 2 to {MAX_GROUPS:,}.",
            "Name other attributes in --by.",
        )
    return parts


def _swapped(
    order: Ints, parts: list[Partition], max_gap: float, warnings: list[str]
) -> tuple[Ints, bool]:
    if len(order) > MAX_ROWS:
        raise InputError(
            f"--method swap takes up to {MAX_ROWS:,} rows, and there are {len(order):,}.",
            "Give it the part of the list that is seen, or use top-k or causal.",
        )
    order, reached = swap_to_parity(order, [part.index for part in parts], max_gap=max_gap)
    if not reached:
        warnings.append(
            f"Swapping could not bring every gap within {max_gap:g}, so this is the nearest order "
            "that it met. Raise --max-gap, or merge the smallest groups."
        )
    return order, reached


def _moved(rows: Candidates, scores: Floats, path: str | Path | None) -> Floats:
    graph = CausalGraph({SCORE: list(rows.attributes)})
    if path is not None:
        known = list(dict.fromkeys([SCORE, *rows.attributes, *rows.ranked_by, *rows.columns]))

        def spell(name: str) -> str:
            column = choose(name, known, kind=f"column for {path} named")
            return SCORE if rows.ranked_by == (column,) else column

        graph = read_graph(path, attributes=rows.attributes, spell=spell)
    numeric = [name for name in graph.ordered() if name not in rows.attributes]
    columns = {name: scores if name == SCORE else rows.numbers(name) for name in numeric}
    return counterfactual_scores(columns, rows.attributes, graph)


def _write(path: Path, rows: Candidates, scores: Floats, before: Ints, after: Ints) -> None:
    columns: dict[str, Any] = {
        "rank": range(1, len(after) + 1),
        "rank_by_score": np.argsort(before)[after] + 1,
        "score": scores[after],
    }
    own = {rows.id_name: rows.ids, **{n: c.values() for n, c in rows.attributes.items()}}
    for name, values in own.items():
        columns[f"input_{name}" if name.lower() in columns else name] = values[after]
    write_csv(path, columns)
