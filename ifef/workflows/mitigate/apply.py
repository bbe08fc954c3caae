"""Apply a saved post-processor to new predictions, which need no labels."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import listing
from ifef.data.predictions import read_predictions
from ifef.data.predictions.outcomes import LABEL_COLUMNS, PREDICTION_COLUMNS
from ifef.data.predictions.reading import FILE_COLUMNS
from ifef.data.tables import Table, as_table, write_csv
from ifef.mitigation.methods.registry import METHODS
from ifef.mitigation.postprocessor import PostProcessor, left_alone, read_postprocessor
from ifef.mitigation.result import Corrected
from ifef.workflows.arguments import as_flags, refuse_flags
from ifef.workflows.audit_folder import load_evidence
from ifef.workflows.mitigate.fit import POSTPROCESSOR
from ifef.workflows.mitigate.model import AuditedModel
from ifef.workflows.overwriting import check_csv
from ifef.workflows.tabular import is_audit


def apply_postprocessor(
    postprocessor: str | Path,
    predictions: Any,
    *,
    out: str | Path | None = None,
    prediction_column: str | None = None,
    score_column: str | None = None,
    cache: bool = True,
    seed: int | None = None,
) -> Corrected:
    """Correct the predictions in an audit folder or in any table that ``audit_predictions`` takes.

    ``out`` is a CSV file, which can be audited if the table has labels. Without a ``seed`` a
    randomised rule draws afresh, as it must when it is called on a few rows at a time.
    """
    path = Path(postprocessor)
    processor = read_postprocessor(path / POSTPROCESSOR if path.is_dir() else path)
    spec = METHODS[processor.method]
    if out is not None:
        check_csv(Path(out), inputs=[predictions])
    if is_audit(predictions):
        given = as_flags({"prediction_column": prediction_column, "score_column": score_column})
        refuse_flags(given, because="to an audit folder")
        table, columns, warnings = _from_audit(predictions, processor, cache)
    else:
        table, columns, warnings = _from_table(
            predictions, processor, prediction_column, score_column
        )
    outputs, usable = processor.outputs(table)
    if not usable.any():
        known = "; ".join(f"{each.name}: {listing(each.levels)}" for each in processor.attributes)
        raise InputError(
            "No row can be corrected: each lacks a score, or has a level that the fit never saw.",
            (f"The levels are {known}." if known else "Check the scores and the embeddings."),
        )
    warnings += left_alone(usable)
    chosen = _draw(outputs, seed) if spec.randomised else outputs.argmax(axis=1)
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


def _draw(chances: Floats, seed: int | None) -> Ints:
    draws = np.random.default_rng(seed).random((len(chances), 1))
    return np.asarray((chances.cumsum(axis=1)[:, :-1] <= draws).sum(axis=1))


def _from_audit(
    folder: str | Path, processor: PostProcessor, cache: bool
) -> tuple[Predictions, dict[str, Iterable[object]], list[str]]:
    evidence = load_evidence(folder)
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
    return table, columns | dict(table.scores), warnings


def _from_table(
    source: Any, processor: PostProcessor, prediction_column: str | None, score_column: str | None
) -> tuple[Predictions, dict[str, Iterable[object]], list[str]]:
    by = [attribute.name for attribute in processor.attributes]
    given = as_table(source, expect=[*PREDICTION_COLUMNS, "score", *by])
    label = given.find(*LABEL_COLUMNS)
    evidence = read_predictions(
        _with_stand_in_labels(given, label, processor.classes[0]),
        by=by,
        classes=processor.classes,
        prediction_column=prediction_column,
        score_column=score_column,
    )
    table = evidence.predictions
    if METHODS[processor.method].needs_probabilities and table.probabilities is None:
        cause = " ".join((f"{given.source} has no usable probabilities.", *evidence.warnings))
        raise InputError(
            f"{cause}", "Give p_<class> columns or a binary score, and no row of totals."
        )
    # The old predictions and scores stay behind, or an audit of the result would take them up.
    kept = [given.find(*FILE_COLUMNS), label]
    kept += [given.find(name) for name in (*table.attributes, *table.scores)]
    columns: dict[str, Iterable[object]] = {
        name: given.texts(name) for name in given.names if name in kept and given.is_plain(name)
    }
    return table, columns, list(evidence.warnings)


def _with_stand_in_labels(table: Table, label: str | None, class_: str) -> Table:
    """Give every row one label. The reader needs them, and nothing here may depend on them."""
    arrow = table.arrow if label is None else table.arrow.drop_columns([label])
    return replace(table, arrow=arrow.append_column("label", pa.repeat(class_, len(table))))
