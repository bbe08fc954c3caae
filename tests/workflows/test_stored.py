"""What the first release stored must open in every later one.

Never write these files again: add others for a new format.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from ifef import apply_postprocessor, gate_audit
from ifef.data.images.presets import PRESETS, load_recipe
from ifef.inference.model.metadata import parse_metadata
from ifef.workflows.audit_folder import load_evidence

STORED = Path(__file__).parent / "stored"
POSTPROCESSORS = STORED / "postprocessors-1"


def test_a_folder_of_format_1_opens_whole():
    stored = json.loads((STORED / "format-1" / "expected.json").read_text())

    evidence = load_evidence(STORED / "format-1")
    report = gate_audit(STORED / "format-1")

    assert [[cell.n, cell.correct] for cell in report.cells] == stored["cells"]
    assert report.gaps["condition_gap"].high == pytest.approx(stored["condition_gap_high"])
    assert (report.explanations.status, len(evidence.pictures)) == ("complete", stored["pictures"])
    assert evidence.predictions.embeddings is not None


def test_a_policy_of_format_1_keeps_its_rules_and_exemption():
    decision = gate_audit(STORED / "format-1", policy=STORED / "policy-1.toml").decision

    assert [(rule.metric, rule.verdict) for rule in decision.rules] == [
        ("accuracy", "pass"),
        ("worst_cell_accuracy", "fail"),
    ]
    assert [(each.class_, each.group) for each in decision.exemptions] == [
        ("cat", {"lighting": "low"})
    ]


def test_model_metadata_and_a_recipe_of_format_1_open_whole():
    metadata = parse_metadata((STORED / "metadata-1.json").read_text(), model="m.onnx")

    assert (metadata.classes, metadata.method, metadata.seed) == (("cat", "dog"), "bwa", 7)
    assert metadata.training_digests == (5, 2**64 - 1)
    assert metadata.recipe == PRESETS["caffe"]
    assert load_recipe(STORED / "format-1" / "preprocess.json").geometry == "stretch"


@pytest.mark.parametrize(
    "method",
    [
        "last-layer",
        "multiaccuracy",
        "multifair",
        "josec",
        "multicalibration",
        "randomised",
        "groupfair",
    ],
)
def test_a_postprocessor_of_format_1_corrects_as_it_did(method):
    stored = json.loads((POSTPROCESSORS / "expected.json").read_text())
    expected = stored["corrected"][method]

    corrected = apply_postprocessor(POSTPROCESSORS / f"{method}.json", stored["table"], seed=0)

    assert corrected.changed > 0
    assert list(corrected.predictions) == expected["predictions"]
    if expected["probabilities"] is not None:
        assert np.allclose(corrected.probabilities, expected["probabilities"], atol=1e-5)


def test_what_the_first_release_wrote_on_the_demos_inputs_opens_whole():
    folder = STORED / "release-1"
    expected = json.loads((folder / "expected.json").read_text())

    report = gate_audit(folder / "audit")
    rules = gate_audit(folder / "audit", policy=folder / "policy.toml").decision.rules
    corrected = apply_postprocessor(folder / "postprocessor.json", folder / "audit", seed=0)

    assert [[cell.n, cell.correct] for cell in report.cells] == expected["cells"]
    for name, figures in expected["gaps"].items():
        gap = report.gaps[name]
        assert [gap.value, gap.low, gap.high] == pytest.approx(figures)
    assert (report.verdict, report.explanations.status) == (expected["verdict"], "complete")
    assert [[rule.metric, rule.verdict, rule.estimate.value] for rule in rules] == [
        [metric, verdict, pytest.approx(value)] for metric, verdict, value in expected["rules"]
    ]
    assert " ".join(corrected.predictions) == expected["corrected"]
    assert load_recipe(folder / "audit/preprocess.json").to_plain() == report.run.preprocess
