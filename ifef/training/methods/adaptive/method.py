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
from ifef.mitigation.refit.kernel import (
    LANDMARKS,
    PENALTY,
    SHARPNESS,
    CellRegression,
    NystroemFeatures,
)
from ifef.mitigation.refit.pressure import choose_pressure
from ifef.mitigation.refit.weights import HeldOut, merge_cells, weight_path
from ifef.training.data.augmentations import ORIGINAL, Augmentation
from ifef.training.fitting.heads import cross_entropy, outputs_of
from ifef.training.fitting.task import Epoch, TrainingRun
from ifef.training.methods.adaptive.moves import filling_views, generator_digest, load_generator
from ifef.training.methods.adaptive.pooling import pool_late_layers
from ifef.training.methods.method import Method, note_no_epochs

_FOLDS = 5

MIRROR = Augmentation(name="mirror", edit=lambda image, *_: image[:, ::-1], random=False)


@dataclass(frozen=True)
class AdaptiveOptions:
    """The options of ``bwa-adaptive``."""

    pressure: float | str = "auto"
    """How hard weak cells are lifted. At 0 the model is as accurate as it can be."""
    fill: float = 0.5
    """A weak cell gets at most this many moved copies for each image of an average cell."""
    generator: str = ""
    """``module.function``, from an image, a group and an ``rng`` to an image in that group."""
    landmarks: int = LANDMARKS
    penalty: float = PENALTY

    def __post_init__(self) -> None:
        try:
            valid = self.pressure == "auto" or 0 <= float(self.pressure) <= 100
        except ValueError:
            valid = False
        require("pressure", self.pressure, valid, "auto, or from 0 to 100")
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
    judged = np.sort(rng.permutation(len(photos))[: HeldOut.most_rows(shape)])
    even = np.ones(shape)

    with track("Training", 3) as advance:
        kernel = NystroemFeatures.fit(examples.features[: len(photos)], options.landmarks, rng)
        regression = CellRegression(kernel, folds, cells=sizes.size, penalty=options.penalty)
        similarities = kernel(examples.features)

        def hold_out(fold: int) -> HeldOut:
            layer, rows = regression.solve({fold}), judged[folds[judged] == fold]
            return HeldOut.score(
                similarities, layer, rows, cells=photos.cells, fold=fold, shape=shape
            )

        regression.add(similarities, examples.cells, folds[examples.rows])
        held = HeldOut.join([hold_out(fold) for fold in np.unique(folds[judged]).tolist()])
        advance()
        wanted = _copies_wanted(held.shrunken_accuracy(held.correct(even)), sizes, options.fill)
        if wanted.any() and (moves := filling_views(task, wanted, generator=options.generator)):
            copies = task.examples(photos, moves)
            regression.add(kernel(copies.features), copies.cells, folds[copies.rows])
            held = HeldOut.join([hold_out(fold) for fold in np.unique(held.folds).tolist()])
            log.info("Moved %s into weak cells.", counted(len(copies), "copy", "copies"))
        advance()
        if options.pressure == "auto":
            choice = choose_pressure(held, even)
            weights = choice.weights
            log.info("Held-out folds chose a pressure of %g.", choice.pressure)
        else:
            (weights,) = weight_path(held, even, [float(options.pressure)])
        scaled = weights * held.calibrating_scale(weights)
        top = _top(task, kernel, *(merge_cells(part, scaled) for part in regression.solve()))
        advance()
    _record(task, top, weights, held.losses(held.class_scores(scaled)))
    return top


def _copies_wanted(accuracy: Floats, sizes: Ints, fill: float) -> Ints:
    """Give the weakest cell the whole allowance, and others less as they near the mean."""
    shortfall = np.maximum(np.average(accuracy, weights=sizes) - accuracy, 0)
    return np.asarray(fill * sizes.mean() * shortfall / max(shortfall.max(), 0.01)).astype(np.int64)


def _top(task: TrainingRun, kernel: NystroemFeatures, weights: Floats, bias: Floats) -> Any:
    import keras
    from keras import layers

    features = keras.Input(task.trunk.shape)
    scaled = layers.Rescaling(1 / kernel.spread, -kernel.centre / kernel.spread, dtype="float32")
    similar = layers.Dense(len(kernel.landmarks), "exponential", name="likeness", dtype="float32")
    last = layers.Dense(len(task.classes), name="logits", dtype="float32")
    logits = last(similar(layers.UnitNormalization(dtype="float32")(scaled(features))))
    similar.set_weights([SHARPNESS * kernel.landmarks.T, np.full(similar.units, -SHARPNESS)])
    last.set_weights([weights, bias])
    return keras.Model(features, {"logits": logits})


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
