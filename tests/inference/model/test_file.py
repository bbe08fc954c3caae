"""Reading a model file."""

import hashlib
import json

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper

from ifef.core.errors import InputError
from ifef.data.images.presets import PRESETS
from ifef.inference.model.file import load_model
from ifef.inference.model.metadata import ModelMetadata, stamp
from tests.colour_models import TWELVE, tensor, write_model


def test_free_dimensions_and_metadata_in_another_encoding_are_read(tmp_path):
    path = write_model(tmp_path / "m.onnx", shape=[-1, 3, "h", 300], properties={"é": "cafe"})
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))

    model = load_model(path)

    assert str(model.outline.inputs[0]) == "'image' (float32 [?, 3, ?, 300])"
    assert str(model.outputs[0]) == "'scores' (float32)"
    assert model.properties == {"é": "caf\ufffd"}


@given(st.data())
def test_a_damaged_file_gives_a_model_or_an_input_error(tmp_path_factory, data):
    path = write_model(tmp_path_factory.mktemp("damaged") / "m.onnx")
    content = bytearray(path.read_bytes())
    places = st.integers(0, len(content) - 1)
    for place, byte in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=4)):
        content[place] = byte
    path.write_bytes(content[: data.draw(st.one_of(st.none(), places))])

    try:
        assert load_model(path).sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    except InputError as error:
        assert "m.onnx" in str(error)


@pytest.mark.parametrize(
    ("name", "content", "remedy"),
    [
        ("m.onnx", b"", "again"),
        ("m.onnx", b"some text\n", "not an ONNX model"),
        ("m.pt", b"PK\x03\x04", "torch.onnx.export"),
        ("m.h5", b"\x89HDF\r\n", "tf2onnx"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("m.onnx", b"\n<!DOCTYPE html>", "web page"),
    ],
)
def test_a_file_that_is_not_onnx_gets_its_own_remedy(tmp_path, name, content, remedy):
    (tmp_path / name).write_bytes(content)

    with pytest.raises(InputError, match=remedy):
        load_model(tmp_path / name)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    write_model(tmp_path / "inside.onnx")

    with pytest.raises(InputError, match=r"no model at .*absent"):
        load_model(tmp_path / "absent.onnx")
    with pytest.raises(InputError, match=r"It holds inside\.onnx"):
        load_model(tmp_path)


@pytest.mark.parametrize(
    "inputs",
    [
        [("ids", TensorProto.INT64, [1, 128])],
        [("bands", TensorProto.FLOAT, [1, 13, 64, 64])],
        [("huge", TensorProto.FLOAT, [1, 3, 99999, 99999])],
        [("video", TensorProto.FLOAT, [1, 3, 8, 64, 64])],
        [("a", TensorProto.FLOAT, [1, 3, 8, 8]), ("b", TensorProto.FLOAT, [1])],
    ],
)
def test_a_model_that_takes_something_else_is_refused(tmp_path, inputs):
    node = helper.make_node("Identity", [inputs[0][0]], ["y"])
    ports = [helper.make_tensor_value_info(*port) for port in inputs]
    onnx.save(
        helper.make_model(helper.make_graph([node], "g", ports, [tensor("y")])), tmp_path / "m"
    )

    with pytest.raises(InputError, match=f"'{inputs[0][0]}'.*\n.*one image input"):
        load_model(tmp_path / "m")


def test_external_data_counts_in_the_hash_and_is_named_when_missing(tmp_path):
    path = write_model(tmp_path / "m.onnx", colours=TWELVE, external="m.onnx.data")
    data = tmp_path / "m.onnx.data"
    before = load_model(path).sha256
    assert before == hashlib.sha256(path.read_bytes() + data.read_bytes()).hexdigest()

    data.write_bytes(data.read_bytes()[::-1])
    assert load_model(path).sha256 != before
    data.unlink()
    with pytest.raises(InputError, match=r"m\.onnx\.data is missing"):
        load_model(path)


@pytest.mark.parametrize("way", ["parent", "absolute", "link", "subgraph"])
def test_external_data_may_not_lie_outside_the_folder(tmp_path, way):
    path = write_model(tmp_path / "model" / "m.onnx", colours=TWELVE, external="w.bin")
    outside = (path.parent / "w.bin").rename(tmp_path / "w.bin")
    proto = onnx.load(path, load_external_data=False)
    stored = [each for each in proto.graph.initializer if each.external_data]
    if way == "link":
        (path.parent / "w.bin").symlink_to(outside)
    else:
        for each in stored:
            each.external_data[0].value = str(outside) if way == "absolute" else "../w.bin"
    if way == "subgraph":
        branch = helper.make_graph([], "branch", [], [], stored)
        proto.graph.ClearField("initializer")
        proto.graph.node.append(helper.make_node("If", ["c"], ["z"], then_branch=branch))
    path.write_bytes(proto.SerializeToString())

    with pytest.raises(InputError, match="outside its folder"):
        load_model(path)


def test_metadata_survives_a_round_trip_and_a_second_stamp(tmp_path):
    path = write_model(tmp_path / "m.onnx", properties={"author": "kept"})
    metadata = ModelMetadata(
        classes=("é", "b", "c"),
        recipe=PRESETS["caffe"],
        method="bwa",
        seed=3,
        versions={"keras": "3"},
        training_digests=(0, 7, 2**64 - 1),
    )
    proto = onnx.load(path)
    stamp(proto, ModelMetadata(training_digests=tuple(np.arange(3, dtype=np.uint64))))
    stamp(proto, metadata)
    onnx.save(proto, path)

    assert load_model(path).metadata == metadata
    assert [each.key for each in proto.metadata_props] == ["author", "ifef"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{", "not valid JSON"),
        ('{"classes": ["a"]}', "no valid format"),
        ('{"format": 2}', "Upgrade ifef"),
        ('{"format": 1, "classes": 3}', "not valid at classes"),
        ('{"format": 1, "preprocess": "torch"}', "Choose from"),
        ('{"format": 1, "training_digests": "AAA="}', "damaged"),
    ],
)
def test_bad_metadata_is_an_error(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        load_model(write_model(tmp_path / "m.onnx", properties={"ifef": entry}))


def test_metadata_may_name_a_preset(tmp_path):
    entry = json.dumps({"format": 1, "preprocess": "tf"})

    model = load_model(write_model(tmp_path / "m.onnx", properties={"ifef": entry}))

    assert model.metadata.recipe == PRESETS["tf"]
