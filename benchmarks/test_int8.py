"""The int8 recipe, step by step, on the validation split on which it was chosen."""

from dataclasses import replace

import pytest
from onnx import save_model
from onnxruntime.quantization import quantize_static

from ifef.data.datasets import open_dataset
from ifef.inference.builds.converting import converting
from ifef.inference.builds.folding import fold
from ifef.inference.builds.quantiser import Quantiser
from ifef.inference.model.file import load_model
from ifef.inference.runners.classifier import open_classifier
from ifef.inference.runtime.providers import open_session
from ifef.workflows.deploy import audit_deployment
from ifef.workflows.scoring import ModelOptions, open_model_on_dataset


class Reader:
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.benchmark(group="int8")
def test_int8_keeps_the_accuracy_and_is_faster(benchmark, figure, real_data, tmp_path):
    model, val = real_data / "models/five_baseline.onnx", real_data / "five/val"
    ours = benchmark.pedantic(
        lambda: audit_deployment(
            model, val, variants="cpu:int8", preprocess="unit", provider="cpu"
        ),
        rounds=1,
    )

    train, classifier = open_dataset(ours.calibration.data), open_classifier(load_model(model))
    rows = [row for row, file in enumerate(train.files) if file in ours.calibration.files]
    feeds = [classifier.feed(classifier.tensor([train.image(row)])) for row in rows]
    simpler = [tmp_path / f"{name}.onnx" for name in ("defaults", "no_search")]
    with converting(model, "int8"):
        quantize_static(model, simpler[0], Reader(feeds))
        quantiser = Quantiser(fold(classifier.model.proto()), feeds, for_tensorrt=False)
        save_model(quantiser.write(quantiser.layers[:-1]), simpler[1])
    others = audit_deployment(model, val, variants=simpler, preprocess="unit", provider="cpu")

    (int8,) = ours.variants
    names = ("fp32", "quantize_static's defaults", "no layer given back", "ifef's int8")
    for name, each in zip(names, (ours.reference, *others.variants, int8), strict=True):
        measures = (each.accuracy.value, each.agreement.value, each.drift.mean)
        figure(f"{name}: accuracy, agreement, drift", " ".join(f"{m:.4f}" for m in measures))
    figure("int8 layers left in float", len(int8.int8["float_layers"]))
    figure("int8 accuracy lost", -int8.comparison.overall.change.value, at_most=0.02)
    speed_up = int8.throughput.value / ours.reference.throughput.value
    figure("int8 throughput over fp32's", speed_up, at_least=1.0)


@pytest.mark.benchmark(group="int8")
def test_saturated_sums_against_exact_ones(benchmark, figure, real_data):
    """The two agree on a processor with VNNI, and on one that is not x86."""

    def exact_sums(options):
        options.add_session_config_entry("session.x64quantprecision", "1")

    model = real_data / "models/shufflenet-v2-12-int8.onnx"
    subject = open_model_on_dataset(
        model, real_data / "imagenette", ModelOptions(preprocess="imagenet")
    )
    usual, photos = subject.classifier, subject.dataset
    exact = replace(usual, session=open_session(model, provider="cpu", configure=exact_sums))
    views = [usual.resize(photos.image(row)) for row in range(len(photos))]

    def predict():
        return [each.score(views).argmax(axis=1) for each in (usual, exact)]

    said = benchmark.pedantic(predict, rounds=1)

    figure("int8 predictions that exact sums change", f"{sum(said[0] != said[1])} of {len(views)}")
    for name, classes in zip(("the runtime's defaults", "exact sums"), said, strict=True):
        figure(f"int8 accuracy with {name}", float((classes == photos.labels.codes).mean()))
