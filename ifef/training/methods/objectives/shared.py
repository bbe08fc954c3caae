"""What several objectives have in common."""

from collections.abc import Callable, Sequence
from typing import Any

from ifef.core.progress import log
from ifef.training.data.augmentations import Augmentation
from ifef.training.fitting.objective import Loop, Objective
from ifef.training.fitting.task import TrainingRun
from ifef.training.methods.method import fit_paper_head
from ifef.training.settings import Schedule


def under(
    objective: Callable[[Any], Objective],
) -> Callable[[TrainingRun, Sequence[Augmentation]], Any]:
    """Return the fit that trains the paper's head under an objective made from the options."""
    return lambda task, views: fit_paper_head(task, views, objective(task.options))


def group_count(loop: Loop) -> int:
    """Return a number above every group index in the loop's examples."""
    return int(max(loop.train.groups.max(), loop.val.groups.max())) + 1


def note_no_epochs(task: TrainingRun) -> None:
    """Say that the loop's flags do nothing, for a method that solves for its head instead."""
    if task.online or task.schedule != Schedule():
        log.warning(
            "This method has no epochs, so --online, --epochs, --batch-size, --learning-rate, "
            "--patience and --fine-tune do not change it."
        )
