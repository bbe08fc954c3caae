"""The rows to rank, from audit folders or from a user's table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ifef.audit.compare.row_matching import pair_rows
from ifef.core.arrays import Floats, Ints, Texts
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import counted, listing
from ifef.workflows.arguments import as_names, choose, refuse_flags
from ifef.workflows.audit_folder import load_evidence
from ifef.workflows.tabular import is_audit, open_table


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidates:
    """N rows with one or more scores each."""

    sources: tuple[str, ...]
    ids: Texts
    id_name: str
    ranked_by: tuple[str, ...]
    scores: list[Floats]
    ascending: bool
    """Whether a lower score is better."""
    attributes: dict[str, Categorical]
    relevant: Ints | None
    """1 for a row that truly has the class."""
    columns: tuple[str, ...]
    """What a causal graph may name."""
    numbers: Callable[[str], Floats]
    notes: list[str]
    warnings: list[str]


def read_candidates(
    sources: Sequence[Any],
    by: str | Sequence[str] | None,
    *,
    class_: str | None,
    score_column: str | Sequence[str] | None,
    id_column: str | None,
    ascending: bool,
) -> Candidates:
    """Read one table, or audit folders."""
    if sources and all(map(is_audit, sources)):
        flags = {"--score-column": score_column, "--id-column": id_column, "--ascending": ascending}
        refuse_flags(flags, because="to an audit folder")
        return _from_audits(sources, by, class_=class_)
    if len(sources) != 1:
        raise InputError(
            "Give one table, or any number of audit folders.",
            "To merge the rankings in a table, name their columns: --score-column a,b.",
        )
    refuse_flags({"--class": class_}, because="to a table")
    return _from_table(
        sources[0], by, score_column=score_column, id_column=id_column, ascending=ascending
    )


def _from_table(
    source: Any,
    by: str | Sequence[str] | None,
    *,
    score_column: str | Sequence[str] | None,
    id_column: str | None,
    ascending: bool,
) -> Candidates:
    """Read a table with a row for each item."""
    wanted = as_names(score_column or ())
    table, attributes, warnings = open_table(source, by, expect=["score", *wanted, id_column])
    names = [table.require(name) for name in wanted] or [
        table.require("score", remedy="Name the one to rank by with --score-column.")
    ]
    scores = [table.numbers(name, allow_missing=False) for name in names]

    def finite(name: str, column: Floats) -> Floats:
        if np.isinf(column).any():
            place = table.place(np.isinf(column).argmax())
            raise InputError(f"{place} has an infinite {name}.", "Give a finite number.")
        return column

    for name, column in zip(names, scores, strict=True):
        looks_ranked = "rank" in name.lower() or name.lower() in ("position", "place")
        if looks_ranked and not ascending and finite(name, column).min() in (0, 1):
            warnings.append(f"A higher {name} counts as better. If 1 is the best, add --ascending.")
    identifier = table.require(id_column) if id_column else table.find("id", "file", "item", "name")
    numbers = np.arange(1, len(table) + 1).astype(str).astype(object)
    ids = numbers if identifier is None else table.texts(identifier)
    if repeats := len(ids) - len(set(ids)):
        warnings.append(
            f"The column {identifier!r} repeats itself in {counted(repeats, 'row')}. Every row is "
            "ranked as an item of its own, in one list."
        )
    return Candidates(
        sources=(table.source,),
        ids=ids,
        id_name=identifier or "row",
        ranked_by=tuple(names),
        scores=[finite(name, column) for name, column in zip(names, scores, strict=True)],
        ascending=ascending,
        attributes=attributes,
        relevant=None,
        columns=table.names,
        numbers=lambda name: finite(name, table.numbers(name, allow_missing=False)),
        notes=list(table.notes),
        warnings=warnings,
    )


def _from_audits(
    folders: Sequence[str | Path], by: str | Sequence[str] | None, *, class_: str | None
) -> Candidates:
    """Rank the rows that all the audits scored, by each one's probability of a class."""
    audits = [load_evidence(folder) for folder in folders]
    first = audits[0].predictions
    if class_ is None and len(first.classes) != 2:
        raise InputError(
            "An audit's rows are ranked by the probability of one class.",
            f"Name it with --class: {listing(first.classes, most=20)}.",
        )
    class_ = choose(class_ or first.classes[1], first.classes, kind="class")
    pairs = zip(audits, folders, strict=True)
    scores = np.array([_scores(audit, folder, class_, audits[0]) for audit, folder in pairs])
    scored = np.isfinite(scores).all(axis=0)
    rows = first.take(scored)
    lost = max(len(each.predictions) for each in audits) - len(rows)
    names = as_names(by or ()) or audits[0].by
    if not names:
        raise InputError(f"{folders[0]} was audited by no attribute.", "Name some with --by.")
    warnings = [f"Left out {counted(lost, 'row')} that not every audit scored."] if lost else []
    if audits[0].cluster:
        warnings.append(f"Intervals and p-values ignore that rows share a {audits[0].cluster}.")

    def numbers(name: str) -> Floats:
        if not np.isfinite(rows.scores[name]).all():
            raise InputError(
                f"Some rows of {folders[0]} have no {name}.", "Leave it out of the graph."
            )
        return rows.scores[name]

    row_numbers = (np.flatnonzero(scored) + 1).astype(str).astype(object)
    return Candidates(
        sources=tuple(map(str, folders)),
        ids=row_numbers if rows.files is None else rows.files,
        id_name="row" if rows.files is None else "file",
        ranked_by=tuple(f"P({class_})" + f" in {f}" * (len(folders) > 1) for f in folders),
        scores=list(scores[:, scored]),
        ascending=False,
        attributes={name: rows.attribute(name) for name in names},
        relevant=(rows.y_true == first.classes.index(class_)).astype(int),
        columns=tuple(rows.scores),
        numbers=numbers,
        notes=[],
        warnings=warnings,
    )


def _scores(audit: Evidence, folder: object, class_: str, first: Evidence) -> Floats:
    """Return an audit's probabilities in the order of the first audit's rows, or NaN."""
    pairing = None if audit is first else pair_rows(audit, first)
    table = audit.predictions if pairing is None else pairing.before
    if table.probabilities is None:
        raise InputError(
            f"{folder} holds predictions but no probabilities, so its rows have no order.",
            "Audit a table with p_<class> columns or a score, or rank the table itself.",
        )
    column = table.classes.index(choose(class_, table.classes, kind=f"class in {folder} named"))
    aligned = np.full(len(first.predictions), np.nan)
    aligned[slice(None) if pairing is None else pairing.rows] = table.probabilities[:, column]
    return aligned
