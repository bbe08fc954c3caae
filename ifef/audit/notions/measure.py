"""Measuring notions by name."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ifef.audit.cells.counts import NOT_FOR_DETECTORS
from ifef.audit.notions.notion import Notion, NotionSettings
from ifef.audit.notions.registry import NOTIONS, Spec
from ifef.audit.notions.study import ENOUGH_DRAWS, Study, UndefinedError
from ifef.audit.notions.value import NotionValue
from ifef.core.arrays import Ints
from ifef.core.errors import unknown_name
from ifef.core.estimates import Estimate, defined
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import counted
from ifef.stats.intervals import ALPHA

__all__ = ["NOTIONS", "measure_notions", "select_notions"]

_MOST_CLASSES_LISTED = 20
_OF_HITS = (
    "subgroup_false_negative",
    "opportunity_epsilon",
    "opportunity_ratio",
    "accuracy_ratio",
    "worst_group_accuracy",
)
"""The notions that ask only which rows are right, as is known of a detector's objects too."""


def select_notions(names: Iterable[str] | None) -> tuple[str, ...]:
    """Check names of notions, and expand ``all`` and ``default``. None is the cheap defaults."""
    chosen: set[str] = set()
    for name in ("default",) if names is None else names:
        if name in ("all", "default"):
            chosen |= {each for each, spec in NOTIONS.items() if spec.default or name == "all"}
        elif name in NOTIONS:
            chosen.add(name)
        else:
            raise unknown_name("notion", name, ["all", "default", *NOTIONS], most=len(NOTIONS) + 2)
    return tuple(name for name in NOTIONS if name in chosen)


def measure_notions(
    predictions: Predictions,
    by: Sequence[str],
    *,
    names: Iterable[str] | None = None,
    family: str | None = None,
    class_: str | None = None,
    settings: NotionSettings | None = None,
    seed: int = 0,
    alpha: float = ALPHA,
    cluster: Ints | None = None,
) -> dict[str, Notion]:
    """Measure notions over the groups of ``by``, for the worst class or for ``class_``.

    ``alpha`` is the chance that a bound wrongly shows a model to be worse than a limit; the
    other bound is at 5%. Rows with equal ``cluster`` codes are taken to be no better than one.
    """
    names = select_notions(names)
    if class_ is not None and class_ not in predictions.classes:
        raise unknown_name("class", class_, predictions.classes)
    study = Study(
        predictions,
        by,
        class_=None if class_ is None else predictions.classes.index(class_),
        settings=settings,
        seed=seed,
        alpha=alpha,
        cluster=cluster,
    )
    return {name: _measure(study, name, family) for name in names}


def _measure(study: Study, name: str, family_name: str | None) -> Notion:
    spec = NOTIONS[name]
    asked = study.family(family_name or spec.family, everyone=spec.everyone)
    family = asked if spec.any_family else study.family(spec.family)
    notion = Notion(
        title=spec.title,
        meaning=spec.meaning,
        higher_is_worse=spec.higher_is_worse,
        estimate=Estimate(None),
        family=family.name,
    )
    try:
        if study.predictions.boxes is not None and name not in _OF_HITS:
            raise UndefinedError(f"{NOT_FOR_DETECTORS.capitalize()}.")
        _check_needs(study.predictions, spec)
        reading = spec.measure(study, family)
    except UndefinedError as reason:
        return replace(notion, reason=str(reason))
    classes = [study.predictions.classes[each] for each in study.classes]
    draws = reading.draws[~np.isnan(reading.draws)]
    of_labels = {} if reading.of_labels is None else {"of_labels": reading.of_labels}
    return replace(
        notion,
        estimate=Estimate.of(reading.value, reading.low, reading.high),
        reason="It is infinite: one group's rate is 0." if math.isinf(reading.value) else None,
        class_=None if reading.class_ is None else classes[reading.class_],
        group=None if reading.subgroup is None else family.subgroup(reading.subgroup),
        versus=None if reading.versus is None else family.subgroup(reading.versus),
        n=None if reading.n is None else round(float(reading.n)),
        noise=defined(draws.mean()) if len(draws) else None,
        matters=_matters(spec, replace(reading, draws=draws)),
        by_class=_by_class(spec, reading, classes),
        details={name: defined(value) for name, value in (reading.details | of_labels).items()},
        notes=(*reading.notes, *_scope(study, spec)),
    )


def _check_needs(predictions: Predictions, spec: Spec) -> None:
    if not len(predictions):
        raise UndefinedError("The table has no rows.")
    if spec.needs and predictions.probabilities is None:
        raise UndefinedError("It needs probabilities, and the table has none.")
    if spec.needs == "embeddings" and predictions.embeddings is None:
        raise UndefinedError("It needs embeddings; audit the model with --embeddings.")


def _matters(spec: Spec, reading: NotionValue) -> bool:
    if spec.limit is None or len(reading.draws) < ENOUGH_DRAWS:
        return False
    sign, ideal = (1, 0.0) if spec.higher_is_worse else (-1, 1.0)
    value, draws = sign * reading.value, sign * reading.draws
    if value <= sign * spec.limit or value <= draws.max():
        return False
    # Three deviations keep false alarms rare where there are few draws to beat.
    if value <= draws.mean() + 3 * draws.std():
        return False
    # Classes may truly differ in frequency between groups, which is no fault of the model's.
    noise = draws.mean() - sign * ideal
    return bool(reading.of_labels is None or value - sign * reading.of_labels > noise)


def _by_class(spec: Spec, reading: NotionValue, classes: Sequence[str]) -> dict[str, float | None]:
    if reading.by_class is None:
        return {}
    order = np.argsort(reading.by_class * (-1 if spec.higher_is_worse else 1), kind="stable")
    return {classes[k]: defined(reading.by_class[k]) for k in order[:_MOST_CLASSES_LISTED]}


def _scope(study: Study, spec: Spec) -> list[str]:
    notes = []
    if spec.needs and (lost := len(study.predictions) - len(study.scored[0])):
        notes.append(f"It leaves out {counted(lost, 'row')} with no probabilities.")
    if absent := len(study.predictions.classes) - len(study.held):
        notes.append(f"It leaves out {counted(absent, 'class', 'classes')} that the data lacks.")
    return notes
