from dataclasses import replace

import numpy as np
import pytest

from ifef.audit.cells.counts import count_cells, count_evidence
from ifef.audit.cells.gaps import condition_gap
from ifef.audit.cells.rates import overall_rates
from ifef.core.evidence.columns import Categorical
from ifef.stats.design_effect import cluster_codes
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
