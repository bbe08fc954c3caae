"""Which of a model's outputs stands for which of a dataset's labels."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ifef.core.arrays import Ints
from ifef.core.errors import InputError
from ifef.core.formatting import counted, listing, suggestion
from ifef.data.names import NameIndex, natural_key, normalise_name
from ifef.inference.autoconfig import imagenet

BACKGROUND = "background"
"""The name of the extra output of a 1,001-way ImageNet model."""

_INDEX = re.compile(r"[0-9]{1,9}")
_RANGE = re.compile(r"([0-9]{1,9}) *- *([0-9]{1,9})")
_REST = "*"
_ANSWERS = {"-1": 0, "1": 1, "false": 0, "true": 1}
"""Labels that pick the first or the second of two classes, whatever those are called."""
_SLICE_HINT = " If only some of the scores are these classes, name them, as in --output '[0:2]'."
_IMAGENET_COUNTS = (imagenet.COUNT, imagenet.COUNT + 1)


@dataclass(frozen=True)
class Names:
    """The names of a model's outputs, in order."""

    names: tuple[str, ...]
    source: str
    """Where they come from, as a phrase: "given by --classes"."""
    first: int = 0
    """The number by which a label picks the first output."""


@dataclass(frozen=True, eq=False)
class Matching:
    """One way to read a model's outputs as a dataset's labels."""

    classes: tuple[str, ...]
    targets: Ints
    """The class that each output adds to."""
    labels: Mapping[str, int]
    """The class of each of the dataset's labels."""
    source: str


def find_matchings(
    labels: Sequence[str],
    count: int,
    *,
    model: object,
    names: Names | None = None,
    empty: Sequence[str] = (),
    order: Sequence[str] | None = None,
    class_map: Mapping[str, str] | None = None,
) -> list[Matching]:
    """Return every plausible matching, the most usual first. The evidence then picks one.

    ``labels`` have images, ``empty`` labels have none, and the model has ``count`` outputs.
    ``order`` is how the dataset numbers its classes, where it says.
    """
    if names is not None:
        orders = _with_background(names, count, model)
        if class_map is None and not any(map(_INDEX.fullmatch, names.names)):
            orders = [
                replace(each, first=first, source=each.source + ", with labels from 1" * first)
                for first in _first_numbers(labels, count) or [0]
                for each in orders
            ]
    elif class_map is not None:
        orders = _imagenet_orders(count) or [_numbered(count)]
    else:
        orders = _guessed_orders(labels, empty, order or (), count, model)
    matchings = [_match(labels, each, class_map, model) for each in orders]
    distinct: dict[object, Matching] = {}
    for matching in matchings:
        outputs = (np.flatnonzero(matching.targets == matching.labels[name]) for name in labels)
        distinct.setdefault(tuple(each.tobytes() for each in outputs), matching)
    return list(distinct.values())


def _with_background(given: Names, count: int, model: object) -> list[Names]:
    if len(given.names) == count:
        return [given]
    if (len(given.names), count) == _IMAGENET_COUNTS:
        return [
            Names((BACKGROUND, *given.names), f"{given.source}, after a background class"),
            Names((*given.names, BACKGROUND), f"{given.source}, before a background class"),
        ]
    raise InputError(
        f"{model} scores {count:,} classes, but {counted(len(given.names), 'name')} "
        f"{'is' if len(given.names) == 1 else 'are'} {given.source}: {listing(given.names)}.",
        "Give --classes one name for each class, in the order of the model's outputs."
        + (_SLICE_HINT if len(given.names) < count else ""),
    )


def _imagenet_orders(count: int) -> list[Names]:
    if count not in _IMAGENET_COUNTS:
        return []
    return _with_background(Names(imagenet.short_names(), "taken to be ImageNet's"), count, "")


def _numbered(count: int, first: int = 0) -> Names:
    source = "taken from the labels, as output numbers" + " from 1" * first
    return Names(tuple(map(str, range(first, first + count))), source)


def _first_numbers(labels: Sequence[str], count: int) -> list[int]:
    """Return which of 0 and 1 the labels could be counting ``count`` outputs from."""
    if not all(map(_INDEX.fullmatch, labels)):
        return []
    return [n for n in (0, 1) if all(n <= int(label) < n + count for label in labels)]


def _guessed_orders(
    labels: Sequence[str], empty: Sequence[str], own: Sequence[str], count: int, model: object
) -> list[Names]:
    held = set(labels)
    orders = [
        Names(tuple(names), "the dataset's own")
        for names in (own, [name for name in own if name in held])
        if len(names) == count and held <= set(names)
    ]
    if count in _IMAGENET_COUNTS:
        if all(imagenet.find_class(label) is not None for label in labels):
            orders += _imagenet_orders(count)
        elif all(_INDEX.fullmatch(label) and int(label) < count for label in labels):
            if max(map(int, labels)) < imagenet.COUNT:
                orders += _with_background(_numbered(imagenet.COUNT), count, model)
            orders.append(_numbered(count))
    for names in (labels, [*labels, *empty]):
        if len(names) == count or (len(names), count) == _IMAGENET_COUNTS:
            for key, how in (
                (None, "text"),
                (natural_key, "numeric"),
                (normalise_name, "alphabetical"),
            ):
                source = f"taken from the labels, in {how} order"
                orders += _with_background(
                    Names(tuple(sorted(names, key=key)), source), count, model
                )
    if len(labels) < count:
        for first in _first_numbers(labels, count):
            orders.append(numbered := _numbered(count, first))
            # Trained on folders with these names, a model has 10 before 2.
            if count not in _IMAGENET_COUNTS:
                source = f"{numbered.source} in text order"
                orders.append(Names(tuple(sorted(numbered.names)), source))
    if orders:
        return orders
    problem = (
        f"{model} scores {count:,} classes and does not name them, but the data has "
        f"{counted(len(labels), 'class', 'classes')}: {listing(labels)}."
    )
    remedy = "Give --classes the name of every output, in order."
    if len(labels) < count and count not in _IMAGENET_COUNTS:
        remedy += _SLICE_HINT
    if count in _IMAGENET_COUNTS:
        unknown = [label for label in labels if imagenet.find_class(label) is None]
        problem += f"\nNo single ImageNet class is called {listing(unknown)}."
        remedy += " For an ImageNet model, name the folders by WordNet id, or use --class-map."
    raise InputError(f"{problem}", f"{remedy}")


class _Finder:
    """Finds an output by its name, by another name of its ImageNet class, or by its number."""

    def __init__(self, names: Sequence[str], first: int) -> None:
        self._index = NameIndex(names)
        self._by_value = {int(name): at for at, name in enumerate(names) if _INDEX.fullmatch(name)}
        self._by_value = self._by_value or {first + at: at for at in range(len(names))}
        self._imagenet: dict[int | None, int] = {}
        if len(names) in _IMAGENET_COUNTS:
            self._imagenet = {imagenet.find_class(name): at for at, name in enumerate(names)}
            self._imagenet.pop(None, None)
            # In ImageNet's own order, position settles the few names that two classes share.
            shifts = Counter(
                at - index for index, at in self._imagenet.items() if index is not None
            )
            for shift in range(len(names) - imagenet.COUNT + 1):
                if shifts[shift] > 0.8 * imagenet.COUNT:
                    self._imagenet = {index: index + shift for index in range(imagenet.COUNT)}

    def find(self, name: str) -> int | None:
        if (found := self._index.find(name)) is not None:
            return found
        if _INDEX.fullmatch(name):
            return self._by_value.get(int(name))
        return self._imagenet.get(imagenet.find_class(name)) if self._imagenet else None


def _match(
    labels: Sequence[str], order: Names, class_map: Mapping[str, str] | None, model: object
) -> Matching:
    names, source = _distinct(order.names), order.source
    finder = _Finder(names, order.first)
    renamed = {} if class_map is None else _apply(class_map, names, finder, model)
    merged = [renamed.get(output, name) for output, name in enumerate(names)]
    classes = list(dict.fromkeys(merged))
    position = {name: at for at, name in enumerate(classes)}
    targets = np.array([position[name] for name in merged])
    by_class = NameIndex(classes)
    found: dict[str, int] = {}
    for label in labels:
        if (at := by_class.find(label)) is not None:
            found[label], classes[at] = at, label
        elif (output := finder.find(label)) is not None:
            found[label] = int(targets[output])
    answers = [_ANSWERS.get(label.lower()) for label in labels]
    if len(found) < len(labels) and len(classes) == len(labels) == 2 and set(answers) == {0, 1}:
        found = {label: int(answer or 0) for label, answer in zip(labels, answers, strict=True)}
        source += f", with the label {labels[answers.index(1)]} for {classes[1]}"
    if class_map is not None:
        source += ", merged by --class-map"
    if missing := [label for label in labels if label not in found]:
        raise InputError(
            f"The data has {'a class' if len(missing) == 1 else 'classes'} that {model} lacks: "
            f"{listing(missing)}.{suggestion(missing[0], classes)}",
            f"The model's classes, {source}, are {listing(classes, most=12)}.\n"
            "Rename or remove those labels, correct --classes, or match them with --class-map.",
        )
    return Matching(tuple(classes), targets, found, source)


def _distinct(names: Sequence[str]) -> list[str]:
    uses = Counter(names)
    return [f"{name} ({at})" if uses[name] > 1 else name for at, name in enumerate(names)]


def _apply(
    class_map: Mapping[str, str], names: Sequence[str], finder: _Finder, model: object
) -> dict[int, str]:
    """Return output -> label. A key is a name, a number, a range such as 151-268, or ``*``."""
    labels: dict[int, str] = {}
    for key, label in class_map.items():
        if key == _REST:
            continue
        if (found := finder.find(key)) is not None:
            outputs = range(found, found + 1)
        elif (span := _RANGE.fullmatch(key)) and int(span[1]) <= int(span[2]) < len(names):
            outputs = range(int(span[1]), int(span[2]) + 1)
        else:
            raise InputError(
                f"--class-map lists {key!r}, which is no output of {model}."
                f"{suggestion(key, names)}",
                f"Use a number from 0 to {len(names) - 1}, a range of "
                "them, or a name. If the model does not name its outputs, pass --classes too.",
            )
        for output in outputs:
            if labels.setdefault(output, label) != label:
                raise InputError(
                    f"--class-map puts output {output} ({names[output]}) in both "
                    f"{labels[output]!r} and {label!r}.",
                    "Keep one.",
                )
    if _REST in class_map:
        return dict.fromkeys(range(len(names)), class_map[_REST]) | labels
    return labels
