"""Tables of related rows in which every class and site is equally accurate."""

import numpy as np

from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions

ACCURACY = 0.85

# For each site: its people, the rows of each (or sizes to draw from), and the correlation.
TRUTHS = {
    "video frames at one site": [(300, 20, 0.0), (30, 20, 1.0)],
    "a few cameras": [(8, 150, 0.05), (4, 150, 0.2)],
    "several objects a photo": [(250, (1, 1, 2, 3, 12), 0.1), (80, (1, 2, 6), 0.7)],
    "one person holds a third": [(100, 5, 0.1), (60, (2,) * 59 + (60,), 0.3)],
}


def clustered(truth, rng, *, classes=2, spans_classes=True):
    """Draw one table, by ``site`` and clustered by ``person``."""
    sites, chances, sizes = [], [], []
    for site, (people, rows, correlation) in enumerate(TRUTHS[truth]):
        sizes.append(np.resize(rows, people))
        sites.append(np.full(people, site))
        weight = 1 / np.clip(correlation, 1e-6, 1 - 1e-6) - 1
        chances.append(rng.beta(ACCURACY * weight, (1 - ACCURACY) * weight, people))
    sites, chances, sizes = map(np.concatenate, (sites, chances, sizes))
    person = np.repeat(np.arange(len(sizes)), sizes)
    y_true = rng.integers(classes, size=len(person)) if spans_classes else person % classes
    correct = rng.random(len(person)) < chances[person]
    predictions = Predictions(
        classes=tuple(f"c{k}" for k in range(classes)),
        y_true=y_true,
        y_pred=np.where(correct, y_true, (y_true + 1) % classes),
        attributes={"site": Categorical(sites[person], ("a", "b"))},
        scores={"person": person.astype(float)},
    )
    return Evidence(predictions=predictions, by=("site",), cluster="person")
