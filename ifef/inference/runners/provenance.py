"""What a result records of the model that it was measured with."""

from dataclasses import replace

from ifef.core.evidence.evidence import Run
from ifef.inference.machine import hardware, versions
from ifef.inference.runners.runner import Runner


def run_with(runner: Runner, run: Run) -> Run:
    """Return ``run`` with a runner's file, recipe and provider, on this machine."""
    return replace(
        run,
        model=str(runner.model.path),
        model_sha256=runner.model.sha256,
        preprocess=runner.recipe.to_plain(),
        provider=runner.provider,
        provider_node_share=runner.session.node_share,
        provider_options=runner.session.options,
        versions=versions(),
        hardware=hardware(),
    )
