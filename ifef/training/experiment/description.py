"""The dataset of an experiment, in counts."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from ifef.audit.report import Report
from ifef.core.arrays import Ints
from ifef.data.attributes.measure import SCORE_OF
from ifef.training.data.images import Photos
from ifef.training.experiment.result import CellSize, Description, Histogram

_BINS = 32


def describe_dataset(splits: Mapping[str, Photos], by: Sequence[str]) -> Description:
    """Count the classes, each attribute's levels by class, and the scores behind them."""
    parts = list(splits.values())
    labels = np.concatenate([part.labels for part in parts])

    def by_class(some: Ints) -> tuple[int, ...]:
        return tuple(np.bincount(some, minlength=len(parts[0].classes)).tolist())

    levels, histograms = {}, {}
    for name in by:
        codes = np.concatenate([part.table.attributes[name].codes for part in parts])
        names = parts[0].table.attributes[name].levels
        levels[name] = {level: by_class(labels[codes == code]) for code, level in enumerate(names)}
        if (score := SCORE_OF.get(name, name)) in parts[0].table.scores:
            values = np.concatenate([part.table.scores[score] for part in parts])
            counts, edges = np.histogram(values[np.isfinite(values)], _BINS)
            histograms[score] = Histogram(tuple(edges.tolist()), tuple(counts.tolist()))
    images = {name: by_class(part.labels) for name, part in splits.items()}
    return Description(images=images, levels=levels, histograms=histograms)


def cell_sizes(report: Report, train: Photos) -> tuple[CellSize, ...]:
    """Return each audited cell's share of the scored images, and of the training images."""
    columns = [train.table.attributes[name].values() for name in report.attributes]
    trained = Counter(zip(np.array(train.classes, object)[train.labels], *columns, strict=True))
    return tuple(
        CellSize(
            class_=cell.class_,
            group=cell.group,
            n=cell.n,
            share=cell.share,
            train_share=trained[cell.class_, *cell.group.values()] / len(train),
        )
        for cell in report.cells
    )
