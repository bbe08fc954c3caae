import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import confusion_matrix, roc_auc_score

import ifef


def draw(seed, *, rows=300, labels=3):
    """Scores with many ties, and labels of which some are not known."""
    rng = np.random.default_rng(seed)
    truth = (rng.random((rows, labels)) < rng.uniform(0.05, 0.6, labels)).astype(int)
    scores = expit(rng.normal(3 * truth - 1.5, 1.5)).round(1)
    truth[rng.random(truth.shape) < 0.1] = -1
    groups = {"site": rng.choice(["a", "b", "c"], rows), "sex": rng.choice(["f", "m"], rows)}
    columns = {f"x{at}": truth[:, at] for at in range(labels)}
    return groups | columns | {f"x{at}_score": scores[:, at] for at in range(labels)}


@pytest.mark.parametrize("seed", range(4))
def test_every_figure_of_every_group_equals_scikit_learns(seed):
    table, thresholds = draw(seed), {"x0": 0.3, "x1": 0.5, "x2": 0.7}

    report = ifef.audit_predictions(table, by="site,sex", threshold=thresholds, notions="none")

    for own, (name, threshold) in zip(report.heads, thresholds.items(), strict=True):
        assert len(own.head.label.groups) == 3 + 2 + 6
        for found in (own.head.label.overall, *own.head.label.groups):
            rows = np.all([table[name] >= 0, *(table[k] == v for k, v in found.group.items())], 0)
            truth, scores = table[name][rows], table[f"{name}_score"][rows]
            tn, fp, fn, tp = confusion_matrix(truth, scores >= threshold, labels=[0, 1]).ravel()
            assert (found.missed, found.positives) == (fn, fn + tp)
            assert found.false_alarm_rate.value == pytest.approx(fp / (fp + tn))
            assert found.miss_rate.value == (pytest.approx(fn / (fn + tp)) if fn + tp else None)
            area = pytest.approx(roc_auc_score(truth, scores)) if fn + tp else None
            assert found.auc.value == area


def test_pairs_of_columns_are_recognised_and_a_policy_can_move_the_threshold(tmp_path):
    names = {"x0": "true_x0", "x0_score": "x0 prob", "x1_score": "score_x1"}
    table = {names.get(name, name): column for name, column in draw(0).items()}
    policy = tmp_path / "policy.toml"
    policy.write_text('format = 1\nthreshold = 0.2\n[[rule]]\nmetric = "accuracy"\nmin = 0.1\n')

    report = ifef.audit_predictions(table, by="site,x1", out=tmp_path / "audit")
    lower = ifef.gate_audit(tmp_path / "audit", policy=policy).heads[0].head.label

    assert [own.attributes for own in report.heads] == [("site", "x1"), ("site",), ("site", "x1")]
    assert lower.threshold == 0.2
    assert lower.overall.missed == ((table["true_x0"] == 1) & (table["x0 prob"] < 0.2)).sum()


def test_logits_and_a_table_with_no_pairs_are_refused():
    table = draw(0)

    with pytest.raises(ifef.InputError, match="sigmoid"):
        ifef.audit_predictions(table | {"x1_score": table["x1_score"] * 8 - 4}, by="site")
    with pytest.raises(ifef.InputError, match="Mass and Mass_score"):
        ifef.audit_predictions({"label": [0, 1], "score": [0.2, 0.9]}, multi_label=True)
