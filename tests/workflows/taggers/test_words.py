"""``ifef tagger``: SigLIP's graphs, and the tagger that is built from them."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from ifef import audit_model
from ifef.core.errors import InputError
from ifef.inference.graphs.siglip import Siglip
from ifef.inference.runners.runner import Runner
from ifef.workflows.audit_folder import load_evidence
from ifef.workflows.taggers.words import EVERYDAY, build_tagger
from tests.colour_models import write_model, write_patches
from tests.workflows.taggers import small_siglip

pytest.importorskip("sentencepiece")
pytest.importorskip("safetensors")

# The first numbers of what SiglipModel in transformers gives with these weights.
TEXT = [0.134113, -0.037733, 0.009278, -0.011847]
IMAGE = [0.021826, -0.027825, 0.145816, 0.107693]


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return small_siglip.write(tmp_path_factory.mktemp("siglip"))


def outputs(model, images):
    pixels = (np.array(images) / 127.5 - 1).transpose(0, 3, 1, 2).astype(np.float32)
    return onnxruntime.InferenceSession(model).run(None, {"image": pixels})


def test_both_towers_match_the_reference_implementation(weights, monkeypatch):
    siglip = Siglip.open(weights)
    monkeypatch.setattr(Siglip, "tokens", lambda self, text: list(range(64)))

    text = siglip.embed(["any"])
    model = siglip.classifier(np.vstack([text, -text]), text).SerializeToString()
    probabilities, image, _ = outputs(model, [small_siglip.IMAGE])

    assert text[0, :4] == pytest.approx(TEXT, abs=1e-5)
    assert image[0, :4] == pytest.approx(IMAGE, abs=1e-5)
    assert np.log(probabilities[0, 0] / probabilities[0, 1]) == pytest.approx(
        2 * np.exp(4) * (image[0] @ text[0]), rel=1e-3
    )


def test_a_phrase_loses_its_case_and_punctuation_and_is_padded_with_its_end(weights):
    siglip = Siglip.open(weights)

    tokens = siglip.tokens("  In  fog! ")

    assert tokens == [*siglip.tokeniser.encode("in fog"), *[siglip.tokeniser.eos_id()] * 57]


def test_taggers_from_other_phrases_share_one_run_of_the_network(
    weights, run, tmp_path, monkeypatch
):
    monkeypatch.setenv("IFEF_CACHE_DIR", str(tmp_path / "cache"))
    files = {name: tmp_path / f"{name}.onnx" for name in ("scene", "sky", "later")}
    built = run("tagger", "indoors", "outdoors", "--weights", weights, "--out", files["scene"])
    build_tagger(["wet=in rain", "dry=in the sun", "wet=in snow"], files["sky"], weights=weights)
    build_tagger(["near", "far"], files["later"], weights=weights)
    data, model = (
        write_patches(tmp_path / "data", count=10, noise=25),
        write_model(tmp_path / "m.onnx"),
    )
    inferred, plain = [], Runner.outputs
    monkeypatch.setattr(Runner, "outputs", lambda r, v: inferred.append(len(v)) or plain(r, v))

    for names in (["scene", "sky"], ["later"]):
        given = {n: files[n] for n in names} | {f"{n}.unsure_below": 0 for n in names}
        options = {"preprocess": "unit", "explain": False, "images": False, "by": ()}
        audit_model(model, data, attributes=given, out=tmp_path / names[-1], **options)

    assert built.exit_code == 0
    assert sum(inferred) == 2 * 30
    evidence = load_evidence(tmp_path / "sky")
    table = evidence.predictions
    photos = [np.asarray(Image.open(data / file).resize((32, 32))) for file in table.files]
    probabilities, _, cosines = outputs(files["sky"], photos)
    assert table.attributes["sky"].levels == ("wet", "dry")
    assert table.attributes["sky"].codes.tolist() == probabilities.argmax(axis=1).tolist()
    assert evidence.conditions.everyday == EVERYDAY
    assert evidence.conditions.looks[:, 0].tolist() == cosines.argmax(axis=1).tolist()


@pytest.mark.parametrize(
    ("phrases", "message"),
    [
        (["indoors"], "at least two"),
        (["indoors,outdoors"], "at least two"),
        (["a=indoors", "b=Indoors"], "Two levels"),
        (["indoors", "b="], "does not describe"),
        (["indoors", "Missing"], "does not describe"),
        (["indoors", "屋外"], "cannot read"),
        (["indoors", "?"], "cannot read"),
        (["indoors", "very " * 70], "cannot read"),
    ],
)
def test_unusable_phrases_are_refused_and_leave_the_old_file(weights, tmp_path, phrases, message):
    (tmp_path / "t.onnx").write_text("old")

    with pytest.raises(InputError, match=message):
        build_tagger(phrases, tmp_path / "t.onnx", weights=weights)

    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("file", ["model.safetensors", "spiece.model"])
@pytest.mark.parametrize("keep", [0, 0.5, None])
def test_a_damaged_or_absent_file_is_named(tmp_path, file, keep):
    path = small_siglip.write(tmp_path) / file
    content = path.read_bytes()
    path.unlink() if keep is None else path.write_bytes(content[: int(keep * len(content))])

    with pytest.raises(InputError, match="cannot be read as SigLIP"):
        build_tagger(["indoors", "outdoors"], tmp_path / "t.onnx", weights=tmp_path)
