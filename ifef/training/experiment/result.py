"""What ``ifef experiment`` reports."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from ifef.core.estimates import Estimate
from ifef.training.settings import Schedule, TrainSettings
from ifef.training.trainer import Cost

Outcome: TypeAlias = Literal["narrows", "levels_down", "widens", "inconclusive"]


@dataclass(frozen=True, slots=True, kw_only=True)
class SeedMean(Estimate):
    """The mean over seeds of an audit's figure, and of its bounds where it has any."""

    sd: float | None = None
    """The sample standard deviation over seeds."""
    values: tuple[float | None, ...] = ()
    """One a seed."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference(Estimate):
    """A method's figure minus the reference's. Its 95% interval covers images and seeds."""

    p_value: float | None = None
    """After Holm's correction over the methods."""


@dataclass(frozen=True)
class PairedTests:
    """Two p-values for one change in accuracy. For classes, Holm's correction is applied."""

    over_seeds: float | None
    """The paper's paired t-test. It takes the test images as given."""
    over_images: float | None
    """A test on each image's share of right answers. It takes the trained models as given."""


@dataclass(frozen=True, kw_only=True)
class Against:
    """How a method differs from the reference, which is the first one."""

    outcome: Outcome
    text: str
    accuracy: Difference
    worst_cell_accuracy: Difference
    best_cell_accuracy: Difference
    eo_gap: Difference
    overall: PairedTests
    per_class: tuple[PairedTests, ...]


@dataclass(frozen=True, kw_only=True)
class ClassResult:
    """One method on one true class."""

    class_: str
    n: int
    accuracy: SeedMean
    """The same number as the recall."""
    precision: SeedMean
    f1: SeedMean
    low_light_drop: SeedMean
    dp_gap: SeedMean
    eo_gap: SeedMean
    """The ranges over this class's cells."""


@dataclass(frozen=True, kw_only=True)
class MethodResult:
    """One method over all seeds."""

    name: str
    summary: str
    schedule: Schedule
    accuracy: SeedMean
    balanced_accuracy: SeedMean
    worst_cell_accuracy: SeedMean
    best_cell_accuracy: SeedMean
    low_light_drop: SeedMean
    share_against_accuracy: SeedMean
    gaps: dict[str, SeedMean]
    eo_gap_noise: float | None
    """The mean ΔEO of an even model of this accuracy, on cells of these sizes."""
    per_class: tuple[ClassResult, ...]
    cells: tuple[SeedMean, ...]
    """Accuracies, in the order of ``Experiment.cells``."""
    confusion: tuple[tuple[float | None, ...], ...]
    """The mean share of each of ``per_class`` (down) given to each class. Empty beyond 40."""
    explanations: dict[str, SeedMean]
    cost: Cost
    """The mean for one trained model."""
    against_reference: Against | None
    runs: tuple[str, ...]
    """Each seed's folder, inside the experiment's."""


@dataclass(frozen=True, kw_only=True)
class CellSize:
    """How many images a cell holds."""

    class_: str
    group: dict[str, str]
    n: int
    """Of those that were scored."""
    share: float
    train_share: float


@dataclass(frozen=True)
class Histogram:
    """The distribution of one score."""

    edges: tuple[float, ...]
    counts: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Description:
    """The dataset, over all its splits."""

    images: dict[str, tuple[int, ...]]
    """By split, then by class."""
    levels: dict[str, dict[str, tuple[int, ...]]]
    """By attribute, then by level, then by class."""
    histograms: dict[str, Histogram]


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Several methods, each trained with the same seeds and scored on the same images."""

    format: int = 1
    out: Path
    data: str
    scored_on: str
    """``test``, ``val`` or ``folds``."""
    folds: int | None
    n: int
    seeds: tuple[int, ...]
    classes: tuple[str, ...]
    attributes: tuple[str, ...]
    methods: tuple[MethodResult, ...]
    cells: tuple[CellSize, ...]
    rarest_cell: int
    """Of the cells that were scored, the one with the least share of the training images."""
    dataset: Description
    explain_samples: int
    """0 where nothing was explained."""
    settings: TrainSettings
    device: str
    versions: dict[str, str]
    hardware: dict[str, str]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
