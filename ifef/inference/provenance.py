"""What a result records of the model that it was measured with."""

from dataclasses import replace

from ifef.core.evidence.evidence import Run
from ifef.inference.classifier import Classifier
from ifef.inference.machine import hardware, versions


def run_with(classifier: Classifier, run: Run) -> Run:
    """Return ``run`` with a classifier's file, recipe and provider, on this machine."""
    return replace(
        run,
        model=str(classifier.model.path),
        model_sha256=classifier.model.sha256,
        preprocess=classifier.recipe.to_plain(),
        provider=classifier.provider,
        provider_node_share=classifier.session.node_share,
        provider_options=classifier.session.options,
        versions=versions(),
        hardware=hardware(),
    )
