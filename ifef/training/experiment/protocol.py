"""Which images an experiment trains on and which it scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Skipped
from ifef.core.evidence.predictions import Predictions, predicted_classes
from ifef.core.storage.cache import cache_key
from ifef.core.storage.digests import digest
from ifef.data.datasets.locations import folder_name
from ifef.data.datasets.splits import stratified_folds, stratified_split
from ifef.data.images.decode import UnreadableImageError
from ifef.training.data.corpus import VAL_SHARES, Corpus
from ifef.training.data.images import Photos
from ifef.training.experiment.summary import mean_cost
from ifef.training.fitting.export import run_exported
from ifef.training.methods.method import Method
from ifef.training.trainer import Cost, Trainer


@dataclass(frozen=True, eq=False)
class Scores:
    """What one method made of the scored images, with one seed."""

    predictions: Predictions
    cost: Cost
    model: bytes | None
    """None for folds, where no one model made all the predictions."""


@dataclass(frozen=True, eq=False)
class Protocol:
    """Score on the ``test`` or ``val`` split, or out of ``folds`` folds of train and val."""

    corpus: Corpus
    split: str
    folds: int | None

    def __post_init__(self) -> None:
        if not len(self.photos):
            raise InputError(
                "The dataset has no test images to score on.",
                "Add a test split, or give --folds 5 to cross-validate.",
            )
        pool = self.corpus.pool
        smallest = int(np.bincount(pool.labels).min())
        if self.folds and smallest < max(self.folds, 6):
            raise InputError(
                f"The smallest class has {smallest} images in train and val, too few for "
                f"{self.folds} folds.",
                "Add images, or give fewer --folds.",
            )

    @property
    def photos(self) -> Photos:
        """The images that are scored."""
        corpus = self.corpus
        return corpus.pool if self.folds else corpus.val if self.split == "val" else corpus.test

    @property
    def location(self) -> str:
        """The folder that an audit of the scored images would be given."""
        folders = {} if self.folds else self.corpus.folders
        return folders.get(self.split, folders.get("train", self.photos.dataset.location))

    @property
    def skipped(self) -> tuple[Skipped, ...]:
        """The files in ``location`` that could not be used."""
        lost = (each for each in self.corpus.skipped if each.file.startswith(self._prefix))
        return tuple(replace(each, file=each.file.removeprefix(self._prefix)) for each in lost)

    def key(self, trainer: Trainer, method: Method, seed: int) -> str:
        """Return a hash of all that decides a run's audit."""
        trained = trainer.key(method, self.corpus.train, self.corpus.val, seed)
        return cache_key(trained, self.split, self.folds, self._data_key).hex()

    def score(self, trainer: Trainer, method: Method, seed: int) -> Scores:
        """Train a method, and predict the scored images."""
        corpus, photos = self.corpus, self.photos
        if self.folds:
            probabilities, costs = np.empty((len(photos), len(photos.classes)), np.float32), []
            for train, val, held_out in fold_rows(photos, self.folds, seed):
                trained = trainer.fit(method, photos.take(train), photos.take(val), seed)
                probabilities[held_out] = trained.predict(photos.take(held_out))
                costs.append(trained.cost)
            return Scores(self._predictions(probabilities), mean_cost(costs), None)
        trained = trainer.fit(method, corpus.train, corpus.val, seed)
        model, _ = trained.export(record_val=corpus.one_folder)
        if trained.task.trunk.exact:
            return Scores(self._predictions(trained.predict(photos)), trained.cost, model)
        scores = run_exported(model, photos, trained.task.size)
        return Scores(self._predictions(scores), trained.cost, model)

    @property
    def _prefix(self) -> str:
        return "" if self.folds or self.corpus.one_folder else folder_name(self.location) + "/"

    @cached_property
    def _data_key(self) -> bytes:
        """A hash of all that is known of the images, which includes their boxes and masks."""
        return cache_key(self.skipped, *map(_facts, (self.corpus.pool, self.photos)))

    def _predictions(self, probabilities: Floats) -> Predictions:
        files = np.array([file.removeprefix(self._prefix) for file in self.photos.files], object)
        y_pred = predicted_classes(probabilities)
        return replace(self.photos.table, y_pred=y_pred, probabilities=probabilities, files=files)


def fold_rows(photos: Photos, folds: int, seed: int) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Yield each fold's rows to train on, to validate on, and to score.

    All are stratified by cell, and copies of a picture stay together. A fold validates on its own
    side, so nothing that adapts ever sees the rows that it is scored on.
    """
    assigned = stratified_folds(photos.cells, seed=seed, folds=folds, groups=photos.families)
    for fold in range(folds):
        rest = np.flatnonzero(assigned != fold)
        inner = stratified_split(
            photos.cells[rest], seed=seed, groups=photos.families[rest], shares=VAL_SHARES
        )
        if not len(inner["val"]):
            raise InputError(
                "The cells are too small to set any image aside for validation.",
                "Name fewer attributes in --by.",
            )
        yield rest[inner["train"]], rest[inner["val"]], np.flatnonzero(assigned == fold)


def _facts(photos: Photos) -> bytes:
    table, dataset = photos.table, photos.dataset

    def mask(row: int) -> int | str:
        try:
            return digest(dataset.read_mask(row))
        except UnreadableImageError as error:
            return error.reason

    masks = {row: mask(row) for row in range(len(photos)) if dataset.has_mask(row)}
    columns = (table.y_true, table.attributes, table.scores, photos.group_names)
    return cache_key(photos.files, photos.digests, photos.families, columns, dataset.boxes, masks)
