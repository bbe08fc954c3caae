"""Find the intersections where an image classifier fails.

The names in ``__all__`` are the public API. They load on first use, which keeps ``import ifef``
and ``ifef --help`` quick.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ifef.core.errors import IfefError, InputError, UnavailableError
from ifef.core.version import __version__

# ONNX Runtime reads this when it is first imported, and reports usage unless it is set.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = [
    "BwaSettings",
    "DataSpec",
    "Estimate",
    "IfefError",
    "InputError",
    "Report",
    "TrainSettings",
    "UnavailableError",
    "__version__",
    "apply_postprocessor",
    "audit_deployment",
    "audit_model",
    "audit_predictions",
    "benchmark_model",
    "bias_weights",
    "build_tagger",
    "bwa",
    "compare_audits",
    "find_associations",
    "gate_audit",
    "inspect_dataset",
    "measure_notion",
    "mitigate_audit",
    "prepare_dataset",
    "preview_method",
    "rank_rows",
    "refit_model",
    "run_experiment",
    "shortlist_photos",
    "train_model",
]

_HOMES = {
    "BwaSettings": "training.data.augment",
    "DataSpec": "core.evidence.data_spec",
    "Estimate": "core.estimates",
    "Report": "audit.report",
    "TrainSettings": "training.settings",
    "apply_postprocessor": "workflows.mitigate.apply",
    "audit_deployment": "workflows.deploy.job",
    "audit_model": "workflows.audit.model",
    "audit_predictions": "workflows.audit.predictions.job",
    "benchmark_model": "workflows.deploy.bench",
    "bias_weights": "training.data.balance",
    "build_tagger": "workflows.taggers.words",
    "bwa": "training.data.augment",
    "compare_audits": "workflows.audit.compare",
    "find_associations": "workflows.associations",
    "gate_audit": "workflows.audit.gate",
    "inspect_dataset": "workflows.datasets.inspect",
    "measure_notion": "workflows.audit.notion",
    "mitigate_audit": "workflows.mitigate.fit",
    "prepare_dataset": "workflows.datasets.prepare",
    "preview_method": "workflows.train.job",
    "rank_rows": "workflows.rank.job",
    "refit_model": "workflows.mitigate.refit",
    "run_experiment": "workflows.train.experiment",
    "shortlist_photos": "workflows.datasets.shortlist",
    "train_model": "workflows.train.job",
}

if TYPE_CHECKING:
    from ifef.audit.report import Report
    from ifef.core.estimates import Estimate
    from ifef.core.evidence.data_spec import DataSpec
    from ifef.training.data.augment import BwaSettings, bwa
    from ifef.training.data.balance import bias_weights
    from ifef.training.settings import TrainSettings
    from ifef.workflows.associations import find_associations
    from ifef.workflows.audit.compare import compare_audits
    from ifef.workflows.audit.gate import gate_audit
    from ifef.workflows.audit.model import audit_model
    from ifef.workflows.audit.notion import measure_notion
    from ifef.workflows.audit.predictions.job import audit_predictions
    from ifef.workflows.datasets.inspect import inspect_dataset
    from ifef.workflows.datasets.prepare import prepare_dataset
    from ifef.workflows.datasets.shortlist import shortlist_photos
    from ifef.workflows.deploy.bench import benchmark_model
    from ifef.workflows.deploy.job import audit_deployment
    from ifef.workflows.mitigate.apply import apply_postprocessor
    from ifef.workflows.mitigate.fit import mitigate_audit
    from ifef.workflows.mitigate.refit import refit_model
    from ifef.workflows.rank.job import rank_rows
    from ifef.workflows.taggers.words import build_tagger
    from ifef.workflows.train.experiment import run_experiment
    from ifef.workflows.train.job import preview_method, train_model
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'ifef' has no attribute {name!r}")
        return getattr(import_module(f"ifef.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return list(__all__)
