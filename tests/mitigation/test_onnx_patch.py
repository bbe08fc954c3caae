"""Patched ONNX models give what their post-processors give."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from ifef.inference.graphs.features import FEATURES, pool_features
from ifef.inference.model.file import load_model
from ifef.inference.runners.classifier import open_classifier
from ifef.mitigation.methods.josec import ProjectedHead
from ifef.mitigation.methods.last_layer import LogitShift
from ifef.mitigation.methods.multifair import LinearMap
from ifef.mitigation.onnx_patch import patched_model
from ifef.mitigation.problem import Rows
from ifef.workflows.audit.model import audit_model
from ifef.workflows.audit_folder import load_evidence
from ifef.workflows.mitigate import model as mitigate_model
from ifef.workflows.mitigate.apply import apply_postprocessor
from ifef.workflows.mitigate.fit import mitigate_audit

IMAGES = list(
    np.random.default_rng(0)
    .integers(256, size=(6, 1, 1, 3), dtype=np.uint8)
    .repeat(8, 1)
    .repeat(8, 2)
)


def small_model(path, *, opset, last, width, batch, pooled_last):
    rng = np.random.default_rng(1)
    weights = {"w1": rng.normal(size=(5, 3, 1, 1)), "w2": rng.normal(size=(width, 5, 1, 1))}
    steps = [
        ("Conv", "w1"),
        ("Tanh",),
        ("GlobalAveragePool",),
        ("Conv", "w2"),
        ("Flatten",),
        (last,),
    ]
    if pooled_last:
        steps[2:4] = steps[3], steps[2]
    names = ["image", *"abcde", "probabilities"]
    nodes = [
        helper.make_node(op, [names[i], *more], [names[i + 1]])
        for i, (op, *more) in enumerate(steps)
    ]
    graph = helper.make_graph(
        nodes,
        "small",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [batch, 3, 8, 8])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [batch, width])],
        [
            numpy_helper.from_array(value.astype(np.float32), name)
            for name, value in weights.items()
        ],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8), path
    )
    return path


def corrections(size, classes):
    def normal(*shape):
        return np.random.default_rng(2).normal(size=shape) / np.sqrt(size)

    direction = normal(1, size)
    return [
        LogitShift(normal(1, size, classes), normal(1, classes)),
        *(
            [LogitShift(normal(classes, size, classes), normal(classes, classes))]
            if classes < 20
            else []
        ),
        ProjectedHead(
            direction / np.linalg.norm(direction), 9 * normal(size, classes), normal(classes)
        ),
        LinearMap(np.eye(classes), normal(size, classes), normal(classes)),
    ]


def largest_difference(path, scratch):
    classifier = open_classifier(load_model(path), embeddings=True)
    raw, features = classifier.run(classifier.tensor(IMAGES), [classifier.output.name, FEATURES])
    p, z = classifier.probabilities(raw).astype(float), pool_features(features).astype(float)
    rows = Rows(y_pred=p.argmax(axis=1), probabilities=p, embeddings=z, group=np.zeros(6, int))
    differences = []
    for correction in corrections(z.shape[1], p.shape[1]):
        proto = patched_model(classifier, correction)
        onnx.checker.check_model(proto)
        onnx.save(proto, scratch)
        found = open_classifier(load_model(scratch)).predict(IMAGES)
        differences.append(np.abs(found - correction.apply(rows)).max())
    return max(differences)


@pytest.mark.parametrize(
    ("opset", "last", "width", "batch", "pooled_last"),
    [
        (7, "Softmax", 3, 1, False),
        (9, "Sigmoid", 1, "n", True),
        (11, "Identity", 1, 4, False),
        (13, "LogSoftmax", 4, "n", False),
        (18, "Identity", 3, "n", True),
        (21, "Sigmoid", 3, "n", False),
    ],
)
def test_every_correction_on_every_kind_of_output(tmp_path, opset, last, width, batch, pooled_last):
    path = small_model(
        tmp_path / "m.onnx",
        opset=opset,
        last=last,
        width=width,
        batch=batch,
        pooled_last=pooled_last,
    )
    assert largest_difference(path, tmp_path / "once.onnx") < 1e-5
    assert largest_difference(tmp_path / "once.onnx", tmp_path / "twice.onnx") < 1e-5


@pytest.mark.parametrize("name", ["shufflenet-v2-12-int8.onnx", "squeezenet_fp16.onnx"])
def test_models_in_8_and_16_bits(name, real_data, tmp_path):
    assert largest_difference(real_data / "models" / name, tmp_path / "patched.onnx") < 0.01


@pytest.fixture(scope="module")
def audited(tmp_path_factory, demo_model, scenes):
    folder = tmp_path_factory.mktemp("audited")
    model = shutil.copy(demo_model, folder / "model.onnx")
    audit_model(model, scenes, out=folder / "audit", explain=False, images=False)
    return folder / "audit"


def test_a_default_audit_gives_a_model_that_audits_as_reported(audited, scenes, tmp_path):
    result = mitigate_audit(audited, method="last-layer", out=tmp_path / "fit")

    report = audit_model(
        tmp_path / "fit/model.onnx", scenes, out=tmp_path / "again", explain=False, images=False
    )

    assert result.patch.largest_difference < 1e-4 and result.warnings == ()
    assert (report.samples.audited, report.samples.left_out) == (
        result.rows_reported,
        result.rows_fitted,
    )
    assert report.overall.accuracy.value == pytest.approx(result.effects.overall.after.value)
    again, corrected = (
        load_evidence(tmp_path / "again").predictions,
        apply_postprocessor(tmp_path / "fit", audited),
    )
    rows = np.isin(load_evidence(audited).predictions.files, again.files)
    assert again.probabilities == pytest.approx(np.array(corrected.probabilities)[rows], abs=1e-4)


def test_a_model_that_disagrees_with_the_post_processor_is_not_kept(audited, tmp_path, monkeypatch):
    def wrong(classifier, correction, **options):
        return patched_model(
            classifier,
            LogitShift(correction.weights, correction.bias + 9 * np.arange(5)),
            **options,
        )

    monkeypatch.setattr(mitigate_model, "patched_model", wrong)

    result = mitigate_audit(audited, method="last-layer", out=tmp_path)

    assert result.patch is None and "No patched model was written" in result.warnings[0]
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == [
        "mitigation.json",
        "postprocessor.json",
        "report.html",
    ]


def test_a_model_that_moved_or_changed_is_named(audited, demo_model, run, tmp_path):
    copy = shutil.copytree(audited, tmp_path / "audit")
    stored = json.loads((copy / "evidence.json").read_text())
    stored["run"]["model"] = "gone.onnx"
    (copy / "evidence.json").write_text(json.dumps(stored))
    other = small_model(
        tmp_path / "other.onnx", opset=13, last="Softmax", width=5, batch=1, pooled_last=False
    )
    command = ["mitigate", copy, "--method", "josec", "--out", tmp_path / "out"]

    gone, changed, found = (
        run(*command),
        run(*command, "--model", other),
        run(*command, "--model", demo_model),
    )

    assert (gone.exit_code, changed.exit_code, found.exit_code) == (2, 2, 0)
    assert "--model" in gone.stderr and "not the model that was audited" in changed.stderr
    assert (tmp_path / "out/model.onnx").exists()
