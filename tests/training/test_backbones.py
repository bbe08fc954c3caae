from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from ifef import InputError, UnavailableError
from ifef.training.network.backbones import mobilenet
from ifef.training.network.backbones.pretrained import Cut, Pretrained
from ifef.training.settings import TrainSettings

IMAGES = np.random.default_rng(0).random((2, 64, 64, 3), dtype=np.float32)
pytestmark = pytest.mark.usefixtures("keras")


def resnet_tensors(rng):
    """Return a narrow ResNet-18's state, under PyTorch's names."""
    tensors = {}

    def add(conv, norm, inputs, outputs, side):
        shape = (outputs, inputs, side, side)
        tensors[f"{conv}.weight"] = rng.normal(0, (inputs * side**2) ** -0.5, shape)
        for part in ("weight", "bias", "running_mean", "running_var"):
            # Small variances make the epsilon matter.
            scale = {"weight": 0.01, "running_var": 1e-4}.get(part, 0.1)
            tensors[f"{norm}.{part}"] = scale * rng.uniform(0.5, 1.5, outputs)

    add("conv1", "bn1", 3, 4, 7)
    for stage in (1, 2, 3, 4):
        for block in (0, 1):
            name, width = f"layer{stage}.{block}", 3 + stage
            inputs = width - (stage > 1 and block == 0)
            add(f"{name}.conv1", f"{name}.bn1", inputs, width, 3)
            add(f"{name}.conv2", f"{name}.bn2", width, width, 3)
            if inputs != width:
                add(f"{name}.downsample.0", f"{name}.downsample.1", inputs, width, 1)
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def resnet_in_numpy(tensors, x):
    def windows(x, side, stride, fill):
        pad = [(0, 0), *[(side // 2, side // 2)] * 2, (0, 0)]
        every = sliding_window_view(np.pad(x, pad, constant_values=fill), (side, side), (1, 2))
        return every[:, ::stride, ::stride]

    def convolve(x, conv, norm, stride=1):
        kernel = tensors[f"{conv}.weight"]
        y = np.einsum("nhwcij,ocij->nhwo", windows(x, kernel.shape[2], stride, 0), kernel)
        y = (y - tensors[f"{norm}.running_mean"]) / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
        return y * tensors[f"{norm}.weight"] + tensors[f"{norm}.bias"]

    x = (x - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = windows(convolve(x, "conv1", "bn1", 2).clip(0), 3, 2, -np.inf).max(axis=(4, 5))
    for name in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
        shrinks = f"{name}.downsample.0.weight" in tensors
        y = convolve(x, f"{name}.conv1", f"{name}.bn1", 1 + shrinks).clip(0)
        x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if shrinks else x
        x = (x + convolve(y, f"{name}.conv2", f"{name}.bn2")).clip(0)
    return x


def assert_trunk_and_tail_make_the_whole(keras, backbone, fine_tune, wanted):
    cut = Cut(fine_tune)
    trunk = backbone.trunk(cut)
    seam = keras.Input(trunk.output_shape[1:])
    tail = keras.Model(seam, backbone.tail(cut, seam))
    np.testing.assert_allclose(tail(trunk(IMAGES)), wanted, atol=1e-4)
    return len(tail.trainable_weights)


def test_resnet18_computes_what_pytorchs_layout_means(keras, tmp_path):
    from safetensors.numpy import save_file

    tensors = resnet_tensors(np.random.default_rng(1))
    save_file(tensors, tmp_path / "model.safetensors")
    settings = TrainSettings(backbone="resnet18", weights=tmp_path / "model.safetensors")
    backbone = Pretrained(replace(settings, image_size=64))

    wanted = resnet_in_numpy(tensors, IMAGES)

    assert wanted.std() > 0.1
    kernels = [assert_trunk_and_tail_make_the_whole(keras, backbone, n, wanted) for n in (1, 2, 8)]
    assert kernels == [2, 5, 19]


def test_mobilenet_is_keras_own_after_its_rescaling(keras, real_data, tmp_path):
    weights = real_data / "models/mobilenet_v2_notop.weights.h5"
    theirs = keras.applications.MobileNetV2((64, 64, 3), include_top=False, weights=str(weights))
    # Keras's download has the older layout. Under this name Keras itself would misread it.
    theirs.save(tmp_path / "older.h5")
    older = (tmp_path / "older.h5").rename(tmp_path / "older.weights.h5")
    backbone = Pretrained(TrainSettings(weights=older, image_size=64))

    wanted = theirs(keras.applications.mobilenet_v2.preprocess_input(IMAGES * 255))

    kernels = [assert_trunk_and_tail_make_the_whole(keras, backbone, n, wanted) for n in (1, 4)]
    assert kernels == [4, 13]
    assert set(mobilenet.CUTS) <= {layer.name for layer in backbone.network.layers}


def test_the_download_is_the_one_that_keras_makes():
    from keras.src.applications import mobilenet_v2

    assert mobilenet.URL.startswith(mobilenet_v2.BASE_WEIGHT_PATH)
    assert mobilenet.URL.endswith("_1.0_224_no_top.h5")


@pytest.mark.parametrize(
    ("backbone", "fetch"),
    [("mobilenetv2", "keras.utils.get_file"), ("resnet18", "huggingface_hub.hf_hub_download")],
)
def test_without_the_weights_training_stops(backbone, fetch, monkeypatch):
    def offline(*_, **__):
        raise Exception("no route")

    monkeypatch.setattr(fetch, offline)

    with pytest.raises(UnavailableError, match=r"(?s)no route.*--weights"):
        Pretrained(TrainSettings(backbone=backbone))


@pytest.mark.parametrize("backbone", ["mobilenetv2", "resnet18"])
def test_a_file_of_another_kind_is_refused(backbone, tmp_path):
    (tmp_path / "page.h5").write_text("<html>Not found</html>")

    with pytest.raises(InputError, match=rf"page\.h5 cannot be read as weights of {backbone}"):
        Pretrained(TrainSettings(backbone=backbone, weights=tmp_path / "page.h5")).trunk(Cut())
