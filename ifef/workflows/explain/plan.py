"""Which images each measurement gets."""

from dataclasses import dataclass

import numpy as np

from ifef.audit.explanations.sampling import light, sample_rows
from ifef.core.arrays import Floats, Ints
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import NO_PREDICTION


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """Rows of the predictions table. Any leading part of a list is spread evenly over the cells."""

    seed: int
    sample: Ints
    scored: Ints
    """The sampled rows that have a prediction to explain."""
    bright: Ints
    dark: Ints
    """The dark rows of ``half``."""
    half: Ints
    """The first half of the sample, for the costlier measurements."""
    matched: Ints
    """Bright rows drawn from the whole audit, to be made as dark as its dark photos."""
    matched_factors: Floats

    @property
    def only_matched(self) -> Ints:
        """The matched rows that lie outside the sample."""
        return self.matched[~np.isin(self.matched, self.sample)]

    def rng(self, row: int, purpose: int) -> np.random.Generator:
        """Return randomness for one row, which does not depend on the order of the work."""
        return np.random.default_rng([self.seed, row, purpose])


def make_plan(evidence: Evidence, *, per_cell: int, seed: int) -> Plan:
    """Draw the sample, and the photos for the matched darkening."""
    table, rng = evidence.predictions, np.random.default_rng(seed)
    sample = sample_rows(table, evidence.by, per_cell=per_cell, rng=rng)
    half = sample[: (len(sample) + 1) // 2]
    low, high = light(table, "low"), light(table, "high")
    # The gap is about the audit's own mix of photos, so these are not drawn cell by cell.
    comparable = np.flatnonzero(high & np.isin(table.y_true, table.y_true[low]))
    matched = rng.permutation(comparable)[: len(sample) - len(sample) // 4]
    # Each takes the brightness of a random dark photo of its own class.
    dark_rows = np.flatnonzero(low)[np.argsort(table.y_true[low], kind="stable")]
    ordered, labels = table.y_true[dark_rows], table.y_true[matched]
    models = rng.integers(np.searchsorted(ordered, labels), np.searchsorted(ordered, labels + 1))
    brightness = np.maximum(table.scores["brightness"], 1)
    return Plan(
        seed=seed,
        sample=sample,
        scored=sample[table.y_pred[sample] != NO_PREDICTION],
        bright=sample[high[sample]],
        dark=half[low[half]],
        half=half,
        matched=matched,
        matched_factors=np.minimum(brightness[dark_rows[models]] / brightness[matched], 1),
    )
