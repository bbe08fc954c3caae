"""The one training loop: steps, early stopping and checkpoints."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ifef.core.errors import InputError
from ifef.core.progress import log, track
from ifef.training.fitting.checkpoints import Checkpoint, Progress
from ifef.training.fitting.examples import Examples
from ifef.training.fitting.heads import outputs_of
from ifef.training.fitting.objective import Loop, Objective
from ifef.training.fitting.task import Epoch, TrainingRun
from ifef.training.settings import Schedule


def train_top(
    task: TrainingRun,
    top: Any,
    feed: Callable[[int], Examples],
    val: Examples,
    objective: Objective,
) -> None:
    """Train a top in place, and leave it with the weights of its best epoch.

    ``feed`` gives each epoch's examples, as the run's own does. A run has one checkpoint, so a
    method calls this once.
    """
    schedule = task.schedule
    # Apart from the stream of the bare seed, which is the method's own.
    stream = [task.seed, 1]
    checkpoint = Checkpoint(task.trunk.cache, task.key)
    progress = checkpoint.progress()
    first = len(progress.epochs)
    loop = Loop(
        top=top, train=feed(first), val=val, schedule=schedule, rng=np.random.default_rng(stream)
    )
    objective.start(loop)
    trainer = _trainer(top, objective, objective.optimizer(loop))
    variables = [*trainer.variables, *trainer.optimizer.variables]
    if first:
        checkpoint.restore(variables, objective.state)
        log.info("Resuming after epoch %d.", first)
    steps = math.ceil(len(loop.train) / schedule.batch_size)
    with track("Training", (schedule.epochs - first) * steps) as advance:
        while not _finished(progress, schedule):
            loop.epoch, loop.step = len(progress.epochs), progress.steps
            loop.rng = np.random.default_rng([*stream, loop.epoch + 1])
            if loop.epoch > first:
                loop.train = feed(loop.epoch)
            total = 0.0
            for count, rows in enumerate(objective.batches(loop), start=1):
                total += _step(trainer, objective, loop, rows)
                loop.step += 1
                status = f"epoch {loop.epoch + 1}/{schedule.epochs}, loss {total / count:.3f}"
                advance(int(count <= steps), status=status)
            _end_epoch(progress, loop, objective, total / (loop.step - progress.steps))
            checkpoint.save(progress, variables, objective.state)
    top.set_weights(progress.best)
    best = min(progress.epochs, key=lambda epoch: epoch.val_loss)
    task.ledger.epochs += [replace(epoch, kept=epoch is best) for epoch in progress.epochs]


def _finished(progress: Progress, schedule: Schedule) -> bool:
    losses = [epoch.val_loss for epoch in progress.epochs]
    stale = len(losses) - 1 - int(np.argmin(losses)) if losses else 0
    return len(losses) >= schedule.epochs or stale >= schedule.patience


def _step(trainer: Any, objective: Objective, loop: Loop, rows: Any) -> float:
    train = loop.train
    batch = {"labels": train.labels[rows], "groups": train.groups[rows], "cells": train.cells[rows]}
    arrays = {
        name: array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
        for name, array in {**batch, **objective.inputs(loop, rows)}.items()
    }
    return float(trainer.train_on_batch(train.features[rows].astype(np.float32), arrays))


def _end_epoch(progress: Progress, loop: Loop, objective: Objective, loss: float) -> None:
    logits = outputs_of(loop.top, loop.val.features)
    if not np.isfinite(logits).all():
        raise InputError(
            f"Training diverged in epoch {loop.epoch + 1}: the model's scores are not finite.",
            f"Give a --learning-rate below {loop.schedule.learning_rate:g}.",
        )
    val_loss = objective.validation_loss(loop, logits)
    if all(val_loss < epoch.val_loss for epoch in progress.epochs):
        progress.best = loop.top.get_weights()
    accuracy = float(np.mean(logits.argmax(axis=1) == loop.val.labels))
    progress.epochs.append(Epoch(loss, val_loss, accuracy))
    progress.steps = loop.step


def _trainer(top: Any, objective: Objective, optimizer: Any) -> Any:
    """Wrap the top in a model whose loss is the objective's. Keras then takes the gradients."""
    import keras

    class Trainer(keras.Model):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.parts = [top, *objective.layers]
            self.built = True

        def call(self, x: Any, training: bool = False) -> Any:
            return top(x, training=training)

        def compute_loss(
            self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None, training: bool = True
        ) -> Any:
            outputs = {name: keras.ops.cast(value, "float32") for name, value in y_pred.items()}
            losses = keras.ops.sparse_categorical_crossentropy(
                y["labels"], outputs["logits"], from_logits=True
            )
            # self.losses holds the layers' own regularisers.
            return objective.loss(outputs, {**y, "losses": losses}) + sum(self.losses)

    trainer = Trainer()
    trainer.compile(optimizer=optimizer, jit_compile=False)
    trainer.optimizer.build(trainer.trainable_variables)
    return trainer
