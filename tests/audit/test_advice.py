from dataclasses import replace

import numpy as np
import pytest

from ifef.audit.report import build_report
from ifef.core.evidence.evidence import Run
from tests.tables import from_counts


def steps(hits, totals, model="m.onnx"):
    evidence = replace(from_counts(hits, totals), run=Run(model=model))
    return " ".join(build_report(evidence, notions=(), search=False).next_steps)


@pytest.mark.parametrize(("model", "remedy"), [("m.onnx", "bwa-adaptive"), (None, "ifef mitigate")])
def test_a_failed_audit_points_to_a_remedy_that_the_user_can_apply(model, remedy):
    assert remedy in steps(np.tile([100, 100, 190, 190], (3, 1)), 200, model)


def test_an_inconclusive_audit_names_the_cell_that_most_needs_images():
    sizes = np.array([[3, 20, 20, 20], [20] * 4])

    assert "Most needed: c0/low/simple +" in steps(sizes * 8 // 10, sizes)


def test_a_pass_suggests_keeping_a_baseline():
    assert "--baseline" in steps(np.full((2, 4), 450), 500)


@pytest.mark.parametrize("hits", [[[500] * 4, [0] * 4], [[250] * 4] * 2], ids=["constant", "coin"])
def test_a_useless_model_that_passes_is_not_recommended_as_a_baseline(hits):
    report = build_report(from_counts(hits, 500), notions=(), search=False)

    assert report.verdict == "pass"
    (step,) = report.next_steps
    assert step.startswith("Do not rely on this model") and "--baseline" not in step
