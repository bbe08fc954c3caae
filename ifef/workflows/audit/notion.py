"""Measure one fairness notion on an audit or a table."""

from collections.abc import Sequence
from typing import Any

from ifef.audit.notions.measure import NOTIONS, measure_notions
from ifef.audit.notions.notion import Notion, NotionSettings
from ifef.data.predictions import read_predictions
from ifef.data.predictions.cuts import split_cuts, with_cuts
from ifef.stats.design_effect import cluster_codes
from ifef.workflows.arguments import as_names, choose
from ifef.workflows.audit_folder import load_evidence
from ifef.workflows.tabular import is_audit


def measure_notion(
    source: Any,
    name: str,
    *,
    by: str | Sequence[str] | None = None,
    family: str | None = None,
    class_: str | None = None,
    concentration: float = NotionSettings.concentration,
    smoothing: float = NotionSettings.smoothing,
    degree: int = NotionSettings.degree,
    delta: float = NotionSettings.delta,
    slack: float = NotionSettings.slack,
    seed: int = 0,
) -> Notion:
    """Measure a notion on an audit folder, or on any table that ``audit_predictions`` takes.

    ``by`` defaults to the audit's attributes, ``family`` to the notion's own groups, and
    ``class_`` to whichever class is worst.

    >>> table = {"label": [0, 1, 0, 1], "prediction": [1, 1, 0, 1], "site": ["a", "a", "b", "b"]}
    >>> ratio = measure_notion(table, "parity_ratio", by="site", class_="1")
    >>> ratio.estimate.value, ratio.group, ratio.versus
    (0.5, {'site': 'b'}, {'site': 'a'})
    """
    name = choose(name, list(NOTIONS), kind="notion")
    settings = NotionSettings(
        concentration=concentration, smoothing=smoothing, degree=degree, delta=delta, slack=slack
    )
    names = None if by is None else as_names(by)
    evidence = load_evidence(source) if is_audit(source) else read_predictions(source, by=names)
    table = evidence.predictions
    if names is not None:
        names, cuts = split_cuts(names, columns=[*table.attributes, *table.scores])
        table = with_cuts(table, {**table.cuts, **cuts})
    return measure_notions(
        table,
        evidence.by if names is None else names,
        names=[name],
        family=family,
        class_=None if class_ is None else choose(str(class_), table.classes, kind="class"),
        settings=settings,
        seed=seed,
        cluster=cluster_codes(table, evidence.cluster),
    )[name]
