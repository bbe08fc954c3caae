"""Running an audit's model and its explanations, without the report."""

from dataclasses import replace

from ifef.workflows.explain import explain
from ifef.workflows.scoring import collect_evidence, open_model_on_dataset
from tests.model_options import model_options


def opened(model, folder, **options):
    """Return the subject and its evidence. The model may be as bad as it likes."""
    options = {
        "preprocess": "unit",
        "provider": "cpu",
        "check_sanity": False,
        "cache": False,
    } | options
    subject = open_model_on_dataset(model, folder, model_options(**options))
    return subject, collect_evidence(subject)


def explained(model, folder, *, per_cell=16, feature_tensor=None, **options):
    """Return the evidence with its explanations."""
    subject, evidence = opened(model, folder, **options)
    measured = explain(subject, evidence, per_cell=per_cell, feature_tensor=feature_tensor)
    return replace(evidence, explanations=measured)
