"""What a detector's classes are called, and which annotated class each one is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Bools, Ints
from ifef.core.errors import InputError
from ifef.core.formatting import listing, suggestion
from ifef.data.limits import MAX_CLASSES
from ifef.data.names import NameIndex, normalise_name
from ifef.data.sources.boxes.annotations import Annotations
from ifef.data.sources.voc import VOC_CLASSES
from ifef.inference.autoconfig.class_order import Names

_COCO_IDS = (
    ",person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,"
    "backpack,umbrella,,,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,"
    "baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,,wine glass,cup,"
    "fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,"
    "cake,chair,couch,potted plant,bed,,dining table,,,toilet,,tv,laptop,mouse,remote,keyboard,"
    "cell phone,microwave,oven,toaster,sink,refrigerator,,book,clock,vase,scissors,teddy bear,"
    "hair drier,toothbrush"
)
_COCO_BY_ID = tuple(_COCO_IDS.split(","))
COCO = tuple(filter(None, _COCO_BY_ID))
_VOC_TO_COCO = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
}
_NO_CLASS = ("", "n/a", "__background__")


@dataclass(frozen=True)
class GuessedNames(Names):
    """A usual list, which only a trial speaks for."""


@dataclass(frozen=True, kw_only=True)
class NamesByIds(Names):
    """Classes that go by ids of their own, and not by their places."""

    ids: tuple[str, ...]


def _ids(names: Names) -> Sequence[str]:
    return names.ids if isinstance(names, NamesByIds) else [*map(str, range(len(names.names)))]


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassMapping:
    """The audit's classes, and where the model's and the annotations' fall among them."""

    names: Names
    """The model's own."""
    classes: tuple[str, ...]
    """The model's, merged, and spelt as the annotations spell them."""
    of_outputs: Ints
    """Each of the model's classes as one of ``classes``, or -1 for a number that is not in use."""
    of_labels: Ints
    """The same for each annotated class. -1 where the model lacks it."""

    @property
    def covered(self) -> Bools:
        """Which classes the annotations cover."""
        return np.isin(np.arange(len(self.classes)), self.of_labels)

    @property
    def stated(self) -> bool:
        """Whether the user or the model gave the names."""
        return not isinstance(self.names, GuessedNames)

    def translate(self, outputs: Ints) -> Ints:
        """Turn the model's numbers into ``classes``, or -1."""
        known = (outputs >= 0) & (outputs < len(self.of_outputs))
        return np.asarray(np.append(self.of_outputs, -1)[np.where(known, outputs, -1)])

    def pairs(self) -> list[str]:
        """Return each annotated class with the model's, as in ``sofa = 57 couch``."""
        pairs, ids = [], _ids(self.names)
        for code in dict.fromkeys(self.of_labels[self.of_labels >= 0].tolist()):
            name = self.classes[code]
            own = (
                (at, self.names.names[at])
                for at in np.flatnonzero(self.of_outputs == code).tolist()
            )
            numbers = (ids[at] if each == name else f"{ids[at]} {each}" for at, each in own)
            pairs.append(f"{name} = {' + '.join(numbers)}")
        return pairs


def candidate_names(
    count: int | None, stated: Names | None, annotations: Annotations
) -> list[Names]:
    """Return what ``count`` classes may be called. A list of labels has no count."""
    lists = [stated] if stated else [*_usual_names(annotations)]
    if count is None:
        lists += [type(x)(("", *x.names), f"{x.source}, from 1") for x in lists if x.names[0]]
    fitting = {x.names: x for x in reversed(lists) if count in (None, len(x.names))}
    return [each for each in lists if fitting.get(each.names) is each]


def _usual_names(annotations: Annotations) -> Iterator[Names]:
    yield GuessedNames(COCO, "taken to be COCO's 80")
    yield GuessedNames(_COCO_BY_ID, "taken to be COCO's, by its ids")
    declared, used = annotations.declared, annotations.classes
    if not annotations.named:
        yield GuessedNames(
            tuple(map(str, range(max(map(int, used)) + 1))), "taken to be the labels' numbers"
        )
        return
    for names in filter(None, (tuple(declared.values()), used)):
        yield GuessedNames(names, "taken to be in the annotations' order")
    yield GuessedNames(tuple(sorted(used)), "taken to be in alphabetical order")
    if declared and all(key.isdecimal() and int(key) < MAX_CLASSES for key in declared):
        by_id = (declared.get(str(at), "") for at in range(max(map(int, declared)) + 1))
        yield GuessedNames(tuple(by_id), "taken to be the annotations' ids")
    yield GuessedNames(VOC_CLASSES[1:], "taken to be PASCAL VOC's 20")


def by_ids(ids: Sequence[str], stated: Names | None, annotations: Annotations) -> Names:
    """Name the categories of a results file. Their ids are the annotations' own, by default."""
    known, source = dict(annotations.declared), "named by the annotations' ids"
    official = {str(at): name for at, name in enumerate(_COCO_BY_ID) if name}
    if stated is not None:
        known, source = {str(at): name for at, name in enumerate(stated.names)}, stated.source
    elif not known and annotations.named:
        known, source = official, "taken to be COCO's, by its ids"
    elif known and all(_plain(official.get(key, "")) == _plain(x) for key, x in known.items()):
        known = official | known
    unknown = "category {}" if annotations.named else "{}"
    names = [known.get(key) or (unknown.format(key) if key.isdecimal() else key) for key in ids]
    # A class that was never detected is still the model's, and all its objects are missed.
    never = [] if stated else annotations.classes
    rest = {
        key: name for key, name in known.items() if key not in ids and (stated or name in never)
    }
    rest |= {name: name for name in never if name not in (*names, *rest.values())}
    return NamesByIds((*names, *rest.values()), source, ids=(*ids, *rest))


def map_classes(
    names: Names, annotations: Annotations, class_map: Mapping[str, str] | None = None
) -> ClassMapping:
    """Pair classes by name. ``class_map`` gives the label of some of the model's."""
    called, annotated = list(names.names), list(annotations.classes)
    place_of = {key: at for at, key in enumerate(_ids(names))}
    if not annotations.named:
        annotated = [(x in place_of and called[place_of[x]]) or x for x in annotated]
    exact = NameIndex(annotated)
    for output, label in (class_map or {}).items():
        place = NameIndex(names.names).find(output)
        place = place_of.get(output) if place is None else place
        if place is None:
            raise InputError(
                f"--class-map names {output!r}, which is no class of the model."
                f"{suggestion(output, names.names)}",
                f"Choose from: {listing(filter(None, names.names))}. Or name them with --classes.",
            )
        called[place] = label
    loose = {_plain(name): at for at, name in reversed([*enumerate(annotated)])}
    for place, name in enumerate(called):
        found = exact.find(name)
        found = loose.get(_plain(name)) if found is None else found
        called[place] = name if found is None else annotated[found]
    classes = tuple(dict.fromkeys(name for name in called if name.lower() not in _NO_CLASS))
    code = {name: at for at, name in enumerate(classes)}
    # Labellers may have written both Person and person.
    alike = {_plain(name): at for name, at in code.items()}
    return ClassMapping(
        names=names,
        classes=classes,
        of_outputs=np.array([code.get(name, -1) for name in called]),
        of_labels=np.array([code.get(name, alike.get(_plain(name), -1)) for name in annotated]),
    )


def _plain(name: str) -> str:
    joined = normalise_name(name).replace("_", "")
    return _VOC_TO_COCO.get(joined, joined)
