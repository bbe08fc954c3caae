"""How often the default gate passes, holds and fails models whose true accuracies are known.

Run it with ``make gate-rates``. docs/evidence.md has the results.
"""

import argparse
import zlib
from collections import Counter
from dataclasses import replace

import numpy as np

from experiments.gate_truths import BEYOND, UNDECIDED, VIDEO, WITHIN, evidence_of, video
from ifef.audit.cells.counts import count_evidence
from ifef.audit.cells.rates import group_rates
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy import BUILT_IN
from ifef.audit.gate.verdict import judge
from ifef.audit.search.discovery import find_slices
from tests.clustered import ACCURACY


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


def advice_followed(name, audits, *, repeats=4):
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
    parser.add_argument("--runs", type=int, default=200)
    runs, missed = parser.parse_args().runs, []
    print("| Truth | Runs | Pass | Hold | Fail |\n|---|--:|--:|--:|--:|")
    for name, (truth, goal) in (WITHIN | BEYOND).items():
        count = runs if len(truth(generator(name)).predictions) < 2_000 else runs // 2
        # The search for slices can only add holds, so without it wrong passes are an upper limit.
        shares = verdict_shares(name, count, search=name in WITHIN)
        print(
            f"| {name} | {count} |",
            *(f"{100 * share:.1f} |" for share in shares.values()),
            flush=True,
        )
        wrong = shares["pass"] < goal or shares["fail"] > 0.01
        missed += [name] * (wrong if name in WITHIN else shares["pass"] > goal)
    covered = coverage(runs)
    print("\nCoverage of each site's interval:", *(f"{share:.1%}" for share in covered))
    missed += ["coverage"] * bool(covered.min() < 0.9)
    print("\n| Truth | Images asked | Settled | By half |\n|---|--:|--:|--:|")
    settled = []
    for name in UNDECIDED:
        asked, whole, half = advice_followed(name, max(runs // 12, 1))
        print(f"| {name} | {asked:,} | {100 * whole:.0f} | {100 * half:.0f} |", flush=True)
        settled.append((whole, half))
    whole, half = np.mean(settled, axis=0)
    print(f"| All | | {100 * whole:.0f} | {100 * half:.0f} |")
    missed += ["advice"] * (not half < 0.7 < whole < 0.9)
    raise SystemExit(f"Outside their goals: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
