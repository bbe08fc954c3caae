"""Models whose true accuracies are known, each with the share of passes that it should get."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from tests.clustered import clustered

# Five classes by lighting (low, high) and background (simple, complex), as in a real test set.
FIVE = np.array(
    [[76, 12, 27, 32], [74, 11, 22, 31], [68, 14, 25, 54], [71, 26, 36, 147], [76, 13, 13, 35]]
).reshape(5, 2, 2)
CHAIR = 1
# Two classes by race, sex and age.
FORTY = np.einsum("k,r,s,a->krsa", [1, 1], [55, 20, 13, 9, 3], [55, 45], [15, 45, 30, 10])


def evidence_of(hits, sizes):
    """Return a table with these counts. The first axis is the class, the others attributes."""
    cells = np.repeat(np.arange(sizes.size), sizes.ravel())
    correct = np.arange(len(cells)) - np.searchsorted(cells, cells) < hits.ravel()[cells]
    y_true, *codes = np.unravel_index(cells, sizes.shape)
    attributes = {
        f"a{axis}": Categorical(column, tuple(f"v{level}" for level in range(levels)))
        for axis, (column, levels) in enumerate(zip(codes, sizes.shape[1:], strict=True))
    }
    predictions = Predictions(
        classes=tuple(f"c{k}" for k in range(len(sizes))),
        y_true=y_true,
        y_pred=np.where(correct, y_true, (y_true + 1) % len(sizes)),
        attributes=attributes,
    )
    return Evidence(predictions=predictions, by=tuple(attributes))


@dataclass(frozen=True)
class Truth:
    """True accuracies by cell, and the rows of each: fixed, or drawn by their shares."""

    rates: np.ndarray
    sizes: np.ndarray
    rows: int | None = None

    def counts(self, rng):
        sizes = self.sizes
        if self.rows:
            sizes = rng.multinomial(self.rows, (sizes / sizes.sum()).ravel()).reshape(sizes.shape)
        return rng.binomial(sizes, self.rates), sizes

    def __call__(self, rng):
        return evidence_of(*self.counts(rng))


def rates(shape, usual, where=None, worse=None):
    table = np.broadcast_to(usual, shape).copy()
    if where is not None:
        table[where] = worse
    return table


def five(rows, *arguments):
    return Truth(rates(FIVE.shape, *arguments), np.rint(FIVE * rows / FIVE.sum()).astype(int))


def forty(rows, *arguments):
    return Truth(rates(FORTY.shape, *arguments), FORTY, rows)


def equal(shape, rows, *arguments):
    return Truth(rates(shape, *arguments), np.ones(shape), rows)


def two_by_two(accuracies, sizes):
    return Truth(np.array(accuracies), np.array(sizes))


def ages(worse, first=78, last=80):
    """5,000 people of 18 to 80, of whom those of some ages lose accuracy."""

    def draw(rng):
        age, y_true = rng.integers(18, 81, 5_000).astype(float), rng.integers(2, size=5_000)
        correct = rng.random(5_000) < 0.9 - worse * ((first <= age) & (age <= last))
        table = Predictions(
            classes=("a", "b"), y_true=y_true, y_pred=y_true ^ ~correct, scores={"age": age}
        )
        return Evidence(predictions=table, by=("age",))

    return draw


def detector(rng, photos=1_000, *, in_the_dark=0.7):
    """A third of the photos are dark. Each has 1 to 12 objects, whose fates go together."""
    dark = np.arange(photos) % 3 == 0
    recall = np.where(dark, in_the_dark, 0.7)
    photo = np.repeat(np.arange(photos), rng.choice([1, 1, 2, 3, 5, 12], photos))
    found = rng.random(len(photo)) < rng.beta(1.5 * recall, 1.5 * (1 - recall))[photo]
    y_true = rng.integers(2, size=len(photo))
    table = Predictions(
        classes=("c0", "c1"),
        y_true=y_true,
        y_pred=np.where(found, y_true, NO_PREDICTION),
        attributes={"lighting": Categorical(1 - dark[photo], ("low", "high"))},
        files=np.array([f"{each:05}.jpg" for each in photo], dtype=object),
        boxes=rng.random((len(photo), 4)),
    )
    return Evidence(predictions=table, by=("lighting",), cluster="file")


def video(rng):
    return clustered("video frames at one site", rng)


DARK = np.s_[:, 0]
VIDEO = "even; one site sends 30 clips of 20 frames"
# Each truth, with the least share of passes for a model within the limit, or the most for another.
WITHIN = {
    "even at 85%, 1,000 photos": (five(1_000, 0.85), 0.75),
    "even at 85%, 3,000 photos": (five(3_000, 0.85), 0.95),
    "classes from 72 to 95%, 3,000 photos": (
        five(3_000, np.linspace(0.72, 0.95, 5)[:, None, None]),
        0.95,
    ),
    "dark 5 points worse, 3,000 photos": (five(3_000, 0.85, DARK, 0.8), 0.85),
    "even, 40 groups, 10,000 rows": (forty(10_000, 0.85), 0.9),
    "even, 100 classes, 5,000 photos": (equal((100, 2, 2), 5_000, 0.85), 0.9),
    "even, 1,000 classes, 10,000 photos": (equal((1_000, 2), 10_000, 0.85), 0.9),
    "even, six attributes, 10,000 rows": (equal((2,) * 7, 10_000, 0.85), 0.9),
    "even by age, 5,000 rows": (ages(0), 0.9),
    "even, six sites, 6,000 rows": (equal((5, 6), 6_000, 0.85), 0.9),
    "even detector, 1,000 photos": (detector, 0.9),
    VIDEO: (video, 0),
}
BEYOND = {
    "chairs in the dark 62% against 92%, 1,000": (five(1_000, 0.92, (CHAIR, 0), 0.62), 0.1),
    "one cell of 86 photos 67% against 92%, 1,000": (five(1_000, 0.92, (CHAIR, 0, 0), 0.67), 0.2),
    "one cell of 13 photos 50% against 92%, 1,000": (five(1_000, 0.92, (CHAIR, 0, 1), 0.5), 0.4),
    "Gender Shades: 79.3% of 271 against 98.3% of 296": (
        two_by_two([[0.793, 0.983], [0.99, 0.999]], [[271, 296], [318, 385]]),
        0.1,
    ),
    "false positives 45% against 23%, misses 28% against 48%, 1,000": (
        two_by_two([[0.55, 0.77], [0.72, 0.52]], [[292, 242], [309, 157]]),
        0.1,
    ),
    "screening finds 43% of 30 against 90% of 30, 1,000": (
        two_by_two([[0.95, 0.95], [0.43, 0.9]], [[470, 470], [30, 30]]),
        0.1,
    ),
    "one sex 25 points worse, 40 groups, 1,000": (forty(1_000, 0.85, np.s_[:, :, 1], 0.6), 0.1),
    "one race and sex 25 points worse, 40 groups, 5,000": (
        forty(5_000, 0.85, np.s_[:, 2, 1], 0.6),
        0.1,
    ),
    "a group of 0.6% 35 points worse, 40 groups, 10,000": (
        forty(10_000, 0.85, np.s_[:, 4, 1, 1], 0.5),
        0.1,
    ),
    "one class and level 30 points worse, six attributes, 2,000": (
        equal((5, *(2,) * 6), 2_000, 0.9, (0, 0), 0.6),
        0.1,
    ),
    "the oldest 5% 25 points worse, 5,000": (ages(0.25), 0.1),
    "ages 40 to 44 are 25 points worse, 5,000": (ages(0.25, 40, 44), 0.1),
    "one class 20 points worse at three sites of six, 6,000": (
        equal((5, 6), 6_000, 0.92, np.s_[0, :3], 0.72),
        0.1,
    ),
    "100 of 1,000 classes 50 points worse in one level, 10,000": (
        equal((1_000, 2), 10_000, 0.85, np.s_[:100, 0], 0.35),
        0.1,
    ),
    "a detector 20 points worse in the dark, 1,000": (partial(detector, in_the_dark=0.5), 0.1),
    "dark 16 points worse, 3,000": (five(3_000, 0.88, DARK, 0.72), 0.1),
}
# Truths that are often left undecided, and the policy that judges them.
UNDECIDED = {
    "even, 400 photos": (five(400, 0.85), "default"),
    "dark 6 points worse, 700 photos": (five(700, 0.88, DARK, 0.82), "default"),
    "dark 25 points worse, 300 photos": (five(300, 0.9, DARK, 0.65), "default"),
    "chairs in the dark, 1,000 photos": (five(1_000, 0.92, (CHAIR, 0), 0.62), "default"),
    "even, 40 groups, 2,000 rows": (forty(2_000, 0.85), "default"),
    "Gender Shades": (BEYOND["Gender Shades: 79.3% of 271 against 98.3% of 296"][0], "default"),
    "even, a site of 16 rows": (two_by_two([[0.85] * 3] * 2, [[500, 500, 8]] * 2), "default"),
    "even, 1,000 photos, strict": (five(1_000, 0.85), "strict"),
}
