"""Apply a saved post-processor to new predictions, which need no labels."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ifef.core.arrays import Floats
from ifef.core.errors import InputError
from ifef.core.formatting import listing
from ifef.data.tables import write_csv
from ifef.mitigation.methods.registry import METHODS
from ifef.mitigation.postprocessor import PostProcessor, left_alone, read_postprocessor
from ifef.mitigation.result import Corrected
from ifef.workflows.arguments import as_flags, refuse_flags
from ifef.workflows.mitigate.fit import POSTPROCESSOR
from ifef.workflows.mitigate.model import AuditedModel, load_classifier_audit
from ifef.workflows.mitigate.new_rows import NewRows, read_new_rows
from ifef.workflows.overwriting import check_csv
from ifef.workflows.tabular import is_audit


def apply_postprocessor(
    postprocessor: str | Path,
    predictions: Any,
    *,
    out: str | Path | None = None,
    prediction_column: str | None = None,
    score_column: str | None = None,
    head: str | None = None,
    cache: bool = True,
    seed: int | None = None,
) -> Corrected:
    """Correct the predictions in an audit folder or in any table that ``audit_predictions`` takes.

    ``out`` is a CSV file, which can be audited if the table has labels. No row's result depends on
    the others. A randomised rule draws afresh, or with a ``seed`` from that and the row's cells.
    """
    path = Path(postprocessor)
    processor = read_postprocessor(path / POSTPROCESSOR if path.is_dir() else path)
    spec = METHODS[processor.method]
    if out is not None:
        check_csv(Path(out), inputs=[predictions])
    if is_audit(predictions):
        given = as_flags({"prediction_column": prediction_column, "score_column": score_column})
        refuse_flags(given, because="to an audit folder")
        rows = _from_audit(predictions, processor, head, cache)
    else:
        refuse_flags({"--head": head}, because="to a table")
        rows = read_new_rows(predictions, processor, prediction_column, score_column)
    table, columns, warnings = rows.table, rows.columns, rows.warnings
    outputs, usable = processor.outputs(table)
    if not usable.any():
        known = "; ".join(f"{each.name}: {listing(each.levels)}" for each in processor.attributes)
        raise InputError(
            "No row can be corrected: each lacks a score, or has a level that the fit never saw.",
            (f"The levels are {known}." if known else "Check the scores and the embeddings."),
        )
    warnings += left_alone(usable)
    chosen = outputs.argmax(axis=1)
    if spec.randomised:
        draws: Floats = np.random.default_rng(seed).random(len(table))
        # A file of format 1 still gives, for a seed, the draws that it always gave.
        draws = draws if seed is None or processor.format == 1 else _own_draws(rows, seed)
        chosen = (outputs.cumsum(axis=1)[:, :-1] <= draws[:, None]).sum(axis=1)
    chosen = np.where(usable, chosen, table.y_pred)
    names = np.array([*table.classes, None], dtype=object)[chosen].tolist()
    outputs[~usable] = np.nan if table.probabilities is None else table.probabilities[~usable]
    if out is not None:
        scores = {f"p_{name}": outputs[:, k].round(8) for k, name in enumerate(table.classes)}
        write_csv(
            Path(out), {**columns, "prediction": names, **({} if spec.randomised else scores)}
        )
    return Corrected(
        method=processor.method,
        classes=table.classes,
        predictions=tuple(names),
        probabilities=None if spec.randomised else tuple(map(tuple, outputs.tolist())),
        changed=int(np.count_nonzero(chosen != table.y_pred)),
        warnings=tuple(warnings),
    )


def _own_draws(rows: NewRows, seed: int) -> Floats:
    """Return a uniform number for each row, from its cells. Equal rows each get their own."""
    table, seen, draws = rows.table, Counter[str](), []
    cells = [column for name, column in sorted(rows.columns.items()) if name != rows.label]
    scores = [] if table.probabilities is None else [table.probabilities[:, -1].round(6)]
    for row in zip(table.y_pred, *scores, *cells, strict=True):
        key = repr(list(map(str, row)))
        seen[key] += 1
        digest = hashlib.blake2b(f"{seed} {seen[key]} {key}".encode(), digest_size=6).digest()
        draws.append(int.from_bytes(digest) / 2**48)
    return np.array(draws)


def _from_audit(
    folder: str | Path, processor: PostProcessor, head: str | None, cache: bool
) -> NewRows:
    evidence = load_classifier_audit(folder, head)
    table, warnings = evidence.predictions, []
    if table.classes != processor.classes:
        raise InputError(
            f"The audit in {folder} has the classes {listing(table.classes)}, but the "
            f"post-processor has {listing(processor.classes)}.",
            "Give an audit of the same model.",
        )
    ours, theirs = processor.attribute_settings, evidence.run.attribute_settings
    if ours and theirs and ours != theirs:
        flags = listing(f"{flag} {value}" for flag, value in as_flags(ours).items())
        raise InputError(
            f"The audit in {folder} used other thresholds than the post-processor was fitted with, "
            "so its groups mean something else.",
            f"Audit again with {flags}.",
        )
    models = {evidence.run.model_sha256, processor.model_sha256}
    if None not in models and len(models) > 1:
        warnings.append("The post-processor was fitted to another model than this audit's.")
    if METHODS[processor.method].needs_embeddings:
        table = AuditedModel(evidence, cache=cache).with_embeddings()
    columns: dict[str, Iterable[object]] = {} if table.files is None else {"file": table.files}
    columns["label"] = np.array(table.classes, dtype=object)[table.y_true]
    columns |= {name: column.values() for name, column in table.attributes.items()}
    return NewRows(table, columns | dict(table.scores), "label", warnings)
