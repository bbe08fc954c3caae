"""Everything that an audit measured. Reports, gates and comparisons are functions of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ifef.core.arrays import Floats, Ints
from ifef.core.evidence.conditions import NO_CONDITIONS, Conditions
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.detections import Detections
from ifef.core.evidence.heads import Head
from ifef.core.evidence.measurements import Measurements
from ifef.core.evidence.options import ModelSpec, RunOptions
from ifef.core.evidence.predictions import Predictions, predicted_classes
from ifef.core.version import __version__

EVIDENCE_FILE = "evidence.json"
"""The file that makes a folder an audit."""


@dataclass(frozen=True)
class Skipped:
    """A file or a table row that could not be audited."""

    file: str
    reason: str
    class_: str | None = None
    attributes: dict[str, str] = field(default_factory=dict, compare=False)
    """The levels that its row had, so that a group which lost its rows can be named."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """Where the rows came from. Fields about a model are None for a predictions table."""

    ifef_version: str = __version__
    created: str | None = None
    """UTC, in ISO 8601."""
    task: str = "classification"
    """Or ``detection``, in which a row is an object."""
    command: tuple[str, ...] = ()
    """A command line that repeats the run."""
    seed: int = 0
    data: str | None = None
    """The dataset's folder (the split itself) or URL, or the table's path."""
    train: str | None = None
    """The training images, where the audit was given them."""
    train_labels: str | None = None
    """Their table, likewise."""
    model: str | None = None
    model_sha256: str | None = None
    """Covers external data too."""
    preprocess: dict[str, Any] | None = None
    """The recipe, as ``preprocess.json`` stores it."""
    preprocess_source: str | None = None
    """How the recipe was settled, as a phrase: "given by --preprocess"."""
    class_source: str | None = None
    """How the class order was settled, as a phrase."""
    first_index: int = 0
    """The number of the first class, where a table gives its predictions as indices."""
    score_column: str | None = None
    """The column of a table's one binary score."""
    score_meaning: str | None = None
    """Whose probability that is: the ``first`` class's, the ``second``'s or the ``predicted``."""
    attribute_settings: dict[str, Any] = field(default_factory=dict)
    """The thresholds: ``low_light_below``, ``complex_above``, ``canny``."""
    provider: str | None = None
    provider_node_share: float | None = None
    """The share of the graph's nodes that the provider took."""
    provider_options: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    hardware: dict[str, str] = field(default_factory=dict)
    timings_s: dict[str, float] = field(default_factory=dict)
    latency_ms: float | None = None
    """The median for one image, host to host, where it was measured."""
    throughput: float | None = None
    """Images a second through the model, where it was measured."""


@dataclass(frozen=True)
class Picture:
    """A small JPEG of an example image, and one with its saliency drawn over it."""

    photo: bytes
    overlay: bytes | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    """The predictions table with its provenance. An audit folder stores it whole."""

    predictions: Predictions
    by: tuple[str, ...]
    """The attributes that are crossed with the class to form cells."""
    run: Run = field(default_factory=Run)
    head: Head | None = None
    """Set where the audit has a table for each of a model's heads or labels."""
    model_spec: ModelSpec | None = None
    """None for a table, and for a folder of the first release, as ``run_options`` is."""
    run_options: RunOptions | None = None
    data_spec: DataSpec = DEFAULT_DATA_SPEC
    """How the dataset was read."""
    skipped: tuple[Skipped, ...] = ()
    """Rows that were lost. Too many of them block a pass."""
    left_out: tuple[Skipped, ...] = ()
    """Rows that were set aside on purpose, such as the model's own training images."""
    notes: tuple[str, ...] = ()
    """Sentences on what ifef chose or assumed."""
    warnings: tuple[str, ...] = ()
    """Sentences on what may make the result misleading."""
    doubts: tuple[str, ...] = ()
    """Signs that the model or the data was read wrongly. Any of them blocks a pass."""
    cluster: str | None = None
    """The column whose equal values mark related rows, such as photos of one person."""
    notions: tuple[str, ...] | None = None
    """The fairness notions that a stored audit measured. None stands for the default ones."""
    detections: Detections | None = None
    """A detector's photos and boxes. Each row of ``predictions`` is then an object."""
    training: Predictions | None = None
    """The training set's labels and the columns it shares with the audit. It has no predictions."""
    conditions: Conditions = NO_CONDITIONS
    """What the taggers and the stress test found."""
    explanations: Measurements | None = None
    pictures: Mapping[int, Picture] = field(default_factory=dict)
    """Example images, by row."""

    def decide(self, probabilities: Floats, rows: Ints) -> Ints:
        """Turn other scores for some rows into predictions, as the table's own were."""
        if self.head is None:
            return predicted_classes(probabilities)
        return self.head.decide(probabilities, self.predictions.y_true[rows])


Tables: TypeAlias = dict[str, Evidence]
"""An audit's tables, by head. The only table of a model that has no heads is called ""."""


def as_tables(evidence: Evidence | Tables) -> Tables:
    """Return one table as an audit's only one."""
    if isinstance(evidence, Evidence):
        return {evidence.head.name if evidence.head else "": evidence}
    return evidence
