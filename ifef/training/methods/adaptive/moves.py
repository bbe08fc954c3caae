"""Edits that move a photo from its own cell into a weak one of the same class."""

import hashlib
import inspect
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ifef.core.arrays import Bools, Ints, Pixels
from ifef.core.errors import InputError
from ifef.core.parallel import available_cores, in_threads
from ifef.data.attributes.levels import LEVELS, SCORE_OF
from ifef.data.attributes.measure import derive_attributes, measure_image
from ifef.data.images.edits import blur_background, darken_to, remove_object, replace_background
from ifef.training.data.augmentations import Augmentation
from ifef.training.data.images import Photos
from ifef.training.fitting.task import TrainingRun

ImageGenerator: TypeAlias = Callable[[Pixels, dict[str, str], np.random.Generator], Pixels]

_NIGHT = (15.0, 80.0)
"""The brightness of a darkened copy."""
_NOISE = (1.0, 4.0)
"""Its noise, as a multiple of a night photo's."""
_BLUR = 0.03
_MEASURED = ("lighting", "background")
_TRIES = 3
"""Donors to try for each image that is wanted, since an edit may land in another cell."""


@dataclass(frozen=True)
class Move:
    """A view, and the levels that it aims its copies at."""

    view: Augmentation
    aim: Mapping[str, str]
    donors: Bools | bool = True


def load_generator(name: str) -> ImageGenerator:
    """Import ``module.function``."""
    module, _, function = name.rpartition(".")
    try:
        generator: ImageGenerator = getattr(import_module(module), function)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"The generator {name!r} cannot be imported ({error}).",
            "Give module.function, and put the module's folder on PYTHONPATH.",
        ) from error
    return generator


def generator_digest(name: str) -> str:
    """Hash a generator's module, so that nothing that it made is reused once it changes."""
    source = Path(inspect.getfile(import_module(name.rpartition(".")[0]))).read_bytes()
    return hashlib.sha256(source).hexdigest()


def _measurable(photos: Photos) -> list[str]:
    """Return the attributes that a copy can be measured for. Users may give them other levels."""
    groups = photos.group_names
    return [
        name
        for name in _MEASURED
        if name in groups[0] and set(LEVELS[name]) <= {group[name] for group in groups}
    ]


def _built_in(task: TrainingRun) -> Iterator[Move]:
    photos, size = task.train, task.size
    names = _measurable(photos)
    if "lighting" in names:

        def night(image: Pixels, row: int, rng: np.random.Generator) -> Pixels:
            return darken_to(image, rng.uniform(*_NIGHT), rng, noise=rng.uniform(*_NOISE))

        yield Move(Augmentation(name=f"night {_NIGHT} {_NOISE}", edit=night), {"lighting": "low"})
    if "background" not in names:
        return
    # A box can change while its photo does not, so its hash goes into the stored copy's key.
    regions = (photos.region(row, size) for row in range(len(photos)))
    hashes = [-1 if each is None else zlib.crc32(np.packbits(each).tobytes()) for each in regions]
    marks = np.array(hashes, dtype=np.float64)
    cluttered = np.array([group["background"] == "complex" for group in photos.group_names])
    sources = np.flatnonzero(cluttered[photos.groups] & (marks >= 0))

    def region(row: int) -> Bools:
        found = photos.region(row, size)
        assert found is not None, "only photos with a region are donors"
        return found

    plain = Augmentation(
        name=f"plain {_BLUR}",
        edit=lambda image, row, _: blur_background(image, region(row), _BLUR),
        random=False,
        parameters=marks,
    )
    yield Move(plain, {"background": "simple"}, marks >= 0)
    if len(sources):
        source = sources[photos.digests % np.uint64(len(sources))]

        def clutter(image: Pixels, row: int, rng: np.random.Generator) -> Pixels:
            scenery = remove_object(photos.image(source[row], size), region(source[row]))
            return replace_background(image, region(row), scenery)

        keys = np.column_stack([marks, marks[source], photos.digests[source].astype(float)])
        view = Augmentation(name="clutter", edit=clutter, random=False, parameters=keys)
        yield Move(view, {"background": "complex"}, marks >= 0)


def _generated(name: str, group: dict[str, str]) -> Move:
    generator = load_generator(name)

    def edit(image: Pixels, row: int, rng: np.random.Generator) -> Pixels:
        try:
            made = generator(image.copy(), dict(group), rng)
        except Exception as error:
            raise InputError(f"The generator {name} raised {error!r}.", "Mend it.") from error
        if not isinstance(made, np.ndarray) or made.shape != image.shape or made.dtype != np.uint8:
            raise InputError(
                f"The generator {name} did not return a uint8 array of shape {image.shape}.",
                "Return an RGB image of the size that it was given.",
            )
        return made

    return Move(
        Augmentation(name=f"generated {name} {generator_digest(name)} {group}", edit=edit), group
    )


def filling_views(task: TrainingRun, wanted: Ints, *, generator: str = "") -> list[Augmentation]:
    """Return views that add up to ``wanted`` copies to each (K, G) cell.

    Each copy's lighting and background are measured, and it is kept only if it lands in a cell
    that still has room. A generator is trusted with the attributes that cannot be measured.
    """
    photos, room, views = task.train, wanted.copy(), []
    number = {tuple(group.values()): g for g, group in enumerate(photos.group_names)}
    needy = (photos.group_names[g] for g in np.flatnonzero(wanted.any(axis=0)))
    generated = [_generated(generator, group) for group in needy] if generator else []

    def moved(group: int, levels: Mapping[str, str]) -> int:
        own = photos.group_names[group]
        return number[tuple(levels.get(name, level) for name, level in own.items())]

    for move in (*generated, *_built_in(task)):
        aims = np.array([moved(g, move.aim) for g in range(len(number))])[photos.groups]
        # An order that follows the content, so that other splits choose and store the same copies.
        order = np.argsort(photos.digests, kind="stable")
        tries, donors = room * _TRIES, []
        for row in order[((aims != photos.groups) & move.donors)[order]].tolist():
            if tries[photos.labels[row], aims[row]] > 0:
                tries[photos.labels[row], aims[row]] -= 1
                donors.append(row)
        measured = in_threads(partial(_levels, task, move.view), donors, threads=available_cores())
        groups = photos.groups.copy()
        for row, levels in zip(donors, measured, strict=True):
            cell = photos.labels[row], moved(aims[row], levels)
            if room[cell] > 0 and cell[1] != groups[row]:
                room[cell] -= 1
                groups[row] = cell[1]
        if len(rows := np.flatnonzero(groups != photos.groups)):
            views.append(replace(move.view, rows=rows, groups=groups))
    return views


def _levels(task: TrainingRun, view: Augmentation, row: int) -> dict[str, str]:
    """Measure the lighting and background of a photo's copy."""
    scores = measure_image(view.draw(task.train, row, task.train.image(row, task.size), task.seed))
    measured = (SCORE_OF[name] for name in _measurable(task.train))
    cut = derive_attributes({score: np.array([scores[score]]) for score in measured})
    return {name: str(column.values()[0]) for name, column in cut.items()}
