"""DINOv2 beside its reference implementation, and networks as PyTorch really exports them."""

import numpy as np
import onnxruntime
import pytest

from ifef.core.errors import InputError, UnavailableError
from ifef.data.images.presets import PRESETS
from ifef.inference.graphs import dinov2
from ifef.inference.graphs.late_features import late_features
from ifef.inference.model.file import load_model

IMAGE = np.sin(np.arange(3 * 196 * 196).reshape(1, 3, 196, 196) ** 1.1 / 40).astype(np.float32)


def tokens(path, images):
    outputs = onnxruntime.InferenceSession(dinov2.convert_weights(path)).run(
        None, {"image": images}
    )
    return np.concatenate([outputs[0][:, None], outputs[1]], axis=1)


@pytest.fixture(scope="module")
def published():
    try:
        return dinov2.download_weights()
    except UnavailableError as error:
        pytest.skip(error.cause)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def transformers(torch):
    return pytest.importorskip("transformers")


def test_the_published_weights_give_what_transformers_gave(published):
    found = tokens(published, IMAGE)[0]

    assert found[0, :4] == pytest.approx([-0.8564, 0.2271, -0.5878, -2.4209], abs=5e-3)
    assert found[1:].mean(axis=0)[:4] == pytest.approx([-0.646, 1.7935, -0.2052, -2.969], abs=5e-3)


def test_any_weights_give_what_transformers_gives(torch, transformers, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = transformers.Dinov2Model(transformers.Dinov2Config(**sizes, image_size=518)).eval()
    for each in model.parameters():
        each.data += 0.05 * torch.randn_like(each)
    model.save_pretrained(tmp_path)
    images = np.concatenate([IMAGE, -IMAGE])

    expected = model(torch.from_numpy(images)).last_hidden_state.detach().numpy()

    assert np.abs(tokens(tmp_path / dinov2.WEIGHTS, images) - expected).max() < 1e-3


def test_other_weights_are_refused(tmp_path):
    save_file = pytest.importorskip("safetensors.numpy").save_file
    save_file({"conv1.weight": np.zeros(3)}, tmp_path / dinov2.WEIGHTS)
    with pytest.raises(InputError, match="it lacks 'embeddings"):
        dinov2.convert_weights(tmp_path / dinov2.WEIGHTS)


def test_a_download_that_is_not_the_publishers_is_refused(tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    (tmp_path / "file").write_bytes(b"other")
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_, **__: tmp_path / "file")
    with pytest.raises(UnavailableError, match="not the file that the publisher released"):
        dinov2.download_weights()


FAMILIES = {
    "ViT": (
        {
            "hidden_size": 16,
            "intermediate_size": 40,
            "num_attention_heads": 2,
            "num_hidden_layers": 2,
            "patch_size": 8,
        },
        [16, 40, 40],
    ),
    "ResNet": (
        {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 2], "layer_type": "basic"},
        [32, 32, 32, 16],
    ),
    "ConvNext": ({"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 2]}, [16, 64, 64, 32]),
    "Swin": (
        {"embed_dim": 8, "depths": [2, 2], "num_heads": [1, 2], "window_size": 2},
        [16, 64, 64, 32],
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", FAMILIES)
def test_the_widest_late_layers_of_a_real_export_are_found(family, torch, transformers, tmp_path):
    sizes, widths = FAMILIES[family]
    config = getattr(transformers, f"{family}Config")(**sizes, image_size=32, num_labels=3)
    network = getattr(transformers, f"{family}ForImageClassification")(config).eval()
    example = (torch.zeros(1, 3, 32, 32),)
    torch.onnx.export(network, example, tmp_path / "m.onnx", output_names=["y"], dynamo=False)

    found = late_features(load_model(tmp_path / "m.onnx"), PRESETS["unit"], scores="y")

    assert [each.width for each in found.tensors][: len(widths)] == widths
