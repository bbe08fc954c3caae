"""Finding out which kind a model is, and collecting its tables."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from ifef.core.errors import InputError
from ifef.data.predictions.cuts import with_cuts
from ifef.inference.model.endings import endings
from ifef.workflows.scoring.collecting import ScoredImages
from ifef.workflows.taggers.tagging import with_tags
from ifef.workflows.tasks.classifier import open_one_classifier
from ifef.workflows.tasks.detection import open_detector
from ifef.workflows.tasks.heads.finding import hinting_at_columns
from ifef.workflows.tasks.heads.labels import open_labels
from ifef.workflows.tasks.heads.named import open_heads
from ifef.workflows.tasks.subject import Request, Subject, Tables

KINDS: tuple[Callable[[Request], Subject | None], ...] = (open_detector, open_labels, open_heads)
"""Each opens a request for its own kind of model, and returns None for any other."""


def open_subject(request: Request) -> Subject:
    """Open the model and the dataset as the first kind that claims them, or as a classifier."""
    claimed = (subject for kind in KINDS if (subject := kind(request)) is not None)
    if subject := next(claimed, None):
        return subject
    try:
        return open_one_classifier(request)
    except InputError:
        if subject := open_labels(request, after_error=True):
            return subject
        with hinting_at_columns() if "sigmoids" in endings(request.loaded) else nullcontext():
            raise


def collect(subject: Subject, request: Request) -> tuple[ScoredImages, Tables]:
    """Run the model, and return its outputs and its checked tables."""
    scored = subject.score(request.by)
    return scored, subject.checked(tables_of(subject, scored, request))


def tables_of(subject: Subject, scored: ScoredImages, request: Request) -> Tables:
    """Reduce outputs to tables, with the user's cuts. The user's clusters replace a kind's own."""
    cluster, settings = request.cluster_in(subject.dataset), request.options.attribute_settings
    tagged = {n: with_tags(t, settings, subject.dataset) for n, t in subject.tables(scored).items()}
    return {
        name: replace(
            table,
            predictions=with_cuts(
                table.predictions, {k: v for k, v in request.cuts.items() if k in table.by}
            ),
            cluster=cluster or table.cluster,
        )
        for name, table in tagged.items()
    }
