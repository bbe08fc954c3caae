"""Clusters of the embedding, described in the manner of FairVis (Cabrera et al., 2019)."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from ifef.audit.search.slices import Cluster, Trait
from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.predictions import Predictions
from ifef.stats.intervals import rates

_MOST_CLUSTERS = 20
_ROWS_A_CLUSTER = 40
_ROWS_FITTED = 10_000
_LEAST_SHOWN = 10
_TRAITS = 3
_DISTINCTIVE = 0.1
"""A level describes a cluster only if its share there exceeds its overall share by this much."""


@dataclass(frozen=True, eq=False)
class Member:
    """The rows of one cluster. It applies only to the table whose rows were assigned."""

    assigned: Ints
    cluster: Cluster

    def rows(self, table: Predictions) -> Bools:
        """Return which rows it picks."""
        return np.asarray(self.assigned == self.cluster.number)

    def text(self) -> str:
        """Return its number, and its look or else its most uniform columns."""
        if self.cluster.look:
            return f"the photo is in cluster {self.cluster.number} (“{self.cluster.look.name}”)"
        traits = ", ".join(f"{t.share:.0%} {t.column} {t.level}" for t in self.cluster.traits)
        return f"the embedding is in cluster {self.cluster.number}" + (
            f" ({traits})" if traits else ""
        )


def assign_clusters(embeddings: Floats, fitted: Ints, *, seed: int) -> Ints:
    """Fit k-means to some rows and return every row's cluster, from 1. Unusable rows get 0."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    usable = np.asarray(np.isfinite(embeddings).all(axis=1))
    fitted = fitted[usable[fitted]]
    fitted = fitted[:: -(-len(fitted) // _ROWS_FITTED) or 1]
    assigned = np.zeros(len(embeddings), dtype=np.int64)
    count = min(_MOST_CLUSTERS, len(fitted) // _ROWS_A_CLUSTER)
    if count >= 2:
        points = embeddings[usable].astype(np.float32, copy=False)
        with warnings.catch_warnings():
            # With fewer distinct rows than clusters, the spare clusters just stay empty.
            warnings.simplefilter("ignore", ConvergenceWarning)
            model = KMeans(count, n_init=1, random_state=seed % 2**32)
            model.fit(embeddings[fitted].astype(np.float32, copy=False))
        assigned[usable] = model.predict(points) + 1
    return assigned


def entropy_bits(shares: Floats) -> Floats:
    """Return the entropy of distributions along the last axis.

    >>> entropy_bits(np.array([[0.5, 0.5], [1.0, 0.0]])).tolist()
    [1.0, 0.0]
    """
    return np.asarray(entr(shares).sum(axis=-1) / np.log(2) + 0.0)


def describe_clusters(
    table: Predictions, assigned: Ints, columns: Sequence[str]
) -> tuple[Cluster, ...]:
    """Return the clusters that are not tiny, least accurate first."""
    sizes = np.bincount(assigned)
    shown = [number for number in range(1, len(sizes)) if sizes[number] >= _LEAST_SHOWN]
    described = {name: table.attribute(name) for name in columns}
    described["true class" if "class" in described else "class"] = Categorical(
        table.y_true, table.classes
    )
    shares = {
        name: _counts(assigned, column, len(sizes))[shown] / sizes[shown, None]
        for name, column in described.items()
    }
    apart = sum(_jensen_shannon(each) for each in shares.values())
    apart = apart + np.diag(np.full(len(shown), np.inf))
    accuracies = rates(np.bincount(assigned, table.correct)[shown], sizes[shown])
    clusters = [
        Cluster(
            number=number,
            n=int(sizes[number]),
            accuracy=accuracies[place],
            traits=_traits({name: each[place] for name, each in shares.items()}, described),
            most_similar=shown[int(apart[place].argmin())] if len(shown) > 1 else None,
        )
        for place, number in enumerate(shown)
    ]
    return tuple(sorted(clusters, key=lambda cluster: cluster.accuracy.value or 0.0))


def _counts(assigned: Ints, column: Categorical, clusters: int) -> Ints:
    width = len(column.levels)
    counts = np.bincount(assigned * width + column.codes, minlength=clusters * width)
    return counts.reshape(clusters, width)


def _jensen_shannon(shares: Floats) -> Floats:
    own = entropy_bits(shares)
    return entropy_bits((shares[:, None] + shares) / 2) - (own[:, None] + own) / 2


def _traits(shares: Mapping[str, Floats], columns: Mapping[str, Categorical]) -> tuple[Trait, ...]:
    """Take the commonest levels that most exceed their overall share, the most uniform first."""
    lifts = {
        name: each.max() - np.mean(columns[name].codes == each.argmax())
        for name, each in shares.items()
    }
    traits = [
        Trait(
            column=name,
            level=columns[name].levels[int(shares[name].argmax())],
            share=float(shares[name].max()),
            entropy_bits=float(entropy_bits(shares[name])),
        )
        for name in sorted(lifts, key=lambda name: -lifts[name])[:_TRAITS]
        if lifts[name] >= _DISTINCTIVE
    ]
    return tuple(sorted(traits, key=lambda trait: trait.entropy_bits))
