from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import hypergeom

from ifef.audit.cells.counts import count_cells, count_evidence
from ifef.audit.cells.views import count_views
from ifef.audit.report import build_report
from ifef.core.evidence.columns import Categorical
from ifef.stats.contrasts import Contrasts
from tests.clustered import clustered
from tests.report.samples import simulate
from tests.tables import from_counts

THREE = {"site": "abc", "sex": "fm", "age": "wxyz"}


def test_each_view_is_the_audit_that_its_attributes_alone_would_give():
    evidence = simulate("ny", 3_000, THREE)

    views = build_report(evidence, notions=(), search=False).views

    assert ["+".join(view.attributes) for view in views] == [
        *("site", "sex", "age", "site+sex", "site+age", "sex+age")
    ]
    for view in views:
        alone = build_report(replace(evidence, by=view.attributes), notions=(), search=False)
        assert view.groups == alone.groups
        assert [(c.class_, c.group, c.n, c.accuracy) for c in view.cells] == [
            (c.class_, c.group, c.n, c.accuracy) for c in alone.cells
        ]
        assert all(gap.high == alone.gaps[name].high for name, gap in view.gaps.items())


def test_a_view_finds_the_clusters_that_span_its_finer_cells():
    rng = np.random.default_rng(0)
    evidence = clustered("video frames at one site", rng)
    table = evidence.predictions
    coin = Categorical(rng.integers(2, size=len(table)), ("heads", "tails"))
    both = replace(table, attributes={**table.attributes, "coin": coin})
    alone = count_evidence(evidence)

    by_site = count_views(count_cells(both, ("site", "coin"), clusters=alone.clustering.clusters))[
        0
    ]

    assert by_site.group_effect == pytest.approx(alone.group_effect, rel=0.05)
    assert by_site.group_effect[1] > 15


def test_exempt_cells_leave_the_coarser_views_too():
    counts = count_evidence(from_counts([[1, 2, 3, 4]] * 2, 10))

    by_lighting = count_views(counts.exempting(np.eye(2, 4, dtype=bool)))[0]

    assert by_lighting.hits.tolist() == [[2, 7], [1, 7]]
    assert by_lighting.n.tolist() == [[10, 20]] * 2


@pytest.mark.parametrize("extra", [{}, {"camera": "pq"}, {"camera": "pq", "day": "mtw"}])
def test_naming_more_attributes_does_not_hide_a_finding(extra):
    evidence = simulate("abc", 2_400, {"lighting": ("low", "high"), **extra}, dark_cost=0)
    table = evidence.predictions
    weak = (table.y_true == 2) & (table.attributes["lighting"].codes == 0)
    wrong = np.random.default_rng(1).random(len(table)) < np.where(weak, 0.25, 0.1)
    table = replace(table, y_pred=(table.y_true + wrong) % 3)

    findings = build_report(replace(evidence, predictions=table), notions=(), search=False).findings

    assert [(f.class_, f.group) for f in findings] == [("c", {"lighting": "low"})]


def test_the_mid_p_value_counts_half_of_the_result_seen():
    contrast = Contrasts(*(np.array([[value]]) for value in (7.0, 13.0, 135.0, 147.0)))
    errors = hypergeom(160, 18, 13)

    assert contrast.p_values(mid=True)[0] == pytest.approx(errors.sf(6) + errors.pmf(6) / 2)
