"""From each run's audit to each method's result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ifef.audit.cells.counts import count_evidence
from ifef.audit.explanations.result import HEADLINE_TITLES, headline
from ifef.audit.gate.metrics import METRICS, MetricInputs
from ifef.audit.report import Report
from ifef.core.estimates import Estimate, defined
from ifef.core.evidence.evidence import Evidence
from ifef.stats.intervals import ALPHA, ratio
from ifef.training.experiment.differences import class_tests, differences, paired_tests
from ifef.training.experiment.outcomes import describe
from ifef.training.experiment.result import Against, ClassResult, MethodResult, SeedMean
from ifef.training.methods.method import Method
from ifef.training.settings import TrainSettings
from ifef.training.trainer import Cost

_MATRIX_UP_TO = 40


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredRun:
    """One method with one seed, audited."""

    folder: str
    evidence: Evidence
    report: Report
    cost: Cost


def spread(figures: Iterable[Estimate | float | None]) -> SeedMean:
    """Return the mean and deviation over seeds. One undefined value leaves the mean undefined.

    >>> found = spread([0.5, 0.7])
    >>> found.value, round(found.sd, 4)
    (0.6, 0.1414)
    """
    estimates = [each if isinstance(each, Estimate) else Estimate(each) for each in figures]
    table = np.array([(each.value, each.low, each.high) for each in estimates], dtype=float)
    value, low, high = map(defined, table.mean(axis=0))
    sd = defined(table[:, 0].std(ddof=1)) if len(table) > 1 else None
    return SeedMean(value, low, high, sd=sd, values=tuple(map(defined, table[:, 0])))


def summarise_methods(
    methods: Sequence[Method], runs: Sequence[Sequence[ScoredRun]], settings: TrainSettings
) -> tuple[MethodResult, ...]:
    """Return each method's result, given its runs by seed. All runs must hold the same rows."""
    first = runs[0][0].evidence
    right = np.array([[run.evidence.predictions.correct for run in row] for row in runs])
    changes = differences(right, count_evidence(first).index, np.random.default_rng(first.run.seed))
    against: list[Against | None] = [None]
    for method, ours, change in zip(methods[1:], right[1:], changes, strict=True):
        outcome, text = describe(method.name, methods[0].name, change)
        against.append(
            Against(
                outcome=outcome,
                text=text,
                overall=paired_tests(right[0], ours),
                per_class=class_tests(right[0], ours, first.predictions.y_true),
                **change,
            )
        )
    return tuple(
        _method(method, row, settings, versus)
        for method, row, versus in zip(methods, runs, against, strict=True)
    )


def _method(
    method: Method, runs: Sequence[ScoredRun], settings: TrainSettings, against: Against | None
) -> MethodResult:
    reports = [run.report for run in runs]
    facts = (MetricInputs(run.evidence, count_evidence(run.evidence)) for run in runs)
    headlines = [headline(report.explanations) for report in reports]
    explained = {name: spread(getattr(h, name) for h in headlines) for name in HEADLINE_TITLES}
    return MethodResult(
        name=method.name,
        summary=method.summary,
        schedule=method.schedule.overridden(settings),
        accuracy=spread(report.overall.accuracy for report in reports),
        balanced_accuracy=spread(report.overall.balanced_accuracy for report in reports),
        worst_cell_accuracy=spread(
            METRICS["worst_cell_accuracy"].read(each, ALPHA).estimate for each in facts
        ),
        best_cell_accuracy=spread(
            max(cell.accuracy.value or 0.0 for cell in report.cells) for report in reports
        ),
        low_light_drop=spread(report.overall.low_light_drop for report in reports),
        share_against_accuracy=spread(report.share_against_accuracy for report in reports),
        gaps={name: spread(report.gaps[name] for report in reports) for name in reports[0].gaps},
        eo_gap_noise=spread(report.gaps["eo_gap"].noise for report in reports).value,
        per_class=tuple(_class(reports, k) for k in range(len(reports[0].per_class))),
        cells=tuple(
            spread(cell.accuracy for cell in cells)
            for cells in zip(*(report.cells for report in reports), strict=True)
        ),
        confusion=_confusion(runs),
        explanations={name: found for name, found in explained.items() if found.value is not None},
        cost=mean_cost([run.cost for run in runs]),
        against_reference=against,
        runs=tuple(run.folder for run in runs),
    )


def mean_cost(costs: Sequence[Cost]) -> Cost:
    """Return the cost of an average one of these models."""
    passes, seconds = np.mean([(cost.backbone_passes, cost.fit_cpu_s) for cost in costs], axis=0)
    return Cost(round(passes), float(seconds))


def _class(reports: Sequence[Report], k: int) -> ClassResult:
    rates, size = [report.per_class[k] for report in reports], len(reports[0].groups)
    cells = [report.cells[k * size : (k + 1) * size] for report in reports]
    return ClassResult(
        class_=rates[0].class_,
        n=rates[0].n,
        accuracy=spread(each.accuracy for each in rates),
        precision=spread(each.precision for each in rates),
        f1=spread(each.f1 for each in rates),
        low_light_drop=spread(each.low_light_drop for each in rates),
        dp_gap=spread(_range(cell.dp for cell in row) for row in cells),
        eo_gap=spread(_range(cell.accuracy for cell in row) for row in cells),
    )


def _range(rates: Iterable[Estimate]) -> float | None:
    values = [rate.value for rate in rates if rate.value is not None]
    return max(values) - min(values) if len(values) > 1 else None


def _confusion(runs: Sequence[ScoredRun]) -> tuple[tuple[float | None, ...], ...]:
    labels, size = runs[0].evidence.predictions.y_true, len(runs[0].report.classes)
    if size > _MATRIX_UP_TO:
        return ()
    guesses = np.array([run.evidence.predictions.y_pred for run in runs])
    pairs = (labels * size + guesses)[guesses >= 0]
    counts = np.bincount(pairs, minlength=size * size).reshape(size, size)
    totals = np.bincount(labels, minlength=size) * len(runs)
    return tuple(tuple(map(defined, row)) for row in ratio(counts, totals[:, None])[totals > 0])
