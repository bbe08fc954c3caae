import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ifef.core.errors import InputError
from ifef.data.datasets import open_dataset
from ifef.data.images.decode import decode_image
from ifef.data.sources.catalogue import Objects
from ifef.data.sources.coco import draw_outline
from ifef.data.sources.labelling import label_photos
from ifef.workflows.datasets.prepare import prepare_dataset
from tests.photos import box_of, metadata, photo, put


def labelled(*objects, several="largest"):
    """Each object is (label, area, usable), in one photo. Return the labelling one's place."""
    rows = [(0, label, [0, 0, area, 1], usable) for label, area, usable in objects]
    chosen, left_out = label_photos(Objects.of(rows), several=several, min_area=0.02)
    return chosen[0] if len(chosen) else next(iter(left_out))


def test_the_rule_for_several_objects():
    assert labelled((0, 0.2, True), (1, 0.5, True)) == 1
    assert labelled((0, 0.4, True), (0, 0.5, True)) == 1
    assert labelled((0, 0.9, False), (0, 0.1, True)) == 1
    assert "half the size" in labelled((0, 0.3, True), (1, 0.5, True))
    assert "half the size" in labelled((0, 0.9, False), (1, 0.5, True))
    assert "another class" in labelled((0, 0.001, True), (1, 0.5, True), several="skip")
    assert "under 2%" in labelled((0, 0.01, True))
    assert "crowds" in labelled((0, 0.5, False))


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 2), st.floats(0, 1), st.booleans())))
def test_every_photo_gets_one_label_or_one_reason(rows):
    objects = Objects.of([(p, label, [0, 0, area, 1], usable) for p, label, area, usable in rows])

    chosen, left_out = label_photos(objects, several="largest", min_area=0.02)

    assert len(set(objects.photos[chosen])) == len(chosen)
    assert len(chosen) + sum(left_out.values()) == len(set(objects.photos))


def voc_file(*objects, size=(80, 60), name="stale.jpg"):
    tags = "".join(
        f"<object><name>{label}</name><part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
        f"<bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox>"
        "</object>"
        for label, x0, y0, x1, y1 in objects
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{name}</filename>{sides}{tags}</annotation>"


@pytest.fixture
def voc(tmp_path):
    """Photo a has a red table on the left and a small cat; photo b has a cat."""
    home = tmp_path / "devkit/VOC2007"
    pixels = np.array(decode_image(photo(0)))
    pixels[20:40, 8:40] = (255, 0, 0)
    mask = np.zeros((60, 80, 3), dtype=np.uint8)
    mask[20:40, 8:40], mask[:5, 70:] = (192, 128, 0), (64, 0, 0)
    put(home / "JPEGImages/b.jpg", photo(1))
    Image.fromarray(pixels).save(home / "JPEGImages/a.png")
    (home / "SegmentationClass").mkdir()
    Image.fromarray(mask).quantize().save(home / "SegmentationClass/a.png")
    put(home / "Annotations/a.xml", voc_file(("diningtable", 9, 21, 40, 40), ("cat", 71, 1, 80, 5)))
    put(home / "Annotations/b.xml", voc_file(("cat", 1, 1, 80, 60)))
    return home


def test_a_stale_file_name_never_takes_another_annotations_photo(voc, tmp_path):
    put(voc / "Annotations/c.xml", voc_file(("dog", 1, 1, 80, 60), name="b.jpg"))

    result = prepare_dataset("voc", voc, classes="dog,diningtable", out=tmp_path / "out")

    assert list(result.images) == ["diningtable"]
    assert [(each.file, each.reason) for each in result.skipped] == [
        ("Annotations/c.xml", "the photo is missing")
    ]


@pytest.mark.parametrize(("crop", "size"), [(False, (60, 80)), (True, (30, 48))])
def test_a_voc_box_and_mask_lie_exactly_on_the_object(voc, tmp_path, crop, size):
    out = tmp_path / "out"
    prepare_dataset("voc", voc.parent, classes="cat,table=diningtable", crop=crop, out=out)

    dataset = open_dataset(out, split="train")

    assert dataset.labels.levels == ("cat", "table")
    red = (dataset.image(1) == (255, 0, 0)).all(axis=2)
    assert (red.shape, red.sum()) == (size, 20 * 32)
    assert (dataset.region(1, size) == red).all()
    rows, columns = np.nonzero(red)
    corners = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert dataset.boxes[1] * (size[::-1] * 2) == pytest.approx(corners, abs=1e-3)
    assert (dataset.has_mask(0), dataset.has_mask(1)) == (False, True)


def test_masks_of_other_classes_need_a_label_map(voc, tmp_path):
    put(voc / "Annotations/a.xml", voc_file(("desk", 9, 21, 40, 40)))

    without = prepare_dataset("voc", voc, out=tmp_path / "without")
    put(voc / "labelmap.txt", "# label:color_rgb:parts:actions\ndesk:192,128,0::\n")

    assert (without.with_mask, "labelmap.txt" in without.warnings[0]) == (0, True)
    assert prepare_dataset("voc", voc, out=tmp_path / "with").with_mask == 1


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("<annotation><size>", "no element found"),
        (voc_file(("cat", 1, 1, "wide", 60)), "bndbox/xmax is 'wide'"),
        (voc_file(("cat", 50, 1, 20, 60)), "ends before it starts"),
        (voc_file(("cat", 1, 1, 9, 9), size=(0, 0)), "<size> is 0"),
        (voc_file(("cat", 1, 1, 60, 80), size=(60, 80)), "but its annotation is 60x80"),
    ],
)
def test_a_bad_voc_file_is_skipped_with_its_reason(voc, tmp_path, text, reason):
    put(voc / "Annotations/b.xml", text)

    (skipped,) = prepare_dataset("voc", voc, out=tmp_path / "out").skipped

    assert skipped.file == "Annotations/b.xml"
    assert reason in skipped.reason


def test_an_annotation_cannot_name_a_photo_outside_the_dataset(voc, tmp_path):
    put(tmp_path / "private.jpg", photo(9))
    for stem, name in (("c", "../../../private.jpg"), ("d", tmp_path / "private.jpg")):
        put(voc / f"Annotations/{stem}.xml", voc_file(("cat", 1, 1, 80, 60), name=name))

    result = prepare_dataset("voc", voc, out=tmp_path / "out")

    assert [each.reason for each in result.skipped] == ["the photo is missing"] * 2


@pytest.fixture
def instances():
    cat = {"image_id": 7, "category_id": 3, "bbox": [8, 20, 32, 20]}
    return {
        "images": [
            {"id": 7, "file_name": "a.jpg", "height": 60, "width": 80},
            {"id": 8, "file_name": "b.jpg", "height": 60, "width": 80},
        ],
        "annotations": [
            {**cat, "segmentation": [[8, 20, 40, 20, 8, 40]]},
            {**cat, "image_id": 8, "iscrowd": 1},
        ],
        "categories": [{"id": 3, "name": "cat"}, {"id": 4, "name": "unused"}],
    }


@pytest.mark.parametrize(
    ("annotations", "photos"),
    [
        ("annotations/instances_val2017.json", "val2017"),
        ("annotations/instances_default.json", "images/default"),
        ("valid/_annotations.coco.json", "valid"),
        ("labels.json", "data"),
    ],
)
def test_coco_is_read_in_the_usual_layouts(instances, tmp_path, annotations, photos):
    put(tmp_path / "coco" / annotations, json.dumps(instances))
    put(tmp_path / "coco/annotations/captions_val2017.json", "{}")
    put(tmp_path / "coco" / photos / "a.jpg", photo(0))

    result = prepare_dataset("coco", tmp_path / "coco", out=tmp_path / "out")

    assert box_of(metadata(tmp_path / "out")["a"]) == pytest.approx([0.1, 1 / 3, 0.5, 2 / 3], 1e-5)
    mask = open_dataset(tmp_path / "out/train").region(0, (60, 80))
    assert mask.sum() == pytest.approx(32 * 20 / 2, rel=0.15)
    assert (mask[22, 10], mask[38, 38]) == (True, False)
    assert (list(result.images), sum(result.left_out.values())) == (["cat"], 1)


def test_a_photo_is_found_by_its_whole_path_before_its_bare_name(instances, tmp_path):
    instances["images"][0]["file_name"] = "batch2/a.jpg"
    put(tmp_path / "coco/annotations.json", json.dumps(instances))
    put(tmp_path / "coco/batch2/a.jpg", photo(0))
    put(tmp_path / "coco/images/a.jpg", photo(1))

    prepare_dataset("coco", tmp_path / "coco", out=tmp_path / "out")

    assert (tmp_path / "out/train/cat/a.jpg").read_bytes() == photo(0)


def test_a_class_renamed_in_the_source_is_a_change(instances, tmp_path):
    put(tmp_path / "coco/a.jpg", photo(0))
    put(tmp_path / "coco/instances.json", json.dumps(instances))
    prepare_dataset("coco", tmp_path / "coco", out=tmp_path / "out")
    put(tmp_path / "coco/instances.json", json.dumps(instances).replace('cat"', 'cab"'))

    with pytest.raises(InputError, match="changed"):
        prepare_dataset("coco", tmp_path / "coco", out=tmp_path / "out")


def test_packed_run_lengths_match_pycocotools():
    packed = "m3Q170000000005QOj000000000000000000000000000000n5"
    expected = np.zeros((40, 30), dtype=bool)
    expected[5:38, 3:9] = expected[10:12, 9:25] = True

    assert (draw_outline({"counts": packed}, (40, 30)) == expected).all()


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("annotations", {"bbox": [1, 2, 3]}, r"annotations\.0\.bbox"),
        ("annotations", {"category_id": 99}, "not listed"),
        ("categories", {"name": " "}, "has no name"),
        ("images", {"id": 8}, "share an id"),
        ("images", {"width": 0}, "a.jpg is 0x60"),
    ],
)
def test_bad_coco_is_named(instances, tmp_path, part, change, message):
    instances[part][0] |= change
    put(tmp_path / "coco.json", json.dumps(instances))

    with pytest.raises(InputError, match=message):
        prepare_dataset("coco", tmp_path / "coco.json", out=tmp_path / "out")


@pytest.mark.parametrize(("kind", "photos"), [("voc", 40), ("coco", 16)])
def test_real_masks_fill_their_boxes_and_every_photo_is_counted(real_data, tmp_path, kind, photos):
    result = prepare_dataset(kind, real_data / "labels" / kind, crop=True, out=tmp_path / "out")

    dataset = open_dataset(tmp_path / "out/train")
    assert len(metadata(tmp_path / "out")) + sum(result.left_out.values()) == photos
    assert not any("mask" in level for level in dataset.labels.levels)
    for row, (x0, y0, x1, y1) in enumerate(np.rint(dataset.boxes * 100).astype(int)):
        inside = dataset.region(row, (100, 100))[y0:y1, x0:x1]
        assert dataset.has_mask(row)
        assert min(inside.any(axis=0).mean(), inside.any(axis=1).mean()) > 0.75
