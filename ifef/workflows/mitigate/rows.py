"""Keeping the rows that a post-processor is fitted on apart from those that it is judged on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ifef.audit.cells.groups import group_rows
from ifef.core.arrays import Bools, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import counted
from ifef.data.datasets.pooling import column_text
from ifef.data.datasets.splits import stratified_folds
from ifef.mitigation.grouping import Attribute
from ifef.stats.design_effect import cluster_codes
from ifef.workflows.mitigate.model import AuditedModel


@dataclass(frozen=True, eq=False, kw_only=True)
class FitAndHoldout:
    """The rows to fit on, and the fresh ones to report on."""

    fitted: Predictions
    attributes: tuple[Attribute, ...]
    """As the fitted side has them."""
    fresh: Predictions
    binned: Predictions
    """The fresh rows, with a numeric attribute in the fitted side's bins."""
    clusters: Ints | None
    """Of the fresh rows."""
    notes: tuple[str, ...]


def divide_rows(
    audited: AuditedModel,
    by: Sequence[str],
    *,
    fit_on: Evidence | None,
    embeddings: bool,
    seed: int,
) -> FitAndHoldout:
    """Fit on the audit ``fit_on``, or else on half of the rows. ``embeddings`` gets those too."""

    def table_of(model: AuditedModel) -> Predictions:
        return model.with_embeddings() if embeddings else model.evidence.predictions

    evidence, notes = audited.evidence, []
    clusters = cluster_codes(evidence.predictions, evidence.cluster)
    # First, so that a bad name or a wrong audit is refused before any model runs again.
    columns = {name: evidence.predictions.attribute(name) for name in by}
    if fit_on is None:
        seen = fitting_half(evidence.predictions, by, clusters, seed)
        table = source = table_of(audited)
        fitted = table.take(seen)
    else:
        other = fit_on
        _check_same_model(other, evidence)
        group_rows(other.predictions, by)
        seen = _shared_rows(evidence.predictions, other.predictions, evidence.cluster)
        if seen.any():
            notes.append(
                f"The report leaves out {counted(seen.sum(), 'row')} that --fit-on shares."
            )
        table = table_of(audited)
        fitted = source = table_of(replace(audited, evidence=other, data=None))
    attributes = tuple(Attribute.of(source, name) for name in by)
    # The report shows the groups that the rule was fitted to, not the fresh rows' own quartiles.
    cuts = {each.name: each.edges for each in attributes if each.edges is not None}
    recut = replace(table, cuts={**table.cuts, **cuts})
    columns |= {name: recut.attribute(name) for name in cuts}
    return FitAndHoldout(
        fitted=fitted,
        attributes=attributes,
        fresh=table.take(~seen),
        binned=replace(table, attributes={**table.attributes, **columns}).take(~seen),
        clusters=None if clusters is None else clusters[~seen],
        notes=tuple(notes),
    )


def fitting_half(table: Predictions, by: Sequence[str], clusters: Ints | None, seed: int) -> Bools:
    """Pick half of each cell. Related rows, or else copies of a file, stay together."""
    related = clusters if clusters is not None else table.digests
    if related is None and table.files is not None and all(table.files):
        related = np.unique(table.files.astype(str), return_inverse=True)[1]
    cells = group_rows(table, by).cells(table.y_true)
    return np.asarray(stratified_folds(cells, seed=seed, folds=2, groups=related) == 0)


def _check_same_model(other: Evidence, evidence: Evidence) -> None:
    """Refuse to fit on an audit whose scores or groups mean something else."""
    ours, theirs = evidence.run, other.run
    for what, first, second in (
        (
            "has other classes, or another order of them",
            evidence.predictions.classes,
            other.predictions.classes,
        ),
        ("is of another model", ours.model_sha256, theirs.model_sha256),
        ("used another recipe", ours.preprocess, theirs.preprocess),
        ("used other thresholds", ours.attribute_settings, theirs.attribute_settings),
    ):
        # An audit of a table does not know the last three.
        if first and second and first != second:
            raise InputError(
                f"The audit that --fit-on names {what}.",
                "Give --fit-on an audit of the same model, with the same flags, on other rows.",
            )


def _shared_rows(table: Predictions, fitted: Predictions, cluster: str | None) -> Bools:
    """Mark the rows that the fit has seen, or seen a relative of."""
    if table.digests is not None and fitted.digests is not None:
        shared = np.isin(table.digests, fitted.digests)
    elif table.files is not None and fitted.files is not None:
        names = set(fitted.files) - {""}
        shared = np.array([name in names for name in table.files])
    else:
        same = np.array_equal((table.y_true, table.y_pred), (fitted.y_true, fitted.y_pred))
        shared = np.full(len(table), same)
    if cluster:
        seen = set(column_text(fitted, cluster)) - {"", MISSING}
        shared |= np.array([name in seen for name in column_text(table, cluster)])
    if shared.all():
        raise InputError(
            "Every row of the audit is in --fit-on too, so none is left to report on.",
            "Leave --fit-on out, or give it an audit of other rows.",
        )
    return shared
