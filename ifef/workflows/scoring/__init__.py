"""From a model and a dataset to Evidence."""

from ifef.workflows.scoring.collecting import collect_evidence
from ifef.workflows.scoring.model_on_dataset import ModelOnDataset, ModelOptions
from ifef.workflows.scoring.opening import open_model_on_dataset

__all__ = ["ModelOnDataset", "ModelOptions", "collect_evidence", "open_model_on_dataset"]
