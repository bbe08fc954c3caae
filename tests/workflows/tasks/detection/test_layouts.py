"""Each maker's layout gives the objects that the same network finds in any other."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest

from ifef.core.errors import InputError
from ifef.core.evidence.options import RunOptions
from ifef.data.scenes import CLASSES
from ifef.data.scenes.groups import DEMO_DETECTOR
from ifef.inference.detection.recipes import RECIPES
from ifef.inference.scoring.ray.actor import Job, Scorer
from ifef.workflows.scoring import ModelOptions
from ifef.workflows.tasks.kinds import open_subject
from ifef.workflows.tasks.subject import Request
from tests.workflows.tasks.detection import forms
from tests.workflows.tasks.detection.forms import Export, evidence_of, write


@pytest.fixture(scope="module")
def expected(rooms):
    return evidence_of(DEMO_DETECTOR, rooms)


@pytest.mark.parametrize(
    ("form", "family"),
    [
        (lambda e: {"output": e.op("Identity", "output0")}, "Ultralytics v8 or later"),
        (lambda e: {"output": e.rows}, "Ultralytics v8 or later"),
        (forms.v5, "YOLOv5"),
        (forms.yolox, "YOLOX"),
        (forms.ultralytics_with_nms, "final boxes"),
        (forms.torchvision, "boxes, scores and labels"),
        (forms.tensorflow, "boxes, scores and labels"),
        (forms.mmdeploy, "boxes, scores and labels"),
        (forms.rt_detr, "boxes, scores and labels"),
        (lambda e: {"boxes": e.corners, "scores": e.scores}, "boxes and class scores"),
    ],
)
def test_a_layout_and_its_classes_are_found_with_no_metadata(
    form, family, rooms, expected, tmp_path
):
    export = Export()
    model = export.save(tmp_path / "model.onnx", **form(export))

    evidence = evidence_of(model, rooms, preprocess="unit")

    assert any(f"The layout is {family}" in note for note in evidence.notes)
    assert 0.7 < expected.predictions.correct.mean() < 1
    assert evidence.detections.fates.tolist() == expected.detections.fates.tolist()
    assert len(evidence.detections.false_alarms) == len(expected.detections.false_alarms)


@pytest.mark.parametrize(
    ("form", "trait"), [(forms.detr, "softmax"), (forms.deformable_detr, "sigmoid")]
)
def test_detr_logits_get_the_activation_that_fits(form, trait, rooms, expected, tmp_path):
    export = Export()

    evidence = evidence_of(export.save(tmp_path / "model.onnx", **form(export)), rooms)

    assert any("DETR" in note and trait in note for note in evidence.notes)
    # Its queries are thinned by peaks, and not by NMS.
    assert np.mean(evidence.predictions.correct == expected.predictions.correct) > 0.95


def test_a_fixed_batch_gives_the_same_objects(rooms, expected, tmp_path):
    export = Export()
    model = export.save(tmp_path / "model.onnx", batch=3, **forms.v5(export))

    evidence = evidence_of(model, rooms, preprocess="unit")

    assert evidence.detections.fates.tolist() == expected.detections.fates.tolist()


def test_the_recipe_is_found_for_a_network_that_takes_bgr_in_0_to_255(rooms, expected, tmp_path):
    export = Export()
    first = next(x for x in export.model.graph.initializer if x.name == "conv1.weight")
    weights = forms.numpy_helper.to_array(first)[:, ::-1] / np.float32(255)
    first.CopyFrom(forms.numpy_helper.from_array(weights, first.name))

    evidence = evidence_of(export.save(tmp_path / "model.onnx", **forms.v5(export)), rooms)

    assert (evidence.run.preprocess["channel_order"], evidence.run.preprocess["scale"]) == (
        "bgr",
        1,
    )
    assert abs(evidence.predictions.correct.mean() - expected.predictions.correct.mean()) < 0.1


@pytest.mark.parametrize("name", ["ultralytics", "unit-corner"])
def test_boxes_come_back_through_the_padding(name, rooms, instances, tmp_path):
    bright = [image for image in instances["images"] if image["id"] % 2 == 0]
    for image in bright:
        wide = cv2.imread(str(rooms / image["file_name"]))[40:]
        cv2.imwrite(str(tmp_path / image["file_name"]), cv2.resize(wide, None, fx=2, fy=2))
        image |= {"height": 368, "width": 448}
    objects = [each for each in instances["annotations"] if each["image_id"] % 2 == 0]
    for each in objects:
        each["bbox"] = (2 * np.subtract(each["bbox"], [0, 40, 0, 0])).tolist()
    write(tmp_path / "instances.json", instances | {"images": bright, "annotations": objects})

    recipe = replace(RECIPES[name], filter="bilinear", pad_value=160)
    evidence = evidence_of(DEMO_DETECTOR, tmp_path, preprocess=recipe, iou=0.65)

    assert evidence.predictions.correct.mean() > 0.85


def test_ultralytics_metadata_gives_the_names_and_the_letterbox(rooms, tmp_path):
    export, names = Export(), ["Cat", "chair", "dog", "person", "desk"]
    properties = {"task": "detect", "names": str(dict(enumerate(names)))}
    model = export.save(
        tmp_path / "model.onnx", properties, output=export.op("Identity", "output0")
    )

    plain = evidence_of(model, rooms)
    mapped = evidence_of(model, rooms, class_map=write(tmp_path / "map.csv", "desk,table\n"))

    assert plain.run.preprocess["geometry"] == "letterbox"
    assert any("no class for table" in warning for warning in plain.warnings)
    assert "objects of table desk" in plain.doubts[0]
    assert not mapped.doubts
    assert any("cat = 0 Cat" in note and "table = 4 desk" in note for note in mapped.notes)
    with pytest.raises(InputError, match="--class-map"):
        evidence_of(model, rooms, gated=True)


def test_a_guessed_order_that_swaps_two_classes_blocks_a_pass(rooms, tmp_path):
    export = Export()
    swapped = export.op("Gather", "output0", [0, 1, 2, 3, 6, 5, 4, 7, 8], axis=1)
    model = export.save(tmp_path / "model.onnx", output=swapped)

    assert "cat dog" in evidence_of(model, rooms, preprocess="unit").doubts[0]
    assert not evidence_of(
        model, rooms, preprocess="unit", classes="dog,chair,cat,person,table"
    ).doubts


def _with_maps(e):
    return {"output": e.op("Identity", "output0"), "output1": e.op("Identity", "relu5")}


@pytest.mark.parametrize(
    ("form", "properties", "words"),
    [
        (_with_maps, {}, r"is a segmenter.*\[1, 40, 8, 8\]"),
        (lambda e: {"out": e.op("Identity", "relu2")}, {}, "is a segmenter"),
        (forms.v5, {"task": "pose"}, "is a pose model"),
        (forms.v5, {"task": "obb"}, "rotated boxes"),
        (lambda e: {"out": e.op("Tile", e.boxes, [1, 1, 14])}, {}, "probably a pose model"),
        (lambda e: {"out": e.op("Tile", e.boxes, [1, 1, 3])}, {}, r"knows.*\[1, 64, 12\]"),
        (lambda e: {"out": e.join(e.boxes, e.scores, e.scores, e.scores)}, {}, "--classes"),
    ],
)
def test_other_models_exit_2_and_are_named(form, properties, words, rooms, tmp_path, run):
    export = Export()
    model = export.save(tmp_path / "model.onnx", properties, **form(export))

    with pytest.raises(InputError, match=f"(?s){words}"):
        evidence_of(model, rooms)
    assert run("audit", "--model", model, "--data", rooms, "--out", tmp_path / "a").exit_code == 2


def test_it_stops_where_boxes_and_annotations_hardly_meet(rooms, instances, tmp_path):
    for each in instances["annotations"]:
        each["bbox"][1] = 0
    data = write(forms.copy_photos(rooms, tmp_path / "data") / "instances.json", instances)

    with pytest.raises(InputError, match=r"find only \d of the \d+ objects.*layout"):
        evidence_of(DEMO_DETECTOR, data)
    with pytest.raises(InputError, match="under other names"):
        evidence_of(DEMO_DETECTOR, rooms, classes=[*CLASSES[2:], *CLASSES[:2]])


def test_a_ray_actor_gives_the_boxes_of_one_machine(rooms):
    options = ModelOptions(run=RunOptions(cache=False))
    subject = open_subject(Request(model=DEMO_DETECTOR, data=rooms, options=options, by=()))
    job = Job(
        model_files={"model.onnx": DEMO_DETECTOR.read_bytes()},
        opener=subject.runner.opener(),
        options=options.run,
        sources=(subject.task.stats,),
        images=len(subject.dataset),
        variables={},
    )
    actor = Scorer()
    actor.start(pickle.loads(pickle.dumps(job)), threads=1)

    remote = actor.score(subject.dataset).outputs[0]["boxes"]

    assert remote.any()
    assert np.array_equal(remote, subject.score(()).outputs["boxes"])
