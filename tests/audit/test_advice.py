from dataclasses import replace

import numpy as np
import pytest

from ifef.audit.report import build_report
from ifef.core.evidence.evidence import Run
from tests.tables import from_counts


def steps(hits, totals, model="m.onnx"):
    evidence = replace(from_counts(hits, totals), run=Run(model=model))
    return " ".join(build_report(evidence, notions=(), search=False).next_steps)


@pytest.mark.parametrize(
    ("model", "remedy"), [("m.onnx", "Fit a new head"), (None, "Add training")]
)
def test_a_failed_audit_points_to_a_remedy_that_the_user_can_apply(model, remedy):
    assert remedy in steps(np.tile([100, 100, 190, 190], (3, 1)), 200, model)


def test_an_inconclusive_audit_lists_the_cells_to_add_to_the_cheapest_first():
    sizes = np.array([[3, 20, 20, 20], [20] * 4])

    report = build_report(from_counts(sizes * 8 // 10, sizes), notions=(), search=False)

    more = [each.more_images for each in report.to_collect]
    assert more == sorted(cell.more_images for cell in report.cells if cell.more_images)
    assert report.to_collect[-1].group == {"lighting": "low", "background": "simple"}
    assert f"low/simple +{more[-1]}" in report.next_steps[0]
    assert report.decision.rules[0].more_images == sum(more)


def test_a_hold_on_a_proven_weakness_leads_with_the_refit():
    evidence = replace(from_counts([[65, 90, 90, 90], [90] * 4], 100), run=Run(model="m.onnx"))

    report = build_report(evidence, notions=(), search=False)

    assert (report.brief.action, report.brief.command) == ("hold", "ifef mitigate AUDIT_DIR")
    assert "more labelled images" in report.next_steps[1]


def test_a_pass_suggests_keeping_a_baseline():
    assert "--baseline" in steps(np.full((2, 4), 450), 500)


@pytest.mark.parametrize("hits", [[[500] * 4, [0] * 4], [[250] * 4] * 2], ids=["constant", "coin"])
def test_a_useless_model_is_not_recommended_as_a_baseline(hits):
    report = build_report(from_counts(hits, 500), notions=(), search=False)

    assert report.brief.action == "hold" and "guessing" in report.brief.reason
    (step,) = report.next_steps
    assert step.startswith("Check the labels")
