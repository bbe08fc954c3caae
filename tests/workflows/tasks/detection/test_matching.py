"""Matching and AP50 against pycocotools, and the fates of objects."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ifef import DataSpec
from ifef.audit.detection.summary import summarise_detections
from ifef.core.evidence.detections import FATES, IGNORED, Detected, Objects
from ifef.stats.boxes import match_boxes, object_fates
from tests.workflows.tasks.detection.forms import evidence_of, write

IDS = (3, 17, 90)


def random_case(rng, images):
    """Whole pixels and rounded scores make ties, and overlaps of exactly a half."""
    objects, results = [], []
    for image in images:
        for _ in range(rng.integers(7)):
            box = (8 * np.r_[rng.integers(0, 14, 2), rng.integers(2, 12, 2)]).tolist()
            about = {"image_id": image["id"], "category_id": int(rng.choice(IDS)), "bbox": box}
            marks = {"id": len(objects) + 1, "iscrowd": int(rng.random() < 0.15), "area": 1}
            objects.append(about | marks)
            for _ in range(130 if rng.random() < 0.01 else rng.integers(4)):
                moved = np.maximum(box + 8 * rng.integers(-1, 2, 4), 0).tolist()
                other = {"category_id": int(rng.choice(IDS))} if rng.random() < 0.2 else {}
                results.append(about | other | {"bbox": moved, "score": round(rng.random(), 1)})
    categories = [{"id": number, "name": f"thing {number}"} for number in IDS]
    return {"images": images, "annotations": objects, "categories": categories}, results


def evaluated(annotations, results, *, iou, most=100, photos=None):
    truth = COCO()
    truth.dataset = {"info": {}, **annotations}
    truth.createIndex()
    oracle = COCOeval(truth, truth.loadRes([dict(each) for each in results]), "bbox")
    oracle.params.iouThrs, oracle.params.maxDets = np.array([iou]), [most]
    oracle.params.areaRng, oracle.params.areaRngLbl = [[0, 1e10]], ["all"]
    oracle.params.imgIds = photos or oracle.params.imgIds
    oracle.evaluate()
    oracle.accumulate()
    return oracle


def ap50(*case, **options):
    return evaluated(*case, iou=0.5, **options).eval["precision"][0, :, :, 0, 0].mean(axis=0)


@pytest.mark.parametrize("seed", range(12))
def test_matches_false_alarms_and_ap50_equal_pycocotools(seed, rooms, instances, tmp_path):
    rng = np.random.default_rng(seed)
    # Even ids stay bright, and odd ones dark.
    images = [x | {"id": x["id"] + 40 * int(rng.integers(9))} for x in instances["images"]]
    annotations, results = random_case(rng, images)
    iou, score = [(0.5, 0.25), (0.75, 0.5), (0.3, 0.7)][seed % 3]
    labels = write(tmp_path / "instances.json", annotations)

    evidence = evidence_of(
        write(tmp_path / "results.json", results),
        rooms,
        data_spec=DataSpec(labels=labels),
        min_score=score,
        iou=iou,
    )
    summary = summarise_detections(evidence)

    sure = [each for each in results if each["score"] >= score]
    photos = list(filter(None, evaluated(annotations, sure, iou=iou, most=10_000).evalImgs))
    found = {
        at for x in photos for at, box in zip(x["gtIds"], x["gtMatches"][0], strict=True) if box
    }
    counted = [each["id"] in found for each in annotations["annotations"] if not each["iscrowd"]]
    assert evidence.predictions.correct.tolist() == counted
    assert summary.overall.false_alarms == sum((x["dtMatches"][0] == 0).sum() for x in photos)
    assert [x.ap50 for x in summary.per_class] == pytest.approx(
        ap50(annotations, results), abs=1e-9
    )
    dark = ap50(annotations, results, photos=[each["id"] for each in images[1::2]]).mean()
    assert summary.groups[0].group == {"lighting": "low"}
    assert summary.groups[0].ap50 == pytest.approx(dark, abs=1e-9)


@pytest.mark.parametrize(
    ("class_", "corners", "fate"),
    [
        (0, (0, 0, 0.4, 0.2), "found"),
        (1, (0, 0, 0.4, 0.4), "wrong class"),
        (0, (0, 0, 0.4, 0.19), "loose box"),
        (1, (0, 0, 0.4, 0.19), "missed"),
        (0, (0, 0, 0.1, 0.1), "missed"),
        (0, (0.1, 0, 0.5, 0.4), "missed"),
    ],
)
def test_a_miss_is_told_from_a_wrong_class_and_a_loose_box(class_, corners, fate):
    none, zeros = np.zeros(2, dtype=bool), np.zeros(2, dtype=int)
    objects = Objects(zeros, zeros, np.array([(0, 0, 0.4, 0.4), (0.12, 0, 0.52, 0.4)]), none, none)
    objects = objects if corners[0] else objects.take([0])
    box = Detected(zeros[:1], np.array([class_]), np.array([corners], float), np.ones(1))

    fates, _ = object_fates(box, match_boxes(box, objects, iou=0.5), objects, iou=0.5)

    assert FATES[fates[0]] == fate


def test_an_ignored_object_excuses_every_box_of_its_class_that_fits_it():
    corners = np.array([(0, 0, 0.4, 0.4)] * 3)
    objects = Objects(*np.zeros((2, 1), int), corners[:1], np.array([True]), np.array([False]))
    boxes = Detected(np.zeros(3, int), np.array([0, 0, 1]), corners, np.ones(3))

    assert (match_boxes(boxes, objects, iou=0.5) == IGNORED).tolist() == [True, True, False]
