"""How well a linear model can read a column from embeddings."""

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.estimates import Estimate
from ifef.stats.intervals import wilson


def probe_accuracy(
    train: Floats, train_codes: Ints, test: Floats, test_codes: Ints
) -> tuple[Estimate, float | None]:
    """Fit a ridge classifier, and return its balanced accuracy on the test rows, and chance.

    Balanced accuracy is the mean recall over the levels that both sets hold, so chance is one
    over their number whatever their sizes. The interval is Wilson's, at the effective size of
    that mean. With fewer than two such levels both results are undefined.
    """
    from sklearn.linear_model import RidgeClassifier

    levels = np.intersect1d(train_codes, test_codes)
    if len(levels) < 2:
        return Estimate(None), None
    known = np.isin(train_codes, levels)
    # One scale for all features: scaling each would magnify the rounding error that a
    # projection leaves along a removed direction.
    penalty = float(train[known].var(axis=0).mean() * known.sum()) or 1.0
    probe = RidgeClassifier(alpha=penalty / 10, class_weight="balanced")
    guesses = probe.fit(train[known], train_codes[known]).predict(test)
    sizes = np.array([np.count_nonzero(test_codes == level) for level in levels])
    accuracy = np.mean([np.mean(guesses[test_codes == level] == level) for level in levels])
    effective = len(levels) ** 2 / np.sum(1 / sizes)
    return Estimate.of(accuracy, *wilson(accuracy * effective, effective)), 1 / len(levels)
