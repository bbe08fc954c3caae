"""The share of SHAP magnitude that rests on features which follow the environment."""

import numpy as np

from ifef.audit.explanations.resampling import jackknife, shuffled_within
from ifef.audit.explanations.result import UNDEFINED, EnvironmentalShare, Shap
from ifef.audit.explanations.sampling import SampledRows
from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.estimates import defined
from ifef.core.evidence.measurements import Measurements, ShapPart
from ifef.stats.intervals import ratio

ENVIRONMENT = ("brightness", "edge_density")
"""The columns of ``shap.environment``."""
_SHUFFLES = 99
_LEAST_FREEDOM = 5
"""With fewer residual degrees of freedom than this, an adjusted R² is noise."""


def explained_variance(features: Floats, attributes: Floats, labels: Ints) -> Floats:
    """Return each feature's ρ²: the adjusted R² on the attributes within classes, floored at 0.

    ``features`` is (n, D) and ``attributes`` (n, A). It is NaN if there are too few rows.
    """
    classes = len(np.unique(labels))
    return _adjusted_r2(_centred(features, labels), _centred(attributes, labels), classes)


def _centred(values: Floats, labels: Ints) -> Floats:
    kinds, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    # Taking each class's first row off beforehand leaves exact zeros where a column is constant.
    shifted = values - values[np.unique(codes, return_index=True)[1]][codes]
    weights = (codes == np.arange(len(kinds))[:, None]) / counts[:, None]
    return np.asarray(shifted - (weights.astype(values.dtype) @ shifted)[codes])


def _adjusted_r2(features: Floats, attributes: Floats, classes: int) -> Floats:
    norms = np.linalg.norm(attributes, axis=0)
    basis, strengths, _ = np.linalg.svd(attributes / np.where(norms, norms, 1), full_matrices=False)
    basis = basis[:, strengths > 1e-6].astype(features.dtype)
    within = len(features) - classes
    freedom = within - basis.shape[1]
    if freedom < _LEAST_FREEDOM:
        return np.full(features.shape[1], np.nan)
    total = np.einsum("ij,ij->j", features, features)
    r2 = np.nan_to_num(ratio(np.sum((basis.T @ features) ** 2, axis=0), total))
    return np.asarray(np.clip(1 - (1 - r2) * within / freedom, 0, 1))


def size_quartiles(sample: SampledRows) -> tuple[Bools, Bools] | None:
    """Return the rows of the smallest and of the largest quarter of the sampled cells.

    Cells that tie at a quarter's edge all join it, unless that would make the two overlap.
    """
    sizes = np.sort(sample.cell_sizes[np.unique(sample.cells, return_index=True)[1]])
    quarter = len(sizes) // 4
    if quarter == 0 or sizes[0] == sizes[-1]:
        return None
    small, large = sizes[quarter - 1], sizes[-quarter]
    if small < large:
        return sample.cell_sizes <= small, sample.cell_sizes >= large
    # Most cells share one size, which then belongs to whichever end has nothing beyond it.
    below, above = sample.cell_sizes < small, sample.cell_sizes > large
    return below if below.any() else ~above, above if above.any() else ~below


def summarise_shap(
    measured: Measurements, whole: SampledRows, rng: np.random.Generator
) -> Shap | None:
    """Summarise the SHAP values, or return None if there are none."""
    part = measured.part("shap", ShapPart)
    if not part:
        return None
    sample = whole.take(part.rows)
    attributes = part.environment
    features, magnitudes = part.features.astype(np.float32), np.abs(part.values, dtype="f4")
    portions = np.nan_to_num(ratio(magnitudes, magnitudes.sum(axis=1, keepdims=True)))
    cells = list(sample.by_cell())
    quartiles = size_quartiles(sample) or ()
    everything = np.ones(len(sample), dtype=bool)
    sets = np.array([everything, *(rows for *_, rows in cells), *quartiles])

    def shares(rho2: Floats, kept: Bools) -> Floats:
        """Return each set's share, then the difference between the last two."""
        each = ratio((sets & kept) @ (portions @ rho2), (sets & kept).sum(axis=1))
        return np.append(each, each[-2] - each[-1])

    def refitted(kept: Bools) -> Floats:
        if not kept.any():
            return np.full(len(sets) + 1, np.nan)
        rho2 = explained_variance(features[kept], attributes[kept], sample.labels[kept])
        return shares(rho2, kept)

    *spreads, excess = jackknife(refitted, sample, [*sets, min(sets[-2:], key=np.sum)])
    centred = _centred(features, sample.labels), _centred(attributes, sample.labels)
    classes = len(np.unique(sample.labels))
    orders = (shuffled_within(sample.labels, rng) for _ in range(_SHUFFLES))
    fits = (_adjusted_r2(centred[0], centred[1][order], classes) for order in orders)
    null = np.array([shares(rho2, everything) for rho2 in fits])

    def share(at: int, name: str | None, group: dict[str, str]) -> EnvironmentalShare:
        return EnvironmentalShare(
            class_=name,
            group=group,
            n=int(sets[at].sum()),
            share=spreads[at].estimate(),
            shuffled=defined(null[:, at].mean()),
        )

    overall = share(0, None, {})
    as_high = np.sum(null[:, 0] >= spreads[0].value - 1e-9)
    return Shap(
        method=measured.log.shap_method,
        tensor=measured.log.shap_tensor,
        features=features.shape[1],
        overall=overall,
        p_value=None if overall.share.value is None else float((1 + as_high) / (1 + _SHUFFLES)),
        rarest=share(len(sets) - 2, None, {}) if quartiles else None,
        commonest=share(len(sets) - 1, None, {}) if quartiles else None,
        rarest_excess=excess.estimate(-1, 1) if quartiles else UNDEFINED,
        rarest_p_value=excess.p_value() if quartiles else None,
        by_cell=tuple(share(at, name, group) for at, (name, group, _) in enumerate(cells, 1)),
    )
