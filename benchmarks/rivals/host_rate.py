"""Images a second through the pipeline on one thread, in this version or the first release.

Usage: host_rate.py MODEL FOLDER COUNT.
"""

import os
import sys
import time
from importlib import import_module
from importlib.util import find_spec

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np

from ifef.data.datasets import open_dataset


def open_pipeline(model, dataset):
    if find_spec("ifef.inference.pipeline"):
        models, pipeline = "ifef.inference.models", "ifef.inference.pipeline"
        runner = import_module("ifef.inference.classifier")
        options = {"settings": import_module("ifef.data.attributes").DEFAULT_SETTINGS}
    else:
        models, pipeline = "ifef.inference.model.file", "ifef.inference.scoring.pipeline"
        runner = import_module("ifef.inference.runners.classifier")
        scoring = import_module("ifef.workflows.scoring")
        options = {"sources": scoring.ModelOptions().sources(dataset)}
    classifier = runner.open_classifier(import_module(models).load_model(model), provider="cpu")
    return import_module(pipeline).Pipeline([classifier], dataset, **options)


def main(model, folder, count):
    dataset = open_dataset(folder)
    pipeline = open_pipeline(model, dataset)
    rows = np.linspace(0, len(dataset) - 1, int(count)).astype(int)
    list(pipeline.stream(rows[:4], threads=1))
    started = time.perf_counter()
    done = sum(part.inferred for _, part in pipeline.stream(rows, threads=1))
    print(done / (time.perf_counter() - started))


if __name__ == "__main__":
    main(*sys.argv[1:])
