"""The steps of ``bwa-adaptive``: fit, find the weak cells, fill them, refit, and weight them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import require
from ifef.core.formatting import counted, listing
from ifef.core.progress import log, track
from ifef.data.datasets.splits import stratified_folds
from ifef.training.data.augmentations import ORIGINAL, Augmentation
from ifef.training.fitting.heads import cross_entropy, outputs_of
from ifef.training.fitting.task import Epoch, TrainingRun
from ifef.training.methods.adaptive.kernel import CellRegression, NystroemFeatures
from ifef.training.methods.adaptive.moves import filling_views, generator_digest, load_generator
from ifef.training.methods.adaptive.pooling import pool_late_layers
from ifef.training.methods.adaptive.weights import (
    adapt_weights,
    calibrating_scale,
    class_scores,
    shrunken_accuracy,
)
from ifef.training.methods.method import Method, note_no_epochs

_FOLDS = 5
_MOST_SCORES = 20_000_000
"""Held-out scores to keep, one for each photo and cell. Past this, the photos are sampled."""

MIRROR = Augmentation(name="mirror", edit=lambda image, *_: image[:, ::-1], random=False)


@dataclass(frozen=True)
class AdaptiveOptions:
    """The options of ``bwa-adaptive``."""

    pressure: float = 15.0
    """How hard cells are evened out. At 0 the model is as accurate as it can be."""
    fill: float = 0.5
    """A weak cell gets at most this many moved copies for each image of an average cell."""
    generator: str = ""
    """``module.function``, from an image, a group and an ``rng`` to an image in that group."""
    landmarks: int = 2048
    penalty: float = 0.6

    def __post_init__(self) -> None:
        require("pressure", self.pressure, 0 <= self.pressure <= 100, "from 0 to 100")
        require("fill", self.fill, 0 <= self.fill <= 10, "from 0 to 10")
        require("landmarks", self.landmarks, 16 <= self.landmarks <= 8192, "from 16 to 8,192")
        require("penalty", self.penalty, self.penalty > 0, "above 0")
        if self.generator:
            load_generator(self.generator)


def fit_adaptive(task: TrainingRun, views: Sequence[Augmentation]) -> Any:
    """Return the top. All that adapts is cross-validated within the training photos."""
    note_no_epochs(task)
    photos, options, rng = task.train, task.options, np.random.default_rng(task.seed)
    sizes = photos.cell_counts()
    shape = (sizes.shape[0], sizes.shape[1])
    folds = stratified_folds(photos.cells, seed=task.seed, folds=_FOLDS, groups=photos.families)
    examples = task.examples(photos, views)
    originals = examples.features[: len(photos)]
    judged = np.sort(rng.permutation(len(photos))[: _MOST_SCORES // sizes.size])
    cells, labels = photos.cells[judged], photos.labels[judged]

    with track("Training", 3) as advance:
        likeness = NystroemFeatures.fit(originals, options.landmarks, rng)
        regression = CellRegression(
            likeness, cells=sizes.size, folds=_FOLDS, penalty=options.penalty
        )
        regression.add(examples.features, examples.cells, folds[examples.rows])
        scores = regression.held_out(originals[judged], folds[judged])
        advance()
        right = class_scores(scores, np.ones(shape)).argmax(axis=1) == labels
        wanted = _copies_wanted(shrunken_accuracy(right * 1.0, cells, shape), sizes, options.fill)
        if wanted.any() and (moves := filling_views(task, wanted, generator=options.generator)):
            copies = task.examples(photos, moves)
            regression.add(copies.features, copies.cells, folds[copies.rows])
            scores = regression.held_out(originals[judged], folds[judged])
            log.info("Moved %s into weak cells.", counted(len(copies), "copy", "copies"))
        advance()
        weights = adapt_weights(scores, cells, shape, pressure=options.pressure)
        weights *= (scale := calibrating_scale(class_scores(scores, weights), labels))
        top = _top(task, likeness, *(class_scores(part, weights) for part in regression.solve()))
        advance()
    _record(task, top, weights / scale, cross_entropy(class_scores(scores, weights), labels))
    return top


def _copies_wanted(accuracy: Floats, sizes: Ints, fill: float) -> Ints:
    """Give the weakest cell the whole allowance, and others less as they near the mean."""
    shortfall = np.maximum(np.average(accuracy, weights=sizes) - accuracy, 0)
    return np.asarray(fill * sizes.mean() * shortfall / max(shortfall.max(), 0.01)).astype(np.int64)


def _top(task: TrainingRun, likeness: NystroemFeatures, kernel: Floats, bias: Floats) -> Any:
    import keras

    features = keras.Input(task.trunk.shape)
    last = keras.layers.Dense(len(task.classes), name="logits", dtype="float32")
    top = keras.Model(features, {"logits": last(likeness.layers(features))})
    last.set_weights([kernel, bias])
    return top


def _record(task: TrainingRun, top: Any, weights: Floats, held_out_losses: Floats) -> None:
    names, val = task.train.cell_names(), task.examples(task.val)
    heaviest = np.argsort(-weights.ravel(), kind="stable")[:3]
    log.info(
        "Heaviest cells: %s.", listing(f"{names[c]} ({weights.flat[c]:.1f})" for c in heaviest)
    )
    logits = outputs_of(top, val.features)
    accuracy = float(np.mean(logits.argmax(axis=1) == val.labels))
    loss, val_loss = float(held_out_losses.mean()), float(cross_entropy(logits, val.labels).mean())
    task.ledger.epochs.append(Epoch(loss, val_loss, accuracy, kept=True))


BWA_ADAPTIVE = Method(
    name="bwa-adaptive",
    summary="Cell weights and augmentation that follow cross-validated gaps, on a stronger head.",
    views=lambda photos, options: (ORIGINAL, MIRROR),
    fit=fit_adaptive,
    options=AdaptiveOptions(),
    needs_attributes=True,
    pooling=pool_late_layers,
    user_code=lambda options: generator_digest(options.generator) if options.generator else "",
)
