"""A detector's audit, beside the runtime alone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

RIVAL = Path(__file__).parent / "rivals/bare_runtime.py"


def repeated(objects, folder, times):
    """Copy an annotated set several times over. With no cache, each copy costs as much."""
    whole = json.loads((objects / "instances.json").read_text())
    images, annotations = [], []
    for copy in range(times):
        shutil.copytree(objects / "images", folder / str(copy))
        images += [
            each | {"id": f"{copy}/{each['id']}", "file_name": f"{copy}/{each['file_name']}"}
            for each in whole["images"]
        ]
        annotations += [x | {"image_id": f"{copy}/{x['image_id']}"} for x in whole["annotations"]]
    content = whole | {"images": images, "annotations": annotations}
    (folder / "instances.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(("times", "goal"), [(1, None), (8, 0.7)])
def test_a_detectors_audit_beside_the_runtime_alone(
    times, goal, benchmark, timed, figure, real_data, tmp_path
):
    model = real_data / "models/yolox_nano.onnx"
    data = repeated(real_data / "objects", tmp_path / "data", times)
    command = ("ifef", "audit", "--model", model, "--data", data, "--out", tmp_path / "audit")
    audits, bares = [], []

    # Rounds alternate, so that a machine that speeds up or slows down favours neither.
    def one_round():
        audits.append(timed(*command, "--preprocess", "yolox", "--no-explain", "--no-cache"))
        bares.append(json.loads(timed("python", RIVAL, model, data).stdout)["seconds"])

    benchmark.pedantic(one_round, rounds=3)

    bare, whole = float(np.median(bares)), float(np.median([each.seconds for each in audits]))
    name = f"YOLOX-nano on {500 * times:,} photos"
    figure(f"{name}: audits", "; ".join(map(str, audits)))
    figure(f"{name}: bare runtime, seconds", bare)
    figure(f"{name}: audit's rate / bare runtime's", bare / whole, at_least=goal)
