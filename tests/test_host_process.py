"""The Python API leaves the process that calls it as it was."""

import subprocess
import sys

SCRIPT = """
import csv, gc, locale, logging, os, random, signal, sys, warnings
# What these do to the process when they are imported is not ifef's doing.
import cv2, numpy, onnx, onnxruntime, PIL.Image, PIL.ImageFile, pyarrow, rich.console
import scipy.special

def state():
    return {
        "warnings": list(warnings.filters),
        "pixels": (PIL.Image.MAX_IMAGE_PIXELS, PIL.ImageFile.LOAD_TRUNCATED_IMAGES),
        "csv": (csv.field_size_limit(), csv.list_dialects()),
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "numpy": (numpy.geterr(), numpy.get_printoptions(), numpy.random.get_state()[1].tolist()),
        "random": random.getstate(),
        "threads": (cv2.getNumThreads(), pyarrow.cpu_count()),
        "interpreter": (gc.get_threshold(), sys.getrecursionlimit(), sys.excepthook),
        "signals": (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)),
        "locale": locale.setlocale(locale.LC_ALL),
    }

before = state()
import ifef
model, scenes, out = sys.argv[1:]
ifef.audit_model(model, scenes, out=out, explain=False)
ifef.audit_predictions(out + "/predictions.parquet", data=scenes)
after = state()
print([name for name in before if before[name] != after[name]])
"""


def test_audits_change_nothing_in_the_callers_process(demo_model, scenes, tmp_path):
    command = [sys.executable, "-c", SCRIPT, demo_model, scenes, tmp_path]

    result = subprocess.run(command, capture_output=True, text=True, check=False)

    assert result.stdout.strip() == "[]", result.stderr
