"""How often the default gate passes, holds and fails models whose true accuracies are known.

Run it with ``make gate-rates``. docs/gate.md has the results.
"""

import argparse
import zlib
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from ifef.audit.cells.counts import count_evidence
from ifef.audit.cells.rates import group_rates
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy import BUILT_IN
from ifef.audit.gate.verdict import judge
from ifef.audit.search.discovery import find_slices
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from tests.clustered import ACCURACY, clustered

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
    "even, six attributes, 10,000 rows": (equal((2,) * 7, 10_000, 0.85), 0.9),
    "even by age, 5,000 rows": (ages(0), 0.9),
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
    "dark 16 points worse, 3,000": (five(3_000, 0.88, DARK, 0.72), 0.1),
}
# Truths that are often left undecided, and the policy that judges them.
UNDECIDED = {
    "even, 400 photos": (five(400, 0.85), "default"),
    "dark 6 points worse, 700 photos": (five(700, 0.88, DARK, 0.82), "default"),
    "dark 25 points worse, 300 photos": (five(300, 0.9, DARK, 0.65), "default"),
    "chairs in the dark, 1,000 photos": (five(1_000, 0.92, (CHAIR, 0), 0.62), "default"),
    "even, 40 groups, 2,000 rows": (forty(2_000, 0.85), "default"),
    "even, 1,000 photos, strict": (five(1_000, 0.85), "strict"),
}


def generator(name):
    return np.random.default_rng([1, zlib.crc32(name.encode())])


def judged(evidence, *, policy="default", search=False, plan=False):
    counts, slices = count_evidence(evidence), ()
    if search:
        clusters = counts.clustering.clusters
        slices = find_slices(evidence.predictions, evidence.by, cluster=clusters).slices
    return judge(MetricInputs(evidence, counts, slices=slices), BUILT_IN[policy], plan=plan)


def shuffled(evidence, rng):
    """The search splits rows by their place, and right answers come first in each cell."""
    order = rng.permutation(len(evidence.predictions))
    return replace(evidence, predictions=evidence.predictions.take(order))


def verdict_shares(name, runs, *, search=False):
    """Return the share of test sets that get each verdict."""
    rng, (truth, _) = generator(name), (WITHIN | BEYOND)[name]
    tables = (shuffled(truth(rng), rng) if search else truth(rng) for _ in range(runs))
    found = Counter(judged(each, search=search).decision.verdict for each in tables)
    return {verdict: found[verdict] / runs for verdict in ("pass", "inconclusive", "fail")}


def coverage(runs):
    """Return how often each site's 95% interval holds its true accuracy, with the clips."""
    rng, covered = generator(VIDEO), []
    for _ in range(runs):
        evidence = video(rng)
        sites = group_rates(evidence.predictions, count_evidence(evidence))
        covered.append([each.accuracy.low <= ACCURACY <= each.accuracy.high for each in sites])
    return np.mean(covered, axis=0)


def advice_followed(name, audits, *, repeats=5):
    """Return the median advice, and how often all of it and half of it settle the verdict."""
    rng, (truth, policy) = generator(name), UNDECIDED[name]
    asked, settled = [], []
    while len(asked) < audits:
        hits, sizes = truth.counts(rng)
        more = judged(evidence_of(hits, sizes), policy=policy, plan=True).more_images
        if not more.any():
            continue
        asked.append(more.sum())
        for extra in [more.reshape(sizes.shape), more.reshape(sizes.shape) // 2] * repeats:
            later = evidence_of(hits + rng.binomial(extra, truth.rates), sizes + extra)
            settled.append(judged(later, policy=policy).decision.verdict != "inconclusive")
    return int(np.median(asked)), np.mean(settled[::2]), np.mean(settled[1::2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    runs, missed = parser.parse_args().runs, []
    print("| Truth | Pass | Hold | Fail |\n|---|--:|--:|--:|")
    for name, (_, goal) in (WITHIN | BEYOND).items():
        shares = verdict_shares(name, runs, search=True)
        print(f"| {name} |", *(f"{100 * share:.1f} |" for share in shares.values()), flush=True)
        wrong = shares["pass"] < goal or shares["fail"] > 0.01
        missed += [name] * (wrong if name in WITHIN else shares["pass"] > goal)
    covered = coverage(runs)
    print("\nCoverage of each site's interval:", *(f"{share:.1%}" for share in covered))
    missed += ["coverage"] * bool(covered.min() < 0.9)
    print("\n| Truth | Images asked | Settled | By half |\n|---|--:|--:|--:|")
    for name in UNDECIDED:
        asked, whole, half = advice_followed(name, max(runs // 10, 1))
        print(f"| {name} | {asked:,} | {100 * whole:.0f} | {100 * half:.0f} |", flush=True)
    raise SystemExit(f"Outside their goals: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
