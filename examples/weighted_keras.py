"""Train a Keras classifier with the sample_weights.csv that ``ifef mitigate`` writes."""

import csv
from pathlib import Path

import keras
import tensorflow as tf


def weighted_photos(table, classes, side=224):
    """Return batches of (image, class index, weight). Keras takes the third as sample weights."""
    with Path(table).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    paths, weights = [row["path"] for row in rows], [float(row["weight"]) for row in rows]
    labels = [list(classes).index(row["label"]) for row in rows]

    def load(path, label, weight):
        image = tf.io.decode_image(tf.io.read_file(path), channels=3, expand_animations=False)
        return tf.image.resize(image, (side, side), antialias=True) / 255, label, weight

    photos = tf.data.Dataset.from_tensor_slices((paths, labels, weights))
    return photos.shuffle(len(rows)).map(load, tf.data.AUTOTUNE).batch(64)


def train(model, photos, *, epochs=5, learning_rate=1e-3):
    """Fit a model that returns logits."""
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(learning_rate), loss)
    model.fit(photos, epochs=epochs, shuffle=False, verbose=0)
