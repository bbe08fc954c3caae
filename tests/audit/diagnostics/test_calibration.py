from dataclasses import replace

import numpy as np
import pytest

from ifef.audit.diagnostics.calibration import reliability
from ifef.core.evidence.predictions import NO_PREDICTION
from tests.audit.notions.tables import lopsided
from tests.table_t import BY, table_t


def test_bins_and_brier_score_match_scikit_learn():
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import mean_squared_error

    table = lopsided(0, classes=3)
    accuracy, confidence = calibration_curve(
        table.correct, table.probabilities.max(axis=1), n_bins=10
    )

    found = reliability(table)

    assert [each.accuracy.value for each in found.bins] == pytest.approx(accuracy)
    assert [each.confidence for each in found.bins] == pytest.approx(confidence)
    shares = np.array([each.n for each in found.bins]) / len(table)
    assert found.ece == pytest.approx(shares @ np.abs(accuracy - confidence))
    assert found.brier == pytest.approx(
        3 * mean_squared_error(np.eye(3)[table.y_true], table.probabilities)
    )


def test_noise_is_the_error_of_a_calibrated_model():
    runs = [reliability(lopsided(seed, classes=3, uneven=0)) for seed in range(100)]
    assert np.mean([run.ece for run in runs]) == pytest.approx(
        np.mean([run.noise for run in runs]), rel=0.1
    )


def test_the_most_overconfident_group_comes_first():
    first = reliability(table_t(), BY).groups[0]
    assert (first.group, first.n, first.ece) == ({"a": "1", "b": "1"}, 10, pytest.approx(0.2))


def test_rows_without_probabilities_are_left_out():
    table = table_t()
    lost = np.arange(100) < 10
    partly = replace(table, probabilities=np.where(lost[:, None], np.nan, table.probabilities))

    assert reliability(partly) == reliability(table.take(~lost))
    assert reliability(replace(table, probabilities=None)) is None
    assert reliability(replace(table, y_pred=np.full(100, NO_PREDICTION))) is None
