"""A classifier that gives one label an image."""

from collections.abc import Sequence
from dataclasses import dataclass

from ifef.audit.report import Report
from ifef.core.evidence.evidence import Evidence, Picture
from ifef.core.evidence.measurements import Measurements
from ifef.data.datasets import Dataset, open_dataset
from ifef.inference.runners.classifier import Classifier
from ifef.workflows.scoring import ModelOnDataset, open_model_on_dataset
from ifef.workflows.scoring.collecting import (
    ScoredImages,
    check_scores,
    classifier_evidence,
    score_images,
)
from ifef.workflows.tasks.subject import Request, Subject, Tables


@dataclass(frozen=True, eq=False)
class OneClassifier:
    """The ``Subject`` whose one table is the model's own predictions."""

    opened: ModelOnDataset

    @property
    def runner(self) -> Classifier:
        return self.opened.classifier

    @property
    def dataset(self) -> Dataset:
        return self.opened.dataset

    def score(self, by: Sequence[str]) -> ScoredImages:
        options, kept = self.opened.options, self.opened.kept
        return score_images(self.runner, self.dataset, options, by=by, kept=kept)

    def tables(self, scored: ScoredImages) -> Tables:
        return {"": classifier_evidence(self.opened, scored)}

    def checked(self, tables: Tables) -> Tables:
        return {"": check_scores(self.opened, tables[""])}

    def explain(self, evidence: Evidence, *, per_cell: int) -> Measurements:
        from ifef.workflows.explain import explain

        seed, tensor = self.opened.options.seed, self.opened.options.feature_tensor
        return explain(self.opened, evidence, per_cell=per_cell, seed=seed, feature_tensor=tensor)

    def pictures(self, evidence: Evidence, report: Report, *, overlays: bool) -> dict[int, Picture]:
        from ifef.workflows.explain import take_pictures

        rows = [example.row for example in report.examples]
        return take_pictures(self.opened, evidence, rows, overlays=overlays)

    def classifier_of(self, evidence: Evidence) -> ModelOnDataset:
        return self.opened


def open_one_classifier(request: Request) -> Subject:
    """Open the model as a classifier, which is what no other kind has claimed."""
    request.takes(kind="a classifier")
    dataset = request.checked(open_dataset(request.data, request.options.data_spec))
    return OneClassifier(open_model_on_dataset(request.loaded, dataset, request.options))
