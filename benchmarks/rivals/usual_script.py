"""The audit that people write themselves: Pillow in a thread pool, ONNX Runtime and Fairlearn.

Usage: usual_script.py MODEL FOLDER [--inference-only]. It prints the accuracy last.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy as np
import onnxruntime
from PIL import Image

from ifef.core.parallel import available_cores

BATCH = 32


def load(file):
    with Image.open(file) as photo:
        return np.asarray(photo.convert("RGB").resize((224, 224), Image.Resampling.BILINEAR))


def attributes(image):
    edges = cv2.Canny(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 50, 150)
    brightness = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)[..., 2].mean()
    return "low" if brightness < 85 else "high", "complex" if (edges > 0).mean() > 0.1 else "simple"


def report(y_true, y_pred, groups):
    import pandas as pd
    from fairlearn.metrics import MetricFrame
    from sklearn.metrics import accuracy_score

    features = pd.DataFrame(groups, columns=["lighting", "background"]).assign(label=y_true)
    frame = MetricFrame(
        metrics=accuracy_score,
        y_true=y_true,
        y_pred=y_pred,
        sensitive_features=features,
        n_boot=1000,
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    )
    print(frame.by_group, frame.by_group_ci, frame.difference(), frame.difference_ci())


def main(model, folder, inference_only=False):
    files = sorted(Path(folder).glob("*/*.jpg"))
    y_true = np.unique([file.parent.name for file in files], return_inverse=True)[1]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = available_cores()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    y_pred, groups = [], []
    with ThreadPoolExecutor(available_cores()) as pool:
        for start in range(0, len(files), BATCH):
            images = list(pool.map(load, files[start : start + BATCH]))
            feed = {session.get_inputs()[0].name: np.stack(images).astype(np.float32) / 255}
            y_pred.extend(session.run(None, feed)[0].argmax(axis=1))
            groups.extend([] if inference_only else pool.map(attributes, images))
    if not inference_only:
        report(y_true, y_pred, groups)
    print(np.mean(y_true == y_pred))


if __name__ == "__main__":
    main(*sys.argv[1:])
