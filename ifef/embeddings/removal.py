"""How readable each attribute is from the embeddings, before and after each projection."""

from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Ints
from ifef.core.errors import InputError
from ifef.core.estimates import Estimate
from ifef.core.evidence.columns import MISSING
from ifef.data.datasets.splits import stratified_split
from ifef.data.predictions.embeddings import EmbeddingTable
from ifef.embeddings.probes import probe_accuracy
from ifef.embeddings.projections import Projection, fit_josec, fit_nullspace
from ifef.stats.partitions import partition

MIN_ROWS = 80
"""Fewer would leave under 20 rows to score a probe on."""

PROJECTIONS = {"josec": fit_josec, "nullspace": fit_nullspace}


@dataclass(frozen=True, kw_only=True)
class Probe:
    """The balanced accuracy of a linear probe for some attributes, or for the label."""

    attributes: tuple[str, ...]
    """Empty for the label, which a projection should keep."""
    n: int
    chance: float | None
    before: Estimate
    after: dict[str, Estimate]
    """By projection."""


@dataclass(frozen=True, eq=False)
class Removal:
    """The projections that could be fitted, and what they did."""

    projections: dict[str, Projection]
    probes: tuple[Probe, ...]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def remove_attributes(table: EmbeddingTable, *, seed: int) -> Removal:
    """Fit the projections on half of the rows, train probes on a quarter, and score on the rest.

    A probe that was trained on the rows that a projection was fitted to would find nothing by
    construction, whatever is left in other rows.
    """
    table = table.take(table.known(table.attributes))
    if len(table) < MIN_ROWS:
        cause = f"{len(table)} rows have every attribute, and they need {MIN_ROWS}"
        return Removal({}, (), notes=(f"The projections and probes were not run: {cause}.",))
    groups = partition(table.attributes).index
    cells = table.labels.codes.astype(np.int64) * (groups.max() + 1) + groups
    related = None if table.items is None else table.items.codes
    fit, train, test = stratified_split(cells, seed=seed, groups=related, shares=(2, 1, 1)).values()
    z = np.asarray(table.vectors, dtype=np.float64)
    columns = [column.take(fit) for column in table.attributes.values()]
    projections: dict[str, Projection] = {}
    warnings: list[str] = []
    for name, fit_projection in PROJECTIONS.items():
        try:
            projections[name] = fit_projection(z[fit], columns, classes=table.labels.codes[fit])
            warnings += projections[name].warnings
        except InputError as error:
            warnings.append(f"No {name} projection: {error.cause}")
    wanted: dict[tuple[str, ...], Ints] = {(n,): c.codes for n, c in table.attributes.items()}
    wanted.setdefault(tuple(table.attributes), groups)
    if len(set(table.labels.values()) - {MISSING}) > 1:
        wanted[()] = table.labels.codes
    views = {name: projection.apply(z) for name, projection in projections.items()}
    probes = []
    for attributes, codes in wanted.items():
        (before, chance), *after = (
            probe_accuracy(view[train], codes[train], view[test], codes[test])
            for view in (z, *views.values())
        )
        later = {name: accuracy for name, (accuracy, _) in zip(views, after, strict=True)}
        probes.append(
            Probe(attributes=attributes, n=len(test), chance=chance, before=before, after=later)
        )
    return Removal(projections, tuple(probes), warnings=tuple(warnings))
