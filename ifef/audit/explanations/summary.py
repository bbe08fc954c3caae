"""From the measurements in an audit's evidence to the explanations in its report."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ifef.audit.explanations.attention import summarise_saliency
from ifef.audit.explanations.doses import summarise_darkness, summarise_edits
from ifef.audit.explanations.environment import summarise_shap
from ifef.audit.explanations.result import Explanations
from ifef.audit.explanations.sampling import SampledRows
from ifef.core.errors import describe
from ifef.core.evidence.evidence import Evidence

Part = TypeVar("Part")


def summarise(evidence: Evidence) -> Explanations:
    """Return an audit's explanations. Their size depends on neither the rows nor the classes."""
    measured = evidence.explanations
    if measured is None:
        return Explanations()
    log = measured.log
    whole = SampledRows.whole(evidence)
    rng = np.random.default_rng(evidence.run.seed)
    problems = list(log.problems)

    def attempt(title: str, summary: Callable[[], Part]) -> Part | None:
        try:
            return summary()
        except Exception as error:  # No failure here may cost the user the audit.
            problems.append(f"Summarising {title} failed. {describe(error)}")
            return None

    saliency = attempt("saliency", lambda: summarise_saliency(measured, whole, rng))
    shap = attempt("SHAP values", lambda: summarise_shap(measured, whole, rng))
    edits = attempt("counterfactuals", lambda: summarise_edits(measured, whole))
    darkness = attempt("darkness", lambda: summarise_darkness(measured, whole))
    found = saliency or shap or edits or darkness
    return Explanations(
        status="failed" if not found else "partial" if problems else "complete",
        n=log.n,
        per_cell=log.per_cell,
        notes=tuple(log.notes),
        problems=tuple(problems),
        saliency=saliency,
        shap=shap,
        counterfactuals=edits or (),
        darkness=darkness,
    )
