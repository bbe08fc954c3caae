"""What a refit writes for use elsewhere: the new model, and weights for retraining."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ifef.core.errors import InputError, UnavailableError
from ifef.data.tables import csv_text
from ifef.inference.graphs.appender import GraphAppender
from ifef.inference.runners.classifier import Classifier
from ifef.inference.runners.feature_runner import FeatureRunner
from ifef.mitigation.onnx_patch import class_probabilities, end_with
from ifef.mitigation.refit.crossfit import CrossFit
from ifef.mitigation.refit.head import KernelHead
from ifef.mitigation.result import Patch
from ifef.workflows.mitigate.model import check_model, spread_rows, stamp_descent
from ifef.workflows.mitigate.photos import Photos


def export_model(
    path: Path,
    runner: FeatureRunner,
    classifier: Classifier,
    head: KernelHead,
    parts: Sequence[Photos],
    seed: int,
) -> tuple[Classifier, Patch]:
    """Write the model, once it has matched the head on some real photos."""
    proto = runner.model.proto()
    tail = GraphAppender(proto)
    old = None if head.old_weights is None else class_probabilities(tail, classifier)
    end_with(tail, head.build(tail, runner.extractor.build(tail), old), runner, classifier.classes)
    images = [parts[0].dataset.image(row) for row in spread_rows(range(len(parts[0].dataset)))]
    features = runner.outputs([runner.resize(image) for image in images])["features"]
    expected = head.probabilities(
        head.kernel(features), classifier.predict(images) if old else None
    )
    learned = np.concatenate([np.asarray(part.table.digests)[part.usable] for part in parts])
    stamp_descent(proto, runner, classifier, "refit", learned, seed)
    try:
        return check_model(path, proto, runner.provider, images, expected)
    except InputError as error:
        raise UnavailableError(
            f"The new model was not kept. {error.cause}", "Refit the fp32 model, or a backbone."
        ) from error


def weights_csv(fitted: CrossFit, part: Photos) -> str:
    """Return a weight for each training photo, or with no ``--train`` for each audited one."""
    rows, table = np.flatnonzero(part.usable), part.table
    return csv_text(
        {
            "file": part.dataset.files[rows],
            "path": [part.dataset.path(row) for row in rows.tolist()],
            "label": np.array(table.classes, dtype=object)[table.y_true[rows]],
            "weight": fitted.sample_weights(len(rows)).round(4),
        }
    )
