"""Saliency by region, class and cell, and its consistency across lighting."""

import numpy as np

from ifef.audit.explanations.resampling import jackknife, mean_spread, shuffled_within
from ifef.audit.explanations.result import (
    UNDEFINED,
    Attention,
    Consistency,
    MeanMap,
    RegionShare,
    Saliency,
)
from ifef.audit.explanations.sampling import SampledRows
from ifef.core.arrays import Bools, Floats
from ifef.core.estimates import defined
from ifef.core.evidence.measurements import DarkenedPart, Measurements, SaliencyPart
from ifef.stats.intervals import ratio

REGION_SOURCES = ("mask", "box", "automatic")
"""What ``saliency.source`` counts through."""
_LEAST_A_LIGHT = 2
_SHUFFLES = 20


def cosine(first: Floats, second: Floats) -> Floats:
    """Return the cosine similarity along the last axis, NaN for a zero vector."""
    norms = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return np.clip(ratio(np.sum(first * second, axis=-1), norms), -1, 1)


def summarise_saliency(
    measured: Measurements, whole: SampledRows, rng: np.random.Generator
) -> Saliency | None:
    """Summarise the saliency maps, or return None if there are none."""
    part = measured.part("saliency", SaliencyPart)
    if not part:
        return None
    sample = whole.take(part.rows)
    maps, shares, areas = (a.astype(np.float64) for a in (part.maps, part.shares, part.areas))

    def attention(rows: Bools, name: str | None, group: dict[str, str]) -> Attention:
        units = sample.units[rows]
        on_object, on_transition, on_background = (
            RegionShare(mean_spread(share, units).estimate(), mean_spread(area, units).estimate())
            for share, area in zip(shares[rows].T, areas[rows].T, strict=True)
        )
        excess = mean_spread(shares[rows, 2] - areas[rows, 2], units)
        return Attention(
            class_=name,
            group=group,
            n=len(units),
            on_object=on_object,
            on_transition=on_transition,
            on_background=on_background,
            background_excess=excess.estimate(-1, 1),
            p_value=excess.p_value(),
            mean_map=MeanMap.of(maps[rows].mean(axis=0)),
        )

    consistency = _lighting_consistency(maps.reshape(len(maps), -1), sample, rng)
    darkened, own_copy = measured.part("darkened", DarkenedPart), UNDEFINED
    if darkened:
        units = whole.take(darkened.rows).units
        own_copy = mean_spread(darkened.cosine, units).estimate()
    counts = np.bincount(part.source, minlength=len(REGION_SOURCES)).tolist()
    return Saliency(
        method=measured.log.saliency_method,
        method_note=measured.log.saliency_note,
        overlay_method=measured.log.overlay_method,
        regions={name: n for name, n in zip(REGION_SOURCES, counts, strict=True) if n},
        overall=attention(np.ones(len(sample), dtype=bool), None, {}),
        by_class=tuple(attention(rows, name, {}) for name, rows in sample.by_class()),
        by_cell=tuple(attention(rows, name, group) for name, group, rows in sample.by_cell()),
        lighting_consistency=consistency[-1] if consistency else None,
        consistency_by_class=tuple(consistency[:-1]),
        darkened_consistency=own_copy,
        darkened_n=len(darkened.rows) if darkened else 0,
    )


def _lighting_consistency(
    maps: Floats, sample: SampledRows, rng: np.random.Generator
) -> list[Consistency]:
    """Return each class's consistency and then their mean, or nothing if no class has both."""
    low, high = sample.light("low"), sample.light("high")
    classes = {
        name: rows
        for name, rows in sample.by_class()
        if min(np.sum(rows & low), np.sum(rows & high)) >= _LEAST_A_LIGHT
    }
    if not classes:
        return []
    members = np.array(list(classes.values()))

    def cosines(dark: Bools, bright: Bools) -> Floats:
        each = cosine((members & dark) @ maps, (members & bright) @ maps)
        return np.append(each, each.mean())

    sets = [*members, np.asarray(members.any(axis=0))]
    spreads = jackknife(lambda kept: cosines(low & kept, high & kept), sample, sets)
    orders = (shuffled_within(sample.labels, rng) for _ in range(_SHUFFLES))
    shuffled = np.mean([cosines(low[order], high[order]) for order in orders], axis=0)
    return [
        Consistency(
            class_=name,
            n_low=int(np.sum(rows & low)),
            n_high=int(np.sum(rows & high)),
            cosine=spread.estimate(),
            shuffled=defined(reference),
        )
        for name, rows, spread, reference in zip(
            [*classes, None], sets, spreads, shuffled, strict=True
        )
    ]
