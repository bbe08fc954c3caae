"""Test embeddings for associations with groups."""

import io
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.formatting import counted, listing
from ifef.core.storage.folders import check_folder, write_folder
from ifef.core.storage.records import to_json
from ifef.data.predictions.embeddings import EmbeddingTable, read_embeddings
from ifef.data.tables import spelling_warnings
from ifef.embeddings.associations import measure_associations, unit_items
from ifef.embeddings.profiles import GroupPair, attribute_axes, measure_profiles
from ifef.embeddings.removal import Removal, remove_attributes
from ifef.embeddings.result import Associations
from ifef.report.figures.wordbias import draw_wordbias
from ifef.stats.design_effect import cluster_codes
from ifef.stats.partitions import partition
from ifef.workflows.arguments import as_flags, as_names, choose, refuse_flags
from ifef.workflows.audit_folder import load_evidence
from ifef.workflows.overwriting import refuse_overwriting_audit
from ifef.workflows.tabular import is_audit, open_table

MOST_ROWS = 20_000
MOST_GROUPS = 100
MOST_PAIRED = 6
"""Labels whose every pair is tested. More pairs would leave each test little power."""
MOST_PROFILED = 50

_FILES = ("associations.json", "wordbias.png", "projections.npz")


def find_associations(
    source: Any,
    *,
    by: str | Sequence[str] | None = None,
    targets: str | Sequence[str] | None = None,
    between: tuple[str, str] | None = None,
    threshold: float = 0.5,
    label_column: str | None = None,
    item_column: str | None = None,
    embedding_column: str | None = None,
    out: str | Path | None = None,
    seed: int = 0,
) -> Associations:
    """Run the association tests, the probes and the projections.

    ``source`` is an audit folder with embeddings, or a table: a path, a dict of columns or a data
    frame. Each other argument is the ``ifef associations`` flag of its name. Nothing is written
    without ``out``.
    """
    if not 0 < threshold < math.inf:
        raise InputError(f"--threshold is {threshold}.", "Give a number above 0, such as 0.5.")
    if out is not None:
        refuse_overwriting_audit(Path(out))
        check_folder(Path(out), _FILES)
    columns = {
        "label_column": label_column,
        "item_column": item_column,
        "embedding_column": embedding_column,
    }
    name, table, notes, warnings = _open(source, by, columns)
    table = _usable(table, seed, notes, warnings)
    axes = attribute_axes(table)
    _check_groups(table, axes, warnings)
    labels = _labels(table, targets)
    if len(labels) > MOST_PAIRED and targets is None:
        notes.append(
            f"Of {len(labels):,} labels, the {MOST_PAIRED} largest are tested in pairs and up to "
            f"{MOST_PROFILED} are plotted. Choose others with --targets."
        )
    if len(labels) == 1:
        notes.append("With one target there is no pair for WEAT to compare.")
    paired = labels if targets is not None else labels[:MOST_PAIRED]
    tested = axes if between is None else (_axis(table, between),)
    profiled = labels if targets is not None else labels[:MOST_PROFILED]
    profiles, found = measure_profiles(unit_items(table)[0], profiled, threshold=threshold)
    removal = remove_attributes(table, seed=seed)
    result = Associations(
        source=name,
        rows=len(table),
        dimensions=table.vectors.shape[1],
        attributes=tuple(table.attributes),
        seed=seed,
        tests=measure_associations(table, paired, tested, seed=seed),
        threshold=threshold,
        axes=axes,
        profiles=profiles,
        intersectional=found,
        probes=removal.probes,
        directions_removed={k: len(each.directions) for k, each in removal.projections.items()},
        notes=(*notes, *removal.notes),
        warnings=(*warnings, *removal.warnings),
    )
    if out is not None:
        contents = (to_json(result).encode(), draw_wordbias(result), _directions(removal))
        write_folder(Path(out), {n: c for n, c in zip(_FILES, contents, strict=True) if c})
    return result


def _open(
    source: Any, by: str | Sequence[str] | None, columns: dict[str, str | None]
) -> tuple[str, EmbeddingTable, list[str], list[str]]:
    if not is_audit(source):
        table, attributes, doubts = open_table(source, by, expect=["label", *columns.values()])
        read = read_embeddings(table, attributes, **columns)
        doubts += spelling_warnings({columns["label_column"] or "label": read.labels})
        return table.source, read, [*table.notes], doubts
    refuse_flags(as_flags(columns), because="to an audit folder")
    evidence = load_evidence(source)
    predictions = evidence.predictions
    if predictions.embeddings is None:
        raise InputError(
            f"{source} holds no embeddings.", "Run ifef audit again with --embeddings."
        )
    names = as_names(by or ()) or evidence.by
    if not names:
        raise InputError(f"{source} was audited by no attribute.", "Name some with --by.")
    clusters = cluster_codes(predictions, evidence.cluster)
    embeddings = EmbeddingTable(
        vectors=predictions.embeddings,
        labels=Categorical(predictions.y_true, predictions.classes),
        attributes={name: predictions.attribute(name) for name in names},
        items=None if clusters is None else Categorical.from_values(clusters.tolist()),
    )
    return str(source), embeddings, [], []


def _usable(
    table: EmbeddingTable, seed: int, notes: list[str], warnings: list[str]
) -> EmbeddingTable:
    sound = np.isfinite(table.vectors).all(axis=1) & table.vectors.any(axis=1)
    if not sound.all():
        lost = counted(int(np.count_nonzero(~sound)), "row")
        warnings.append(f"Left out {lost} whose embedding is zero or not finite: it has no angle.")
    rows = np.flatnonzero(sound)
    if len(rows) > MOST_ROWS:
        notes.append(f"Using a random {MOST_ROWS:,} of the {len(rows):,} rows.")
        rows = np.sort(np.random.default_rng(seed).choice(rows, MOST_ROWS, replace=False))
    return table.take(rows)


def _check_groups(table: EmbeddingTable, axes: Sequence[GroupPair], warnings: list[str]) -> None:
    constant = [name for name in table.attributes if len(table.levels(name)) < 2]
    problem = f"Fewer than two levels of {listing(constant)} have embeddings"
    if not axes:
        raise InputError(f"{problem}, so there is nothing to compare.", "Name others in --by.")
    if constant:
        warnings.append(f"{problem}, so that was not tested.")
    if (groups := len(partition(table.attributes).groups)) > MOST_GROUPS:
        raise InputError(
            f"The levels of {listing(table.attributes)} form {groups:,} groups, and the limit is "
            f"{MOST_GROUPS}.",
            "Name fewer attributes in --by, or merge levels.",
        )


def _labels(table: EmbeddingTable, targets: str | Sequence[str] | None) -> list[str]:
    """Return the targets as given, or else every label, the largest first."""
    sizes = Counter(table.labels.values().tolist())
    held = sorted(set(sizes) - {MISSING}, key=lambda label: (-sizes[label], label))
    if not held:
        raise InputError("No row has a label.", "Give the rows to test a class or a set's name.")
    chosen = [choose(name, held, kind="label") for name in as_names(targets or ())]
    return list(dict.fromkeys(chosen)) or held


def _axis(table: EmbeddingTable, between: tuple[str, str]) -> GroupPair:
    sides = []
    for side in between:
        group: dict[str, str] = {}
        for term in side.split(","):
            name, equals, level = (part.strip() for part in term.partition("="))
            if not equals:
                raise InputError(
                    f"{term!r} in --between is not attribute=level.",
                    "Write two groups, as in lighting=low,background=simple lighting=high.",
                )
            name = choose(name, list(table.attributes), kind="attribute")
            if name in group:
                raise InputError(f"{side!r} in --between names {name} twice.", "Give it one level.")
            group[name] = choose(level, table.levels(name), kind=f"level of {name}")
        sides.append(group)
    if (table.matching(sides[0]) & table.matching(sides[1])).any():
        raise InputError(
            f"The groups {between[0]} and {between[1]} share rows.",
            "Give them different levels of one attribute.",
        )
    return GroupPair(first=sides[0], second=sides[1])


def _directions(removal: Removal) -> bytes:
    """Return the content of ``projections.npz``, or nothing if there is no projection."""
    if not removal.projections:
        return b""
    buffer = io.BytesIO()
    directions = {name: each.directions for name, each in removal.projections.items()}
    np.savez(buffer, allow_pickle=False, format=1, **directions)
    return buffer.getvalue()
