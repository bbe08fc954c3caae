"""A detector's audit, gate, comparison and deployment, as a user runs them."""

import json

import cv2
import numpy as np
import pytest

import ifef
from ifef.core.errors import InputError
from ifef.data.scenes.groups import DEMO_DETECTOR, write_groups
from ifef.workflows.audit_folder import load_evidence
from tests.workflows.tasks.detection import forms
from tests.workflows.tasks.detection.forms import Export, evidence_of, results_of, write

QUICK = {"explain": False, "images": False}


def blind_in_the_dark(path, factor):
    export = Export()
    dark = export.op("Less", export.op("ReduceMean", "image"), np.float32(0.3))
    gain = export.op("Squeeze", export.op("Where", dark, np.float32(factor), np.float32(1)))
    rows = export.join(export.boxes, export.op("Mul", export.scores, gain))
    return export.save(path, output=export.op("Transpose", rows, perm=[0, 2, 1]))


def test_the_report_counts_every_object_once_and_nulls_what_does_not_apply(audited, instances):
    report, out = audited
    overall, stored = report.detection.overall, json.loads((out / "report.json").read_text())

    assert overall.objects == report.overall.n == len(instances["annotations"])
    assert overall.found == report.overall.correct
    assert (
        overall.found + overall.missed + overall.wrong_class + overall.loose_box == overall.objects
    )
    low, high = report.detection.groups[:2]
    assert low.false_alarms + high.false_alarms == overall.false_alarms > 0
    assert low.ap50 < high.ap50
    assert stored["cells"][0]["precision"]["value"] is stored["gaps"]["dp_gap"]["value"] is None
    assert "precision, f1" in stored["detection"]["not_applicable"]
    assert json.loads((out / "evidence.json").read_text())["format"] > 1
    assert ifef.gate_audit(out).to_dict() == stored


def test_the_page_draws_boxes_and_darkening_costs_recall(audited):
    report, out = audited
    pictures, page = load_evidence(out).pictures, (out / "report.html").read_text()

    def share(key, colour):
        pixels = cv2.imdecode(np.frombuffer(pictures[key].photo, np.uint8), cv2.IMREAD_COLOR_RGB)
        return np.mean(np.abs(pixels.astype(int) - colour).max(axis=2) < 60)

    assert share(report.examples[0].row, (255, 94, 30)) > 0.003
    assert share(report.detection.false_alarm_photos[0].picture, (255, 235, 60)) > 0.001
    assert "The surest false alarms" in page
    darken = report.explanations.counterfactuals[0].overall.points
    assert darken[0].accuracy.value > 0.95 > 0.5 > darken[-1].accuracy.value
    assert report.explanations.status == "complete"


def test_an_objects_own_attributes(rooms, tmp_path):
    photo = np.full((200, 400, 3), 20, np.uint8)
    photo[:, 200:] = 220
    cv2.imwrite(str(tmp_path / "a.png"), photo)
    boxes = [[0, 0, 20, 20], [200, 50, 100, 100], [275, 50, 50, 50]]
    objects = [{"image_id": 1, "category_id": 1, "bbox": box} for box in boxes]
    image = {"id": 1, "file_name": "a.png", "height": 200, "width": 400}
    content = {"images": [image], "annotations": objects, "categories": [{"id": 1, "name": "cat"}]}
    results = write(tmp_path / "results.json", [each | {"score": 1} for each in objects])

    table = evidence_of(results, write(tmp_path / "instances.json", content)).predictions

    assert table.attributes["object_size"].values().tolist() == ["small", "large", "medium"]
    assert table.attributes["truncation"].values().tolist() == ["cut", "whole", "whole"]
    assert table.scores["object_brightness"] == pytest.approx([20, 220, 220])
    assert table.scores["object_overlap"] == pytest.approx([0, 0.125, 0.5])


def test_groups_by_an_objects_attribute_have_no_false_alarms(rooms):
    by = "object_scale:0.1,brightness:85"

    groups = ifef.audit_model(DEMO_DETECTOR, rooms, by=by, **QUICK).detection.groups

    assert [each.false_alarms is None for each in groups[:4]] == [True, True, False, False]
    assert [(x.group, x.photos) for x in groups[2:3]] == [({"brightness": "< 85"}, 20)]


def test_the_score_and_the_overlap_are_flags(rooms, audited, tmp_path, run):
    def found(*flags):
        inputs = ("--model", DEMO_DETECTOR, "--data", rooms, "--out", tmp_path / "a")
        result = run("audit", *inputs, "--no-explain", "--no-images", "--json", *flags)
        return result.exit_code or json.loads(result.stdout)["overall"]["correct"]

    assert 2 < found("--min-score", 0.9) < audited[0].overall.correct > found("--iou", 0.85) > 2
    assert found("--iou", 50) == found("--min-score", 25) == found("--embeddings") == 2


def test_compare_pairs_objects_across_formats(rooms, instances, audited, tmp_path):
    instances["annotations"].reverse()
    forms.write_yolo(
        instances, forms.copy_photos(rooms, tmp_path / "yolo/images").parent / "labels"
    )
    write(tmp_path / "yolo/classes.txt", "cat\nchair\ndog\nperson\ntable")
    blind = blind_in_the_dark(tmp_path / "blind.onnx", 0)
    ifef.audit_model(blind, tmp_path / "yolo", out=tmp_path / "blind", preprocess="unit", **QUICK)

    comparison = ifef.compare_audits(audited[1], tmp_path / "blind", out=tmp_path / "changes")

    assert (comparison.verdict, comparison.unmatched) == ("fail", 0)
    assert comparison.overall.broken == audited[0].detection.groups[0].found
    assert comparison.overall.fixed == 0
    assert ifef.compare_audits(audited[1], audited[1]).verdict == "pass"


def test_recall_that_is_bought_with_false_alarms_is_no_improvement(
    rooms, instances, audited, tmp_path
):
    results = results_of(load_evidence(audited[1]), instances)
    spray = write(tmp_path / "results.json", [each | {"score": 0.9} for each in results])
    ifef.audit_model(spray, rooms, out=tmp_path / "spray", **QUICK)
    ifef.audit_model(spray, rooms, out=tmp_path / "tight", iou=0.7, **QUICK)

    comparison = ifef.compare_audits(audited[1], tmp_path / "spray")

    assert comparison.verdict != "pass"
    assert "False alarms rose" in comparison.warnings[-1]
    with pytest.raises(InputError, match="same --iou"):
        ifef.compare_audits(audited[1], tmp_path / "tight")


def test_deploy_builds_int8_and_fails_a_build_that_overflows_in_the_dark(
    rooms, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "ifef.inference.timing.speed.measure_speeds.__kwdefaults__", {"seconds": 0.05}
    )
    forms.shutil.copytree(rooms, tmp_path / "data/test")
    write_groups(tmp_path / "data/train", count=18, seed=6)
    variants = ["cpu:int8", f"cpu:{blind_in_the_dark(tmp_path / 'nan.onnx', np.nan)}"]

    result = ifef.audit_deployment(
        DEMO_DETECTOR, tmp_path / "data", variants=variants, out=tmp_path / "out"
    )

    int8, overflowing = result.variants
    assert int8.agreement.value > 0.9
    assert int8.int8["float_layers"][-1] == "head"
    assert all(file.startswith("train/") for file in result.calibration.files)
    assert overflowing.verdict == "fail"
    assert overflowing.non_finite == sum(x.n for x in overflowing.comparison.groups[:2]) > 0
    assert evidence_of(int8.file, rooms).predictions.correct.mean() == int8.accuracy.value


def test_the_demo_finds_the_detectors_weakness_in_the_dark(tmp_path, run):
    result = run("demo", "--detector", "--out", tmp_path, "--json")

    report = json.loads(result.stdout)
    assert (result.exit_code, report["verdict"]) == (0, "fail")
    assert report["brief"]["affected"]["group"] == {"lighting": "low"}
    assert report["explanations"]["darkness"]["cost"]["low"] > 0


def test_yolox_on_real_photos(real_data):
    report = ifef.audit_model(real_data / "models/yolox_nano.onnx", real_data / "objects", **QUICK)

    low, high = report.detection.groups[:2]
    assert (low.objects, high.objects) == (668, 747)
    assert (low.found, high.found) == pytest.approx((303, 531), rel=0.01)
    assert report.detection.overall.false_alarms == pytest.approx(370, rel=0.02)
    assert report.verdict != "pass"


def test_bench_times_a_detector(tmp_path):
    result = ifef.benchmark_model(DEMO_DETECTOR, batch_sizes=[2], threads=[1], seconds=0.02)

    assert result.setups[0].pipeline.throughput.value < result.setups[0].model.throughput.value


def test_every_notion_can_be_asked_for_and_those_that_need_features_say_why_not(rooms):
    notions = ifef.audit_model(DEMO_DETECTOR, rooms, notions="all", **QUICK).notions

    assert all(each.reason for each in notions.values() if each.estimate.value is None)
    assert any("detector" in (each.reason or "") for each in notions.values())
