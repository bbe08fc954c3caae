"""Linear projections that take attributes out of embeddings.

Where classes are given, attributes are compared within each class. Otherwise an attribute that
goes with a class would take the class out with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical

_TIE = 0.01
"""Singular values within this share of each other leave the best direction undetermined."""
_EXPLAINED = 0.002
"""A probe that explains less of its group's variance is right about 52% of the time at best."""


@dataclass(frozen=True, eq=False)
class Projection:
    """Maps z to z − (z Uᵀ) U, and then to unit length if ``renormalise`` is set."""

    directions: Floats
    """U: (R, D) orthonormal rows. R may be 0."""
    renormalise: bool
    warnings: tuple[str, ...] = ()

    def apply(self, embeddings: Floats) -> Floats:
        """Return (N, D) projected embeddings."""
        projected = embeddings - (embeddings @ self.directions.T) @ self.directions
        if not self.renormalise:
            return np.asarray(projected)
        lengths = np.linalg.norm(projected, axis=1, keepdims=True)
        # What is left of a vector that lay along U is rounding error, and has no direction.
        real = lengths > 1e-9 * np.linalg.norm(embeddings, axis=1, keepdims=True)
        return np.asarray(np.divide(projected, lengths, out=np.zeros_like(projected), where=real))


def principal_directions(vectors: Floats, *, most: int | None = None, scale: float = 0) -> Floats:
    """Return the leading right singular vectors as rows, no more than the rank.

    A direction is dropped if it is rounding error beside the largest one, or beside ``scale``.
    """
    if not len(vectors):
        return vectors
    _, strengths, directions = np.linalg.svd(vectors, full_matrices=False)
    return np.asarray(directions[strengths > 1e-8 * max(strengths[0], scale)][:most])


def shared_direction(bases: Sequence[Floats], *, spread: Floats) -> tuple[Floats, bool]:
    """Return the unit u that maximises Σ‖B u‖² over orthonormal bases, and whether others tie.

    On an exact tie it takes the direction along which the rows of ``spread`` reach furthest.

    >>> e1, e2, e3 = np.eye(3)
    >>> u, tied = shared_direction([np.array([e1, e2]), np.array([e1, e3])], spread=np.eye(3))
    >>> u.round(6).tolist(), tied
    ([1.0, 0.0, 0.0], False)
    """
    # The stack is not centred: that would make u depend on the arbitrary sign of each row.
    _, strengths, directions = np.linalg.svd(np.vstack(bases), full_matrices=False)
    best = directions[np.isclose(strengths, strengths[0], rtol=1e-8, atol=0)]
    u = np.linalg.svd(spread @ best.T, full_matrices=False)[2][0] @ best
    tied = np.count_nonzero(strengths >= (1 - _TIE) * strengths[0]) > 1
    return u * np.sign(u[np.abs(u).argmax()]) + 0.0, bool(tied)


def fit_josec(
    embeddings: Floats, attributes: Sequence[Categorical], *, classes: Ints | None = None
) -> Projection:
    """Find the one direction nearest to every attribute's subspace (Cheng, Kim and Liu, 2022).

    An attribute's subspace is the top two principal directions of its levels' mean embeddings,
    centred within each class. ``embeddings`` is (N, D) and ``classes`` (N,).
    """
    z = np.asarray(embeddings, dtype=np.float64)
    strata = np.zeros(len(z), dtype=int) if classes is None else classes
    offsets = [_level_offsets(z, column.codes, strata) for column in attributes]
    bases = [principal_directions(each, most=2, scale=np.abs(z).max()) for each in offsets]
    if not any(len(basis) for basis in bases):
        raise InputError(
            "No attribute has two levels whose embeddings differ within a class, so there is "
            "nothing to project out.",
            "Name other attributes in --by.",
        )
    u, tied = shared_direction(bases, spread=np.vstack(offsets))
    warning = (
        "Several directions are about equally near the attributes' subspaces, so the one that "
        "JoSEC removes is not shared by them all."
    )
    return Projection(u[None], renormalise=True, warnings=(warning,) if tied else ())


def fit_nullspace(
    embeddings: Floats,
    attributes: Sequence[Categorical],
    *,
    classes: Ints | None = None,
    rounds: int = 20,
) -> Projection:
    """Fit linear probes for groups and project their weights out, until they find nothing.

    This is iterative null-space projection over the gerrymandering groups (Subramanian and
    others, 2021), with ridge probes. Each such group is a sum of cells, and a ridge fit is linear
    in its target, so the cells' probes span the weights of all the rest.
    """
    strata = np.zeros(len(embeddings), dtype=int) if classes is None else classes
    cells = np.unique([column.codes for column in attributes], axis=1, return_inverse=True)[1]
    targets = centre_within(np.eye(cells.max() + 1)[cells.ravel()], strata)
    targets = targets[:, targets.any(axis=0)]
    z = centre_within(np.asarray(embeddings, dtype=np.float64), strata)
    scatter, cross = z.T @ z, z.T @ targets
    # A penalty ten times the mean eigenvalue turns probes towards the groups' mean differences.
    # Those are what must go, and weaker probes need many more rounds to reach them.
    penalty = 10 * np.trace(scatter) / len(scatter) * np.eye(len(scatter))
    removed = np.zeros((0, len(scatter)))
    for done in range(rounds + 1):
        if not penalty.any():
            break
        weights = np.linalg.solve(scatter + penalty, cross)
        variance = (weights * (scatter @ weights)).sum(axis=0) * (targets**2).sum(axis=0)
        covariance = (weights * cross).sum(axis=0)
        found = (covariance**2 > _EXPLAINED * variance) & (variance > 1e-18)
        if not found.any():
            break
        if done == rounds:
            warning = f"The probes still found the groups after {rounds} rounds of projection."
            return Projection(removed, renormalise=False, warnings=(warning,))
        new = principal_directions(weights.T - (weights.T @ removed.T) @ removed)
        removed = np.vstack([removed, new])
        cross -= new.T @ (new @ cross)
        scatter -= new.T @ (new @ scatter)
        scatter -= (scatter @ new.T) @ new
    return Projection(removed, renormalise=False)


def centre_within(values: Floats, strata: Ints) -> Floats:
    """Subtract from each row of (N, D) values the mean of its stratum."""
    centred = np.array(values, dtype=np.float64)
    for stratum in np.unique(strata):
        rows = strata == stratum
        centred[rows] -= centred[rows].mean(axis=0)
    return centred


def _level_offsets(z: Floats, codes: Ints, strata: Ints) -> Floats:
    """Return the mean embedding of each level in each stratum, centred within the stratum."""
    pairs, index = np.unique([strata, codes], axis=1, return_inverse=True)
    sums = np.zeros((pairs.shape[1], z.shape[1]))
    np.add.at(sums, index.ravel(), z)
    return centre_within(sums / np.bincount(index.ravel())[:, None], pairs[0])
