"""COCO, VOC and YOLO datasets, as their tools lay them out."""

import shutil

import cv2
import fsspec
import numpy as np
import pytest

from ifef import DataSpec
from ifef.core.errors import InputError
from ifef.data.scenes import CLASSES
from ifef.data.scenes.groups import DEMO_DETECTOR
from ifef.data.sources.boxes.opening import open_annotated
from tests.workflows.tasks.detection.forms import (
    copy_photos,
    evidence_of,
    results_of,
    write,
    write_voc,
    write_yolo,
)

NAMES = f"names: {list(CLASSES)}\n"


def official_coco(rooms, instances, root):
    for split in ("train2017", "val2017", "test2017"):
        copy_photos(rooms, root / split)
    write(root / "annotations/instances_val2017.json", instances)
    write(root / "annotations/instances_train2017.json", "not read")
    write(root / "annotations/image_info_test2017.json", {"images": instances["images"]})
    return "val2017/"


def roboflow_coco(rooms, instances, root):
    instances["categories"].insert(0, {"id": 0, "name": "things"})
    for split in ("train", "test"):
        write(copy_photos(rooms, root / split) / "_annotations.coco.json", instances)
    return "test/"


def coco_beside_results(rooms, instances, root):
    copy_photos(rooms, root / "photos")
    write(root / "truth.json", instances)
    write(root / "mine.json", [{"image_id": 1}])
    return "photos/"


def challenge_voc(rooms, instances, root):
    write_voc(instances, root / "VOC2007/Annotations")
    photos = copy_photos(rooms, root / "VOC2007/JPEGImages")
    write(root / "VOC2007/ImageSets/Main/test.txt", "\n".join(x.stem for x in photos.iterdir()))
    write(root / "VOC2007/ImageSets/Main/train.txt", "other\n")
    write(root / "VOC2007/Annotations/other.xml", "not read")
    write(root / "VOC2007/SegmentationClass/room-0001.png", "a mask")
    return "VOC2007/JPEGImages/"


def labelimg_voc(rooms, instances, root):
    write_voc(instances, copy_photos(rooms, root))
    return ""


def ultralytics(rooms, instances, root):
    for split in ("train", "val", "test"):
        copy_photos(rooms, root / "images" / split)
    write_yolo(instances, root / "labels/val")
    write_yolo(instances, root / "labels/train")
    names = "".join(f"  {at}: {name}\n" for at, name in enumerate(CLASSES))
    splits = "train: images/train\nval: images/val\ntest: images/test\n"
    write(root / "rooms.yaml", f"path: /content/rooms\n{splits}names:\n{names}")
    return "images/val/"


def roboflow_yolo(rooms, instances, root):
    for split in ("train", "valid"):
        copy_photos(rooms, root / split / "images")
        write_yolo(instances, root / split / "labels")
    write(root / "data.yaml", f"train: ../train/images\nval: ../valid/images\nnc: 5\n{NAMES}")
    return "valid/images/"


def labelimg_yolo(rooms, instances, root):
    write_yolo(instances, copy_photos(rooms, root))
    write(root / "classes.txt", "\n".join(CLASSES))
    return ""


@pytest.mark.parametrize(
    "lay_out",
    [
        *(official_coco, roboflow_coco, coco_beside_results, challenge_voc, labelimg_voc),
        *(ultralytics, roboflow_yolo, labelimg_yolo),
    ],
)
def test_every_layout_gives_the_same_photos_and_objects(lay_out, rooms, instances, tmp_path):
    prefix = lay_out(rooms, instances, tmp_path / "data")

    dataset, annotations = open_annotated(tmp_path / "data")

    assert list(dataset.files) == [prefix + image["file_name"] for image in instances["images"]]
    assert not dataset.skipped
    objects, expected = (
        annotations.objects.on(annotations.places(dataset.files)),
        instances["annotations"],
    )
    order = np.argsort(objects.photos, kind="stable")
    assert objects.photos[order].tolist() == [each["image_id"] for each in expected]
    assert [annotations.classes[k] for k in objects.classes[order]] == [
        CLASSES[each["category_id"] - 1] for each in expected
    ]
    boxes = np.array([each["bbox"] for each in expected])
    corners = np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]] / 224
    assert objects.corners[order] == pytest.approx(corners, abs=1e-5)


def test_a_split_a_file_or_a_store_can_be_named(rooms, instances, tmp_path):
    roboflow_yolo(rooms, instances, tmp_path)
    fsspec.filesystem("memory").put(str(rooms), "/annotated", recursive=True)

    def first(data, **spec):
        dataset, annotations = open_annotated(data, DataSpec(**spec))
        assert annotations.classes == CLASSES
        return dataset.files[0]

    assert first(tmp_path, where={"split": "train"}) == "train/images/room-0000.jpg"
    assert first(tmp_path / "data.yaml") == "valid/images/room-0000.jpg"
    assert first(tmp_path / "valid") == "images/room-0000.jpg"
    assert first(rooms / "instances.json") == first("memory://annotated") == "room-0000.jpg"
    with pytest.raises(InputError, match="no test split, only val, train"):
        first(tmp_path, where={"split": "test"})


def test_metadata_gives_the_photos_attributes_and_where_filters_them(rooms, instances, tmp_path):
    write(tmp_path / "instances.json", instances)
    copy_photos(rooms, tmp_path / "images")
    rows = (f"{x['file_name']},{'ab'[x['id'] < 10]}\n" for x in instances["images"])
    write(tmp_path / "metadata.csv", "file_name,camera\n" + "".join(rows))
    on_b = sum(each["image_id"] < 10 for each in instances["annotations"])

    every = evidence_of(DEMO_DETECTOR, tmp_path, by=("camera",))
    some = evidence_of(DEMO_DETECTOR, tmp_path, data_spec=DataSpec(where={"camera": "b"}))

    assert every.predictions.attributes["camera"].has("b").sum() == on_b
    assert (len(some.predictions), len(some.detections.photos), some.skipped) == (on_b, 10, ())


@pytest.mark.parametrize("mark", ["iscrowd", "ignore", "difficult"])
def test_a_marked_object_counts_neither_way(mark, rooms, instances, audited, tmp_path):
    marked = [each for each in instances["annotations"] if each["image_id"] % 4 == 0]
    for each in marked:
        each["ignore" if mark == "difficult" else mark] = 1
    data = copy_photos(rooms, tmp_path / "data")
    if mark == "difficult":
        write_voc(instances, data)
    else:
        write(data / "instances.json", instances)

    evidence = evidence_of(DEMO_DETECTOR, data)

    assert len(evidence.predictions) == len(instances["annotations"]) - len(marked)
    assert len(evidence.detections.false_alarms) <= audited[0].detection.overall.false_alarms


def test_boxes_on_an_empty_photo_are_false_alarms_but_those_of_other_classes_are_not(
    rooms, instances, audited, tmp_path
):
    whole = {each.class_: each for each in audited[0].detection.per_class}
    people = [each for each in instances["annotations"] if each["category_id"] == 4]
    emptied = next(each["image_id"] for each in people if each["image_id"] % 2 == 0)
    kept = [each for each in people if each["image_id"] != emptied]
    labels = write(tmp_path / "instances.json", instances | {"annotations": kept})

    evidence = evidence_of(DEMO_DETECTOR, rooms, data_spec=DataSpec(labels=labels))

    unlabelled = len(people) - len(kept)
    assert len(evidence.detections.false_alarms) == whole["person"].false_alarms + unlabelled


def test_yolo_labels_with_no_names_take_the_models(rooms, instances, audited, tmp_path):
    write_yolo(instances, copy_photos(rooms, tmp_path / "data"))

    evidence = evidence_of(DEMO_DETECTOR, tmp_path / "data")

    assert evidence.predictions.classes == CLASSES
    assert evidence.predictions.correct.sum() == audited[0].overall.correct


def test_lost_photos_are_skipped_with_each_of_their_objects(rooms, instances, tmp_path):
    data = shutil.copytree(rooms, tmp_path / "data")
    (data / "room-0001.jpg").unlink()
    (data / "room-0002.jpg").write_bytes(b"damaged")
    cv2.imwrite(str(data / "room-0003.jpg"), np.zeros((300, 200, 3), np.uint8))

    evidence = evidence_of(DEMO_DETECTOR, data)

    lost = [each for each in instances["annotations"] if each["image_id"] in (1, 2, 3)]
    assert sum(each.class_ is not None for each in evidence.skipped) == len(lost)
    assert len(evidence.predictions) == len(instances["annotations"]) - len(lost)
    assert "200x300 when upright" in evidence.skipped[-1].reason


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("0 112 112 40 40", "perhaps in pixels"),
        ("0 0,5 0,5 0,2 0,2", "not numbers"),
        ("0 0.5 0.5 0.2", "not a class, a centre"),
        ("0 0.5 0.5 0.2 0.2 0.9", "not a class, a centre"),
        ("7 0.5 0.5 0.2 0.2", "not among the names"),
    ],
)
def test_a_bad_yolo_line_is_named(line, reason, rooms, instances, tmp_path):
    labelimg_yolo(rooms, instances, tmp_path / "data")
    write(tmp_path / "data/room-0000.txt", f"\n{line}\n")
    write(tmp_path / "data/room-0001.txt", "1 0.1 0.2 0.5 0.2 0.3 0.9\n")

    dataset, annotations = open_annotated(tmp_path / "data")

    (skipped,) = dataset.skipped
    assert (skipped.file, skipped.reason[:6]) == ("room-0000.txt", "line 2")
    assert reason in skipped.reason
    assert annotations.photos[0].boxes[0][:2] == ("chair", (0.1, 0.2, 0.5, 0.9))


def test_data_that_cannot_be_used_is_refused(rooms, instances, scenes, tmp_path):
    data = copy_photos(rooms, tmp_path / "data")
    with pytest.raises(InputError, match="no COCO, VOC or YOLO"):
        open_annotated(scenes)
    with pytest.raises(InputError, match="None of the photos"):
        open_annotated(write(tmp_path / "alone/instances.json", instances))
    write(data / "instances_a.json", instances)
    write(data / "instances_b.json", instances)
    with pytest.raises(InputError, match=r"(?s)several COCO.*--labels"):
        open_annotated(data)


def test_a_results_file_serves_for_coco_and_for_yolo_data(rooms, instances, tmp_path):
    expected = evidence_of(DEMO_DETECTOR, rooms)
    results = results_of(expected, instances)
    labelimg_yolo(rooms, instances, tmp_path / "yolo")
    by_name = [
        each | {"image_id": f"room-{each['image_id']:04d}", "category_id": each["category_id"] - 1}
        for each in results
    ]

    for listed, data in ((results, rooms), (by_name, tmp_path / "yolo")):
        evidence = evidence_of(write(tmp_path / "results.json", listed), data)
        assert evidence.detections.fates.tolist() == expected.detections.fates.tolist()
    no_cats = write(tmp_path / "results.json", [x for x in results if x["category_id"] != 1])
    assert len(evidence_of(no_cats, rooms).predictions) == len(expected.predictions)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda x: {"bbox": [*x["bbox"][:2], *np.add(x["bbox"][:2], x["bbox"][2:])]},
            "right, bottom",
        ),
        (lambda x: {"bbox": list(np.divide(x["bbox"], 224))}, "in pixels"),
        (lambda x: {"score": 100 * x["score"]}, "outside 0-1"),
        (lambda x: {"image_id": x["image_id"] + 1000}, "same photos"),
        (lambda x: {"category_id": x["category_id"] - 1}, "under other names"),
        (lambda x: {"score": None}, r"results\.0\.score"),
    ],
)
def test_results_in_another_convention_are_refused(change, words, rooms, instances, tmp_path):
    results = results_of(evidence_of(DEMO_DETECTOR, rooms), instances)

    with pytest.raises(InputError, match=words):
        evidence_of(write(tmp_path / "results.json", [x | change(x) for x in results]), rooms)
