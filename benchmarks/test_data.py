"""What reading costs: photos beside the usual code, and tables as they grow. All in CPU time."""

import io
import time

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from PIL import Image

from ifef.data.attributes.measure import measure_image
from ifef.data.datasets import open_dataset
from ifef.data.images.decode import decode_image
from ifef.data.images.presets import PRESETS

READ = "import sys, ifef.data.predictions as tables; tables.read_predictions(sys.argv[1])"


def least_cpu_seconds(function, rounds=3):
    times = []
    for _ in range(rounds):
        started = time.process_time()
        function()
        times.append(time.process_time() - started)
    return min(times)


def test_preparing_a_photo(benchmark, figure, real_data):
    dataset, unit = open_dataset(real_data / "five/test"), PRESETS["unit"]
    payloads = [dataset.read(row) for row in range(len(dataset))]

    def with_ifef():
        for payload, box in zip(payloads, dataset.boxes, strict=True):
            image = decode_image(payload)
            measure_image(image, box=box)
            unit.normalise(unit.resize(image, (224, 224)))

    def by_hand():
        for payload in payloads:
            image = Image.open(io.BytesIO(payload)).convert("RGB")
            view = cv2.resize(np.asarray(image), (224, 224), interpolation=cv2.INTER_AREA)
            cv2.cvtColor(view, cv2.COLOR_RGB2HSV)[..., 2].mean()
            (cv2.Canny(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), 50, 150) > 0).mean()
            np.asarray(image.resize((224, 224), Image.BILINEAR), dtype=np.float32) / 255

    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        ours = benchmark.pedantic(lambda: least_cpu_seconds(with_ifef), rounds=1)
        usual = least_cpu_seconds(by_hand)
    finally:
        cv2.setNumThreads(threads)

    figure("CPU ms to decode, resize and take twelve scores", 1000 * ours / len(payloads))
    figure("  over plain Pillow and OpenCV taking two", ours / usual, at_most=1.2)


@pytest.fixture
def predictions_csv(tmp_path):
    def write(millions):
        rng, count = np.random.default_rng(0), 1_000_000
        classes = np.array(["cat", "chair", "dog", "person", "table"])
        scores = rng.dirichlet(np.ones(5), count).round(6)
        columns = {
            "label": classes[rng.integers(5, size=count)],
            "prediction": classes[scores.argmax(axis=1)],
            "lighting": rng.choice(["low", "high"], count),
            "background": rng.choice(["simple", "complex"], count),
            "brightness": rng.uniform(0, 255, count).round(3),
        } | {f"p_{name}": scores[:, k] for k, name in enumerate(classes)}
        path, block = tmp_path / f"{millions}.csv", pa.table(columns)
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(pa.concat_tables([block] * millions), path, options)
        return path

    return write


def test_reading_ten_million_predictions(benchmark, figure, timed, predictions_csv):
    def read(millions):
        return timed("python", "-c", READ, predictions_csv(millions))

    one, ten = read(1), benchmark.pedantic(lambda: read(10), rounds=1)

    for name, timing in (("a million", one), ("ten million", ten)):
        figure(f"CPU s to read {name} predictions, start-up included", timing.cpu_seconds)
        figure(f"peak MB for {name}", timing.peak_mb)
