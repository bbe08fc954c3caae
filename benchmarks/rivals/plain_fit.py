"""The paper's baseline as it is usually trained: one Keras ``fit`` of the whole model.

    python benchmarks/rivals/plain_fit.py DATA WEIGHTS SECONDS

It gets every advantage. The images are those that ifef trains on, decoded once and held in
memory, and it exports nothing. After SECONDS it gives up. It prints how far it came, as JSON.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import psutil

from ifef.core.storage.digests import digest
from ifef.data.datasets import open_dataset
from ifef.data.images.presets import PRESETS
from ifef.training.data.augment import BaselineSettings, apply_edit, draw_baseline

SEED, SIZE, BATCH = 42, 224, 64


def load(data, split, *, copies):
    dataset = open_dataset(data, split=split)
    images = np.empty((len(dataset), 1 + copies, SIZE, SIZE, 3), np.uint8)

    def read(row):
        images[row] = image = PRESETS["unit"].resize(dataset.image(row), (SIZE, SIZE))
        if copies:
            family = int.from_bytes(b"baseline", "big")
            rng = np.random.default_rng([digest(dataset.read(row)), SEED, 0, family])
            images[row, 1] = apply_edit(image, draw_baseline(rng, BaselineSettings()), rng)

    with ThreadPoolExecutor() as pool:
        list(pool.map(read, range(len(dataset))))
    return images.reshape(-1, SIZE, SIZE, 3), np.repeat(dataset.labels.codes, 1 + copies)


class Deadline(keras.callbacks.Callback):
    def __init__(self, seconds):
        super().__init__()
        self.seconds, self.steps = seconds, 0

    def on_train_batch_end(self, batch, logs=None):
        self.steps += 1
        self.on_test_batch_end(batch)

    def on_test_batch_end(self, batch, logs=None):
        if time.time() - psutil.Process().create_time() > self.seconds:
            raise TimeoutError


def main(data, weights, seconds):
    keras.utils.set_random_seed(SEED)
    (images, labels), val = load(data, "train", copies=1), load(data, "val", copies=0)
    backbone = keras.applications.MobileNetV2((SIZE, SIZE, 3), include_top=False, weights=weights)
    backbone.trainable = False
    model = keras.Sequential(
        [
            keras.Input((SIZE, SIZE, 3)),
            keras.layers.Rescaling(1 / 127.5, offset=-1),
            backbone,
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(1024, activation="relu"),
            keras.layers.Dropout(0.5),
            keras.layers.Dense(int(labels.max()) + 1, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy")
    deadline, finished = Deadline(float(seconds)), True
    callbacks = [deadline, keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)]
    try:
        model.fit(images, labels, BATCH, 5, verbose=0, callbacks=callbacks, validation_data=val)
    except TimeoutError:
        finished = False
    print(json.dumps({"finished": finished, "epochs": deadline.steps / -(-len(labels) // BATCH)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
