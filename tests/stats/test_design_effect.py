from dataclasses import replace

import numpy as np
import pytest

from ifef.audit.cells.counts import count_cells, count_evidence
from ifef.audit.cells.gaps import condition_gap
from ifef.audit.cells.rates import overall_rates
from ifef.audit.findings.weaknesses import find_weaknesses
from ifef.core.evidence.columns import Categorical
from ifef.stats.design_effect import Clustering, cluster_codes
from ifef.stats.intervals import wilson
from tests.clustered import ACCURACY, TRUTHS, clustered
from tests.tables import from_counts


def test_copies_of_an_image_count_once():
    once = from_counts([[30, 20], [35, 38]], 40)
    rows = np.repeat(np.arange(160), 5)
    copies = once.predictions.take(rows)
    copies = replace(copies, scores={"photo": rows.astype(float)})

    found = condition_gap(count_evidence(replace(once, predictions=copies, cluster="photo")))

    alone = condition_gap(count_evidence(once))
    assert (found.low, found.high) == pytest.approx((alone.low, alone.high), abs=1e-6)


@pytest.mark.parametrize("spans_classes", [False, True])
def test_intervals_cover_the_truth_only_when_clusters_are_declared(spans_classes):
    table = from_counts(np.zeros((4, 2), int), 200).predictions
    rows, site = np.arange(len(table)), table.attributes["site"].codes
    people = site * 40 + rows % 40 if spans_classes else rows // 20
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        right = rng.random(len(table)) < rng.beta(2.4, 0.6, 80)[people]
        drawn = replace(table, y_pred=np.where(right, table.y_true, (table.y_true + 1) % 4))
        intervals = (
            overall_rates(drawn, count_cells(drawn, ["site"], clusters=clusters)).accuracy
            for clusters in (None, people)
        )
        covered.append([each.low <= 0.8 <= each.high for each in intervals])

    ignoring, declaring = np.mean(covered, axis=0)
    assert ignoring < 0.7
    assert 0.9 <= declaring <= 0.99


def test_rows_with_no_cluster_are_not_one_big_cluster():
    table = from_counts([[2, 2]], 2).predictions
    table = replace(table, attributes={"who": Categorical.from_values(["a", "", "a", ""])})

    assert len(set(cluster_codes(table, "who"))) == 3


@pytest.mark.parametrize("truth", TRUTHS)
def test_intervals_and_findings_hold_where_sites_differ_in_their_clusters(truth):
    rng, covered, false_findings = np.random.default_rng(0), [], 0
    for run in range(160):
        counts = count_evidence(clustered(truth, rng, spans_classes=run % 2))
        hits, n = (np.r_[a.ravel(), a.sum(axis=0), a.sum()] for a in (counts.hits, counts.n))
        effect = np.r_[counts.cell_effect.ravel(), counts.group_effect, counts.clustering.overall()]
        low, high = wilson(hits / effect, n / effect)
        covered.append((low <= ACCURACY) & (high >= ACCURACY))
        false_findings += run < 50 and bool(find_weaknesses(counts))

    assert np.mean(covered, axis=0).min() >= 0.9
    assert false_findings <= 4


def test_one_sites_video_frames_do_not_widen_the_intervals_of_another():
    counts = count_evidence(clustered("video frames at one site", np.random.default_rng(0)))

    assert counts.group_effect == pytest.approx([1.1, 20], abs=0.3)


def test_many_clusters_give_the_design_effect_of_the_formula():
    rng, people = np.random.default_rng(0), np.arange(100_000) // 10
    right = rng.random(len(people)) < rng.beta(3.2, 0.8, 10_000)[people]

    found = Clustering.fit(people, right.astype(float), np.zeros_like(people)).overall()

    assert found == pytest.approx(1 + 9 / (3.2 + 0.8 + 1), rel=0.05)


def test_clusters_with_no_error_count_once_and_an_empty_set_is_harmless():
    people = np.arange(2000) // 20
    right = (np.random.default_rng(0).random(2000) < 0.8) | (people < 5)
    sets = (people >= 5).astype(int)

    effects = Clustering.fit(people, right.astype(float), sets).effects(sets, 3)

    assert effects == pytest.approx([20, 1.2, 1], abs=0.3)
