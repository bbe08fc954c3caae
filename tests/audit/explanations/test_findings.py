"""What the explanations claim, and what they must not."""

from dataclasses import replace

import numpy as np
import pytest

from ifef.audit.explanations.findings import explanation_findings, has_leads
from ifef.audit.explanations.result import Explanations, headline
from ifef.audit.explanations.summary import summarise
from ifef.core.evidence.measurements import Measurements
from ifef.core.storage.records import from_plain, to_json, to_plain
from tests.audit.explanations.samples import answers, audit, saliency
from tests.audit.explanations.test_statistics import DARK, LABELS, N, darkness_run, shap_part


def texts(evidence):
    return [finding.text for finding in explanation_findings(summarise(evidence))]


def test_where_nothing_matters_nothing_is_claimed():
    rng = np.random.default_rng(0)

    def run():
        def edit():
            said = answers(LABELS, rng.random((N, 2)) < 0.8)
            return {"predictions": said, "doses": np.array([0.5, 0.25])}

        edits = {name: edit() for name in ("darken", "brighten", "blur_background", "matched")}
        maps = saliency(rng.uniform(0.2, 0.8, N))
        return texts(audit(LABELS, DARK, rng.random(N) < 0.8, saliency=maps, **edits))

    assert np.mean([bool(run()) for _ in range(100)]) <= 0.05


@pytest.mark.parametrize(
    ("explained", "gap", "said"),
    [
        (0.0, 0.16, "Darkness alone accounts for at most"),
        (0.5, 0.3, "darkness alone accounts for about"),
        (1.0, 0.16, "to all of the low-light gap"),
        (4.0, 0.1, "the edit is harder on this model than real darkness"),
        (1e6, 2e-7, "no clear gap"),
    ],
)
def test_darkness_is_given_only_the_share_that_its_interval_supports(explained, gap, said):
    (text,) = texts(darkness_run(np.random.default_rng(1), explained, gap=gap))

    assert said in text


@pytest.mark.parametrize(("source", "count"), [(0, 2), (1, 2), (2, 0)])
def test_backgrounds_are_blamed_only_on_the_users_own_regions(source, count):
    maps = saliency(np.random.default_rng(2).uniform(0.6, 0.8, N), source=source)
    edit = {"predictions": answers(LABELS, DARK[:, None]), "doses": np.ones(1)}

    found = texts(audit(LABELS, DARK, saliency=maps, replace_background=edit))

    assert len(found) == count
    assert all("background" in text for text in found)


def test_a_harsh_dose_is_set_beside_the_cost_of_real_darkness():
    def edit(right):
        return {"predictions": answers(LABELS, np.full((N, 1), right)), "doses": np.array([0.125])}

    (text,) = texts(audit(LABELS, DARK, darken=edit(False), matched=edit(True)))

    assert "of their brightness cost 100.0 points" in text
    assert "only as dark as the real dark ones cost 0.0 points" in text


def test_one_class_is_named_when_the_pooled_effect_cancels():
    right = LABELS != 2
    edit = {"predictions": answers(LABELS, (LABELS != 3)[:, None]), "doses": np.array([0.25])}

    (finding,) = explanation_findings(summarise(audit(LABELS, DARK, right, darken=edit)))

    assert (finding.class_, finding.n, finding.effect.value) == ("c3", 48, pytest.approx(1))
    assert finding.text.startswith("Darkening 48 bright photos of c3 to 25% of their brightness")


def test_rare_cells_that_lean_on_the_environment_are_found():
    leaning = np.where((LABELS == 0)[:, None], [5, 1], [1, 5])
    part = shap_part(np.random.default_rng(3), np.array([0.8, 0.0]), weights=leaning)

    (text,) = texts(audit(LABELS, DARK, shap=part))

    assert "rarest cells rest more" in text


def test_no_measurements_and_a_failure_both_have_a_summary():
    evidence = audit(LABELS, DARK)
    failed = summarise(replace(evidence, explanations=Measurements({"problems": ["No."]}, {})))

    assert summarise(replace(evidence, explanations=None)).status == "not_run"
    assert (failed.status, failed.problems) == ("failed", ("No.",))
    assert explanation_findings(failed) == []
    assert {estimate.value for estimate in vars(headline(failed)).values()} == {None}


def test_a_part_that_cannot_be_summarised_is_reported_beside_the_others():
    maps = saliency(np.full(N, 0.3))

    found = summarise(audit(LABELS, DARK, saliency=maps, shap={"rows": np.array([N])}))

    assert (found.status, found.shap, found.saliency.overall.n) == ("partial", None, N)
    assert found.problems[0].startswith("Summarising SHAP values failed. KeyError")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, 2, 5, 400])
def test_the_summary_is_small_valid_json_whatever_the_sample(rows):
    rng, labels = np.random.default_rng(4), np.arange(rows) // 4
    features = rng.random((rows, 8))
    evidence = audit(
        labels,
        np.arange(rows) % 2 == 0,
        saliency=saliency(rng.random(rows), maps=rng.random((rows, 28, 28))),
        shap={"features": features, "values": features, "environment": rng.random((rows, 2))},
        darken={"predictions": labels[:, None], "doses": np.ones(1)},
    )

    found = summarise(evidence)

    assert len(found.saliency.by_class) == min(20, labels.max() + 1)
    assert found.problems == ()
    assert len(to_json(found)) < 250_000
    assert from_plain(Explanations, to_plain(found), source="", remedy="") == found
    assert headline(found).background_share == found.saliency.overall.on_background.saliency
    assert (found.shap.overall.share.value is None) == (rows < 400)


def test_stopping_early_spares_most_maps_and_loses_next_to_no_finding():
    rng, first = np.random.default_rng(4), 2 * N // 5

    def outcome(excess):
        shares = np.clip(rng.normal(0.5 + excess, 0.15, N), 0, 0.9)
        part = saliency(shares[:first]) | {"rows": rng.permutation(N)[:first]}
        whole = np.zeros(N)
        whole[np.r_[part["rows"], np.setdiff1d(np.arange(N), part["rows"])]] = shares
        goes_on = has_leads(summarise(audit(LABELS, DARK, saliency=part)))
        return goes_on, bool(texts(audit(LABELS, DARK, saliency=saliency(whole))))

    borderline = [outcome(3 * 0.15 / np.sqrt(N)) for _ in range(20)]

    assert sum(found for _, found in borderline) >= 5
    assert all(goes_on for goes_on, found in borderline if found)
    assert not any(outcome(-0.12)[0] for _ in range(5))
