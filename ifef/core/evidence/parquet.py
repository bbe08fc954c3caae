"""``predictions.parquet``: the predictions table on disk, readable by any Parquet tool."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.predictions import AUDIT_COLUMNS, NO_PREDICTION, Predictions
from ifef.core.formatting import stored_text
from ifef.core.storage.records import check_format

PREDICTIONS_FORMAT = 2
"""Format 2 adds cuts and boxes. A table with neither is format 1, which every release reads."""

_VALUES_A_GROUP = 1 << 23
"""Rows go out in groups of about this many numbers, so that writing needs little memory."""


def write_predictions(predictions: Predictions, path: Path) -> None:
    """Write the table. Its schema's metadata keeps the order of classes and levels."""
    vectors = (predictions.probabilities, predictions.embeddings)
    width = 8 + len(predictions.scores) + sum(v.shape[1] for v in vectors if v is not None)
    step = max(_VALUES_A_GROUP // width, 1)
    has_boxes = predictions.boxes is not None
    names = _stored_names(predictions, _own_columns(has_boxes))
    levels = {names[name]: column.levels for name, column in predictions.attributes.items()}
    layout = {
        "format": PREDICTIONS_FORMAT if predictions.cuts or has_boxes else 1,
        "boxes": has_boxes,
        "cuts": dict(predictions.cuts),
        "classes": predictions.classes,
        "attributes": levels,
        "renamed": {stored: name for name, stored in names.items() if stored != name},
    }
    schema = _table(predictions, slice(1), names).schema.with_metadata({"ifef": json.dumps(layout)})
    coded = ["label", "prediction", *levels]
    with pq.ParquetWriter(path, schema, use_dictionary=coded, write_statistics=False) as writer:
        for start in range(0, len(predictions), step):
            writer.write_table(_table(predictions, slice(start, start + step), names))


def _own_columns(has_boxes: bool) -> tuple[str, ...]:
    return (*AUDIT_COLUMNS, "box") if has_boxes else AUDIT_COLUMNS


def _stored_names(predictions: Predictions, ours: tuple[str, ...]) -> dict[str, str]:
    """Give a user's column that is called like one of ours a name of its own in the file."""
    names = {name: name for name in (*predictions.attributes, *predictions.scores)}
    for name in set(names) & set(ours):
        while names[name] in ours or list(names.values()).count(names[name]) > 1:
            names[name] += "_"
    return names


# Arrays are built from buffers, because Arrow's own converters import pandas where it is
# installed, which takes longer than the rest of a small audit.


def _numbers(values: NDArray[Any], *, known: Bools | None = None) -> Any:
    validity = None if known is None else pa.py_buffer(np.packbits(known, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _texts(texts: Iterable[str]) -> Any:
    encoded = [stored_text(text) for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def _coded(codes: Ints, levels: tuple[str, ...]) -> Any:
    indices = _numbers(codes.astype(np.int32, copy=False), known=codes != NO_PREDICTION)
    return pa.DictionaryArray.from_arrays(indices, _texts(levels))


def _vectors(matrix: Floats) -> Any:
    return pa.FixedSizeListArray.from_arrays(_numbers(matrix.ravel()), matrix.shape[1])


def _table(predictions: Predictions, rows: slice, names: dict[str, str]) -> Any:
    columns = {}
    if predictions.files is not None:
        columns["file"] = _texts(predictions.files[rows])
    columns["label"] = _coded(predictions.y_true[rows], predictions.classes)
    columns["prediction"] = _coded(predictions.y_pred[rows], predictions.classes)
    if predictions.probabilities is not None:
        columns["probabilities"] = _vectors(predictions.probabilities[rows])
    for name, score in predictions.scores.items():
        columns[names[name]] = _numbers(score[rows])
    for name, attribute in predictions.attributes.items():
        columns[names[name]] = _coded(attribute.codes[rows], attribute.levels)
    if predictions.digests is not None:
        columns["digest"] = _numbers(predictions.digests[rows])
    if predictions.embeddings is not None:
        columns["embedding"] = _vectors(predictions.embeddings[rows])
    if predictions.boxes is not None:
        columns["box"] = _vectors(predictions.boxes[rows])
    return pa.Table.from_arrays(list(columns.values()), names=list(columns))


def read_stored_predictions(path: Path, *, remedy: str) -> Predictions:
    """Read back exactly what ``write_predictions`` wrote."""
    with pq.ParquetFile(path) as file:
        table = file.read()
    layout = json.loads(table.schema.metadata[b"ifef"])
    check_format(layout, newest=PREDICTIONS_FORMAT, source=path, remedy=remedy)
    classes, renamed = tuple(layout["classes"]), layout["renamed"]
    has_boxes = layout.get("boxes", False)

    def plain(name: str) -> Any:
        return table[name].to_numpy() if name in table.column_names else None

    def matrix(name: str) -> Any:
        if name not in table.column_names:
            return None
        parts = [chunk.flatten().to_numpy(zero_copy_only=False) for chunk in table[name].chunks]
        return np.concatenate(parts).reshape(len(table), -1)

    return Predictions(
        classes=classes,
        y_true=_codes(table["label"], classes),
        y_pred=_codes(table["prediction"], classes),
        probabilities=matrix("probabilities"),
        attributes={
            renamed.get(name, name): Categorical(_codes(table[name], levels), tuple(levels))
            for name, levels in layout["attributes"].items()
        },
        scores={
            renamed.get(name, name): plain(name)
            for name in table.column_names
            if name not in (*_own_columns(has_boxes), *layout["attributes"])
        },
        cuts={name: tuple(edges) for name, edges in layout.get("cuts", {}).items()},
        files=plain("file"),
        digests=plain("digest"),
        embeddings=matrix("embedding"),
        boxes=matrix("box") if has_boxes else None,
    )


def _codes(column: Any, levels: tuple[str, ...]) -> Ints:
    """Parquet renumbers a dictionary in every row group, so map each back to our order."""
    number = {level: code for code, level in enumerate(_texts(levels).to_pylist())}
    parts = []
    for chunk in column.chunks:
        codes = [*(number[level] for level in chunk.dictionary.to_pylist()), NO_PREDICTION]
        indices = np.nan_to_num(chunk.indices.to_numpy(zero_copy_only=False), nan=-1)
        parts.append(np.array(codes, dtype=np.int32)[indices.astype(np.intp)])
    return np.concatenate(parts)
