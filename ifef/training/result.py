"""What ``ifef train`` reports."""

from dataclasses import dataclass
from pathlib import Path

from ifef.audit.cells.groups import cell_name
from ifef.core.estimates import Estimate
from ifef.core.evidence.evidence import Skipped
from ifef.training.fitting.export import Check
from ifef.training.fitting.task import Epoch
from ifef.training.settings import Schedule
from ifef.training.trainer import Cost


@dataclass(frozen=True, kw_only=True)
class Training:
    """A trained and exported model."""

    format: int = 1
    model: Path
    data: str
    method: str
    backbone: str
    seed: int
    device: str
    precision: str
    classes: tuple[str, ...]
    train_images: int
    val_images: int
    schedule: Schedule
    epochs: tuple[Epoch, ...]
    val_accuracy: Estimate
    """Slightly flattering, since these images chose the epoch."""
    export: Check
    cost: Cost
    wall_s: float
    skipped: tuple[Skipped, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class PreviewRow:
    """One row of a preview sheet: a class or a cell."""

    class_: str
    group: dict[str, str]
    """Empty for a method that uses no attributes."""
    n: int
    """The training images."""
    weight: float

    @property
    def name(self) -> str:
        """The class, or the cell's short name."""
        return cell_name(self.class_, self.group)


@dataclass(frozen=True, kw_only=True)
class Preview:
    """A sheet of augmented images."""

    format: int = 1
    sheet: Path
    method: str
    rows: tuple[PreviewRow, ...]
    rows_left_off: int
