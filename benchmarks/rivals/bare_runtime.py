"""ONNX Runtime alone, on tensors that are already in memory: the limit for any audit.

Usage: bare_runtime.py MODEL FOLDER. It tries each set-up briefly, and prints as JSON the seconds
that the fastest takes for as many images as the folder holds. Loading is not counted.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from PIL import Image

from ifef.core.parallel import available_cores

TRIAL_IMAGES = 128


def seconds(model, tensors, images, *, callers, threads, batch):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name

    def run(start):
        return session.run(None, {name: tensors[start % len(tensors) :][:batch][: images - start]})

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(run, [0] * 2 * callers))
        started = time.perf_counter()
        list(pool.map(run, range(0, images, batch)))
        return time.perf_counter() - started


def main(model, folder):
    files = sorted(Path(folder).glob("*/*.jpg"))
    photos = (Image.open(file).convert("RGB") for file in files[:TRIAL_IMAGES])
    batch, *shape = onnxruntime.InferenceSession(model).get_inputs()[0].shape
    side = shape[1] if isinstance(shape[1], int) else 640
    resized = [photo.resize((side, side), Image.Resampling.BILINEAR) for photo in photos]
    tensors = np.stack(resized).astype(np.float32) / 255
    if shape[0] == 3:
        tensors = np.ascontiguousarray(tensors.transpose(0, 3, 1, 2))
    batches = (batch,) if isinstance(batch, int) else (1, 2, 8)
    cores = available_cores()
    set_ups = [
        {"callers": callers, "threads": cores // callers, "batch": batch}
        for callers in (1, cores)
        for batch in batches
    ]
    # Two passes, so that one slow moment does not rule out the fastest set-up.
    best = min(set_ups * 2, key=lambda each: seconds(model, tensors, TRIAL_IMAGES, **each))
    print(json.dumps({"seconds": seconds(model, tensors, len(files), **best), "set_up": best}))


if __name__ == "__main__":
    main(*sys.argv[1:])
