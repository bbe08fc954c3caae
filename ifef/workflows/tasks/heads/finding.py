"""Finding a multi-label model's labels in a dataset, and the output that each belongs to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.formatting import counted, listing
from ifef.data.datasets import Dataset, open_dataset
from ifef.data.datasets.scan import NoLabelsError
from ifef.data.heads import label_sets
from ifef.data.heads.label_sets import LIST_COLUMNS, LabelSets
from ifef.data.names import NameIndex
from ifef.inference.autoconfig.class_order import Names
from ifef.inference.runners.classifier import Classifier
from ifef.workflows.scoring.opening import stated_names
from ifef.workflows.tasks.subject import Request


@dataclass(frozen=True, eq=False, kw_only=True)
class Labelled:
    """A dataset, with the truth for each of a model's outputs."""

    dataset: Dataset
    names: tuple[str, ...]
    source: str
    """Where the names and their order come from, as a phrase."""
    guessed: bool
    sets: LabelSets
    picked: tuple[str, ...] = ()
    """The one label that ``--label-column`` names, if it names one."""


def find_labels(
    request: Request, classifier: Classifier, *, asked: bool = False, guess: bool = False
) -> Labelled | None:
    """Read the labels. Unless ``asked``, None stands for data with one label an image.

    With ``guess``, a yes-or-no column for each output is taken for the labels, in order.
    """
    spec, count = request.options.data_spec, classifier.output.count
    stated = stated_names(classifier, request.options)
    if stated is not None and not len(stated.names) == len(set(stated.names)) == count:
        if not asked:
            return None
        raise InputError(
            f"{request.model} scores {count:,} labels, but "
            f"{counted(len(set(stated.names)), 'name')} are {stated.source}.",
            "Give --classes a name of its own for each output, in order.",
        )
    names = stated
    if names is None and (asked or guess) and spec.label_column is None:
        names = _yes_or_no_columns(request, count)
    own = names.names if names else ()
    place = NameIndex(own).find(spec.label_column or "")
    lists = [spec.label_column] if spec.label_column and place is None else LIST_COLUMNS
    wanted = [*lists] if spec.label_column and place is None else [*own, *lists]
    try:
        dataset = open_dataset(request.data, replace(spec, label_column=None), label_columns=wanted)
    except InputError as error:
        if not asked:
            return None
        if not isinstance(error, NoLabelsError):
            raise
        with hinting_at_columns():
            dataset = _by_folder(open_dataset(request.data, spec))
    columns = {name: each for name, each in dataset.label_columns.items() if name in own}
    title = next((name for name in dataset.label_columns if name not in own), None)
    source = f"the table of {dataset.location}"
    if names is not None and columns and (title is None or len(columns) > 1):
        if not asked and len(columns) < 2:
            return None
        sets = label_sets.from_columns(columns, own, source=source)
    else:
        assert title is not None
        column = dataset.label_columns[title]
        if not asked and not label_sets.holds_lists(column, own):
            return None
        names = names or _listed_names(column, count, request)
        sets = label_sets.from_lists(column, title, names.names, source=source)
    return Labelled(
        dataset=dataset,
        names=names.names,
        source=names.source,
        guessed=stated is None,
        sets=sets,
        picked=() if place is None else (own[place],),
    )


@contextmanager
def hinting_at_columns() -> Iterator[None]:
    """Add to an error that found no labels how those of a multi-label model are named."""
    try:
        yield
    except NoLabelsError as error:
        hint = "For a column a label, give --classes their names, in the order of the outputs."
        raise NoLabelsError(error.cause, f"{error.remedy}\n{hint}") from error


def _by_folder(dataset: Dataset) -> Dataset:
    """Give each image the one label that the dataset has for it, and lack of all others."""
    blank = Categorical(np.zeros(len(dataset), np.int32), (MISSING,))
    return replace(dataset, labels=blank, label_columns={"label": dataset.labels})


def _yes_or_no_columns(request: Request, count: int) -> Names | None:
    dataset = open_dataset(request.data, request.options.data_spec, label_columns=())
    names = [name for name, each in dataset.attributes.items() if label_sets.is_yes_or_no(each)]
    source = "taken from the table's columns, in their order"
    return Names(tuple(names), source) if len(names) == count else None


def _listed_names(column: Categorical, count: int, request: Request) -> Names:
    candidates: Sequence[Sequence[str]] = label_sets.names_in(column)
    if all(word.isdecimal() and int(word) < count for word in candidates[-1]):
        return Names(tuple(map(str, range(count))), "taken from the labels, as output numbers")
    for names in candidates:
        if len(names) == count:
            return Names(tuple(names), "taken from the labels, in text order")
    raise InputError(
        f"{request.model} scores {count:,} labels and does not name them, but the data lists "
        f"{len(candidates[1]):,}: {listing(candidates[1])}.",
        "Give --classes the name of every output, in order.",
    )
