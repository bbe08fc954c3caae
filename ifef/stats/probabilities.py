"""The rows that have probabilities, and the bins in which calibration is judged."""

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions

BINS = 10


def scored_rows(table: Predictions) -> Bools:
    """Return the rows that have both a prediction and probabilities."""
    if table.probabilities is None:
        return np.zeros(len(table), dtype=bool)
    return np.asarray((table.y_pred != NO_PREDICTION) & np.isfinite(table.probabilities[:, 0]))


def probability_bins(probabilities: Floats) -> Ints:
    """Return each probability's bin among ``BINS`` equal ones. The last bin includes 1."""
    return np.asarray(np.minimum((probabilities * BINS).astype(np.int32), BINS - 1))
