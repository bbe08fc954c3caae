"""What a training method is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ifef.core.errors import InputError, unknown_name
from ifef.core.progress import log
from ifef.training.data.augment import BaselineSettings
from ifef.training.data.augmentations import ORIGINAL, Augmentation, baseline_view
from ifef.training.data.images import Photos
from ifef.training.fitting.heads import build_top
from ifef.training.fitting.loop import train_top
from ifef.training.fitting.objective import Objective
from ifef.training.fitting.task import TrainingRun
from ifef.training.network.backbones.pretrained import Cut
from ifef.training.settings import Schedule, TrainSettings


def plain_views(photos: Photos, options: Any) -> Sequence[Augmentation]:
    """Return the baseline's examples, whose activations all methods that use them share."""
    return ORIGINAL, baseline_view(BaselineSettings())


def fit_paper_head(
    task: TrainingRun, views: Sequence[Augmentation], objective: Objective | None = None
) -> Any:
    """Train the paper's head on these views, under an objective."""
    train, val = task.feed(views), task.examples(task.val)
    top = build_top(task)
    train_top(task, top, train, val, objective or Objective())
    return top


def note_no_epochs(task: TrainingRun) -> None:
    """Say that the loop's flags do nothing, for a method that solves for its head instead."""
    if task.online or task.schedule != Schedule():
        log.warning(
            "This method has no epochs, so --online, --epochs, --batch-size, --learning-rate, "
            "--patience and --fine-tune do not change it."
        )


@dataclass(frozen=True)
class NoOptions:
    """The options of a method that has none."""


@dataclass(frozen=True, kw_only=True)
class Method:
    """One entry of the table that ``ifef train --method`` chooses from."""

    name: str
    summary: str
    views: Callable[[Photos, Any], Sequence[Augmentation]] = plain_views
    """From the training photos and the options to the versions of each that are trained on."""
    fit: Callable[[TrainingRun, Sequence[Augmentation]], Any] = fit_paper_head
    """From the task and those views to a trained top. It may build and fit one in any way."""
    options: Any = field(default_factory=NoOptions)
    """A frozen dataclass of numbers, flags and words. Users write ``name:option=value``."""
    schedule: Schedule = field(default_factory=Schedule)
    needs_attributes: bool = False
    """Without it, all photos are in one group."""
    pooling: Callable[[Any], Any] | None = None
    """From the Keras backbone to the (batch, D) tensor that the top takes, in place of the last
    map's average."""
    learns_from_val: bool = False
    """Whether validation images do more than choose the epoch. Audits then leave them out."""
    user_code: Callable[[Any], str] = lambda options: ""
    """From the options to a hash of any code of the user's that they name."""

    def cut(self, settings: TrainSettings) -> Cut:
        """Return where the frozen trunk ends for this method."""
        fine_tune = self.schedule.overridden(settings).fine_tune
        if fine_tune and self.pooling:
            raise InputError(
                f"{self.name} pools layers of a frozen backbone, so it cannot fine-tune.",
                "Leave --fine-tune out.",
            )
        return Cut(fine_tune, self.pooling)

    def with_options(self, assignments: Sequence[str]) -> "Method":
        """Return the method with ``option=value`` texts applied, and named accordingly."""
        known, changes = vars(self.options), {}
        for assignment in assignments:
            name, _, text = (part.strip() for part in assignment.partition("="))
            name = name.replace("-", "_")
            if name not in known:
                raise unknown_name(f"{self.name} option", name, known, otherwise="It has none.")
            if name in changes:
                raise InputError(f"{self.name}:{name} is given twice.", "Give it once.")
            changes[name] = _parsed(text, like=known[name], place=f"{self.name}:{name}")
        shown = (f"{name}={_shown(value)}" for name, value in changes.items())
        try:
            options = replace(self.options, **changes)
        except InputError as error:
            raise InputError(f"{self.name}: {error.cause}", error.remedy) from error
        return replace(self, name=":".join((self.name, *shown)), options=options)


def _shown(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).removesuffix(".0")


def _parsed(text: str, *, like: object, place: str) -> object:
    if isinstance(like, bool):
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        raise InputError(f"{place} is true or false, not {text!r}.", f"Write {place}=true.")
    if not isinstance(like, int | float):
        return text
    try:
        if math.isfinite(number := type(like)(text)):
            return number
    except (ValueError, OverflowError):
        pass
    kind = "a whole number" if isinstance(like, int) else "a number"
    raise InputError(f"{place} is {kind}, not {text!r}.", f"For its default, write {place}={like}.")
