"""Notions that compare the highest rate among subgroups with the lowest.

Differential fairness is from Foulds, Islam, Keya and Pan (2020), its variants for error rates
from Morina et al. (2019), and the min/max ratios from Ghosh, Genuit and Reagan (2021).
"""

import math
from dataclasses import replace

import numpy as np

from ifef.audit.cells.groups import group_name
from ifef.audit.notions.families import Family
from ifef.audit.notions.study import Events, Rate, Study, UndefinedError, count_draws, design_effect
from ifef.audit.notions.value import NO_PAIR, NotionValue, peak
from ifef.core.arrays import Floats
from ifef.core.formatting import counted, listing
from ifef.stats.bounds import largest, least
from ifef.stats.intervals import ALPHA, clopper_pearson, ratio, wilson


def smoothed_rates(hits: Floats, totals: Floats, prior: tuple[float, float]) -> Floats:
    """Return rates after adding ``prior`` (hits, rows). A subgroup with no rows stays undefined."""
    return np.asarray((hits + prior[0]) / np.where(totals > 0, totals + prior[1], np.nan))


def log_range(rates: Floats) -> Floats:
    """Return ln(max / min) over the first axis: infinite if only the least rate is 0.

    It is undefined where fewer than two rates are, or all are 0.

    >>> round(float(log_range(np.array([0.1, np.nan, 0.4]))), 4)
    1.3863
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.log(largest(rates) / least(rates))
    return np.where(np.count_nonzero(~np.isnan(rates), axis=0) >= 2, spread, np.nan)


def differential_fairness(study: Study, family: Family) -> NotionValue:
    """Return ε: the largest log ratio between two subgroups' rates of any predicted class."""
    prior = _concentration(study)
    reading = _epsilon(study, family, ("selection",), prior)
    never = study.classes[study.counts("selection")[0].sum(axis=0) == 0]
    if len(never) and prior[0]:
        names = listing(study.predictions.classes[each] for each in never)
        note = f"Nothing is predicted as {names}; ε there comes from smoothing and group sizes."
        return replace(reading, notes=(*reading.notes, note))
    return reading


def soft_differential_fairness(study: Study, family: Family) -> NotionValue:
    """Return ε with summed probabilities in place of counts of predictions."""
    draws = count_draws(len(family) * len(study.classes))
    hits, totals = study.binned.probability.sum(axis=2), study.binned.rows.sum(axis=2)
    probabilities = study.scored[2][:, study.classes]
    effects = design_effect(study.relatives, study.sizes)[:, None]
    spread = np.sqrt(totals * probabilities.var(axis=0) * effects)[..., None]
    noise = spread * study.rng("soft").standard_normal((*hits.shape, draws))
    drawn = np.maximum((totals * probabilities.mean(axis=0))[..., None] + noise, 0)
    prior = _concentration(study)
    reading = _widest(family, Events(*map(family.sum, (hits, totals, drawn))), prior)
    return replace(reading, of_labels=_of_labels(study, family, prior))


def bias_amplification(study: Study, family: Family) -> NotionValue:
    """Return the ε of the predictions less that of the labels. Noise is for equal error rates."""
    prior = _concentration(study)
    selected, labelled = study.events("selection", family), study.events("label", family)
    reading = _widest(family, selected, prior)
    of_labels = log_range(smoothed_rates(labelled.hits, labelled.totals, prior))
    baseline = float(largest(of_labels))
    if not math.isfinite(baseline):
        raise UndefinedError("The labels' own ε is not finite.")
    drawn = sum(study.events(rate, family).drawn for rate in ("true_positive", "false_positive"))
    rates = smoothed_rates(np.asarray(drawn), selected.totals[..., None], prior)
    return replace(
        reading,
        value=reading.value - baseline,
        by_class=None,
        draws=largest(log_range(rates)) - baseline,
        details={"of_predictions": reading.value, "of_labels": baseline},
    )


def morina_epsilon(study: Study, family: Family, *, rates: tuple[Rate, ...]) -> NotionValue:
    """Return the largest log ratio between two subgroups, in any of some rates."""
    smoothing = study.settings.smoothing
    return _epsilon(study, family, rates, (smoothing, 2 * smoothing))


def elift(study: Study, family: Family) -> NotionValue:
    """Return the largest |ln(P(label | subgroup) / P(label))|."""
    events = study.events("label", family)
    prior = (study.settings.smoothing, 2 * study.settings.smoothing)
    hits, totals = study.counts("label")
    if np.count_nonzero(study.sizes) < 2:
        raise UndefinedError(NO_PAIR)
    overall = smoothed_rates(hits.sum(axis=0), totals.sum(axis=0), prior)
    drawn = smoothed_rates(events.drawn, events.totals[..., None], prior)
    with np.errstate(divide="ignore", invalid="ignore"):
        lifts = np.abs(np.log(smoothed_rates(events.hits, events.totals, prior) / overall))
        draws = largest(np.abs(np.log(drawn / overall[:, None])), axis=(0, 1))
    subgroup, class_ = peak(lifts)
    return NotionValue(
        value=float(lifts[subgroup, class_]),
        by_class=largest(lifts),
        class_=class_,
        subgroup=subgroup,
        n=events.totals[subgroup, class_],
        draws=draws,
    )


def min_max_ratio(study: Study, family: Family, *, rates: tuple[Rate, ...]) -> NotionValue:
    """Return the lowest rate over the highest, in the worst of some rates."""
    reading = _epsilon(study, family, rates, (0.0, 0.0))
    assert reading.low is not None and reading.high is not None and reading.by_class is not None
    by_class = rates != ("accuracy",)
    return replace(
        reading,
        value=math.exp(-reading.value),
        low=math.exp(-reading.high),
        high=math.exp(-reading.low),
        by_class=np.exp(-reading.by_class) if by_class else None,
        class_=reading.class_ if by_class else None,
        draws=np.exp(-reading.draws),
        of_labels=None if reading.of_labels is None else math.exp(-reading.of_labels),
    )


def worst_accuracy(study: Study, family: Family) -> NotionValue:
    """Return the lowest accuracy of any subgroup."""
    events = study.events("accuracy", family)
    accuracy = ratio(events.hits, events.totals)
    subgroup, _ = peak(-accuracy)
    effects = study.effects(family)
    x, n = events.hits / effects, events.totals / effects
    return NotionValue(
        value=float(accuracy[subgroup, 0]),
        low=float(clopper_pearson(x, n, tail=ALPHA)[0].min()),
        high=float(clopper_pearson(x, n, tail=study.alpha / np.count_nonzero(n))[1].min()),
        subgroup=subgroup,
        n=events.totals[subgroup, 0],
        draws=least(ratio(events.drawn, events.totals[..., None]), axis=(0, 1)),
        notes=_left_out(family, events.totals),
    )


def _concentration(study: Study) -> tuple[float, float]:
    concentration = study.settings.concentration
    return concentration / max(2, len(study.held)), concentration


def _of_labels(study: Study, family: Family, prior: tuple[float, float]) -> float:
    hits, totals = map(family.sum, study.counts("label"))
    return float(largest(log_range(smoothed_rates(hits, totals, prior))))


def _epsilon(
    study: Study, family: Family, rates: tuple[Rate, ...], prior: tuple[float, float]
) -> NotionValue:
    """Return the widest log range in any of some rates, with bounds on the unsmoothed truth."""
    events = [study.events(rate, family) for rate in rates]
    # Side by side, the rates of each kind are just more classes.
    hits, totals, drawn = (
        np.concatenate([getattr(each, part) for each in events], axis=1)
        for part in ("hits", "totals", "drawn")
    )
    reading = _widest(family, Events(hits, totals, drawn), prior)
    assert reading.by_class is not None and reading.class_ is not None
    effects = study.effects(family)
    low, high = _bounds(hits / effects, totals / effects, study.alpha)
    by_rate = reading.by_class.reshape(len(rates), -1)
    kind, class_ = divmod(reading.class_, by_rate.shape[1])
    return replace(
        reading,
        low=min(low, reading.value),
        high=max(high, reading.value),
        by_class=largest(by_rate),
        class_=class_,
        of_labels=_of_labels(study, family, prior) if rates == ("selection",) else None,
        details={f"{end}_{rates[kind]}_rate": value for end, value in reading.details.items()},
    )


def _widest(family: Family, events: Events, prior: tuple[float, float]) -> NotionValue:
    rates = smoothed_rates(events.hits, events.totals, prior)
    by_class = log_range(rates)
    if np.isnan(by_class).all() and (np.count_nonzero(events.totals, axis=0) >= 2).any():
        raise UndefinedError("The rate is 0 in every group, so there is no ratio.")
    (class_,) = peak(by_class)
    lowest, highest = int(np.nanargmin(rates[:, class_])), int(np.nanargmax(rates[:, class_]))
    drawn = smoothed_rates(events.drawn, events.totals[..., None], prior)
    return NotionValue(
        value=float(by_class[class_]),
        by_class=by_class,
        class_=class_,
        subgroup=lowest,
        versus=highest,
        n=events.totals[lowest, class_],
        draws=largest(log_range(drawn)),
        details={"lowest": float(rates[lowest, class_]), "highest": float(rates[highest, class_])},
        notes=_left_out(family, events.totals),
    )


def _bounds(hits: Floats, totals: Floats, alpha: float) -> tuple[float, float]:
    """Bound the widest true log range. A rate of no rows, or no hits, leaves it unbounded above.

    The upper bound needs only the truly extreme pair's limits to hold. The lower one needs every
    limit to, so it shares ``alpha`` among them and takes exact limits for the likeliest pairs.
    """
    low, high = wilson(hits, totals, tail=ALPHA / 2)
    tail = alpha / (2 * np.count_nonzero(totals))
    far_low, far_high = wilson(hits, totals, tail=tail)
    columns = np.arange(hits.shape[1])
    top, bottom = (far_low.argmax(axis=0), columns), (far_high.argmin(axis=0), columns)
    proven = clopper_pearson(hits[top], totals[top], tail=tail)[0]
    proven = proven / clopper_pearson(hits[bottom], totals[bottom], tail=tail)[1]
    with np.errstate(divide="ignore"):
        upper = np.log(high.max(axis=0) / low.min(axis=0)).max()
    return math.log(max(1.0, float(proven.max()))), float(upper)


def _left_out(family: Family, totals: Floats) -> tuple[str, ...]:
    lacking = np.flatnonzero((totals == 0).any(axis=1))
    if not len(lacking):
        return ()
    names = "; ".join(group_name(family.subgroup(each)) for each in lacking[:3])
    more = f"; and {len(lacking) - 3:,} more" if len(lacking) > 3 else ""
    return (f"Rates of no rows are left out, in {counted(len(lacking), 'group')}: {names}{more}.",)
