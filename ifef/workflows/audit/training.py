"""The training set that an audit is given, in the audit's own classes, columns and levels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical, number_texts
from ifef.core.evidence.data_spec import DataSpec
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.options import RunOptions
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.data.attributes.levels import COMPLEX_ABOVE, LOW_LIGHT_BELOW, cut_scores
from ifef.data.attributes.source import AttributeSource
from ifef.data.datasets import Dataset
from ifef.data.datasets.locations import absolute, parent, tidy
from ifef.data.datasets.training import open_training_set
from ifef.data.names import NameIndex
from ifef.data.predictions.classes import as_number
from ifef.inference.scoring.pipeline import score_dataset
from ifef.workflows.audit.overlap import Fingerprints, same_clusters, same_paths, same_pictures
from ifef.workflows.scoring.collecting import image_table

Sources: TypeAlias = Callable[[Dataset], Sequence[AttributeSource]]
_ABSENT = -1


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """What ``--train`` and ``--train-labels`` name, opened before any image is scored."""

    dataset: Dataset
    images: str | None
    labels: str | None

    @classmethod
    def open(
        cls, train: str | Path | None, labels: str | Path | None, spec: DataSpec
    ) -> "TrainingSet":
        """Read it by the columns that the audit's ``spec`` names."""
        try:
            dataset = open_training_set(train, labels, spec)
        except InputError as error:
            flag = "--train-labels" if train is None else "--train"
            raise InputError(f"{flag}: {error.cause}", error.remedy) from error
        images, table = (None if x is None else absolute(tidy(x)) for x in (train, labels))
        return cls(dataset, images, table)

    def join(
        self,
        evidence: Evidence,
        audited: Dataset | None,
        sources: Sources,
        *,
        options: RunOptions | None = None,
        label_column: str | None = None,
    ) -> Evidence:
        """Return the evidence with the training rows, and a warning if the two sets overlap.

        ``audited`` holds the audit's images, if it has any. ``sources`` says what to measure on
        the training images, and ``label_column`` which column holds one head's labels.
        """
        if evidence.detections is not None:
            raise InputError(
                "--train and --train-labels do not apply to a detector.", "Leave them out."
            )
        audit = evidence.predictions
        columns = [*audit.attributes, *audit.scores]
        dataset = self.dataset
        if label_column is not None and (first := dataset.spec.label_column):
            # One head's labels are an attribute for the others.
            dataset = replace(dataset, attributes={first: dataset.labels, **dataset.attributes})
        if self.images is None or audited is None:
            dataset = _with_own_names(dataset, columns)
        dataset = dataset.spelt_as(columns)
        if label_column is not None:
            dataset = replace(dataset, labels=_head_labels(dataset, label_column))
        classes, warnings = _classes(dataset, evidence)
        dataset, classes = dataset.take(classes != _ABSENT), classes[classes != _ABSENT]
        lost = [each.file for each in dataset.skipped]
        if self.images is None:
            table = _rows(dataset, evidence)
            overlap = same_paths(evidence, table, parent(self.labels or ""))
        else:
            options = options or evidence.run_options or RunOptions()
            table, kept, prints = _measured(dataset, sources(dataset), options)
            lost += np.delete(dataset.files, kept).tolist()
            classes = classes[kept]
            if audited is None:
                overlap = same_paths(evidence, table, dataset.location)
            else:
                overlap = same_pictures(audit, table, (_prints(audit, audited, options), prints))
        if lost:
            names = listing(lost, most=3)
            warnings.append(f"{counted(len(lost), 'training row')} could not be used: {names}.")
        training, mismatches = _aligned(
            replace(table, classes=audit.classes, y_true=classes), evidence
        )
        overlap += same_clusters(evidence, training)
        return replace(
            evidence,
            training=training,
            run=replace(evidence.run, train=self.images, train_labels=self.labels),
            warnings=(*overlap, *evidence.warnings, *dataset.doubts, *warnings, *mismatches),
        )


def _with_own_names(dataset: Dataset, audited: Sequence[str]) -> Dataset:
    """Let a table's ``lighting`` be the lighting, where no measured one can be set beside it."""

    def own(name: str) -> str:
        plain = name.removeprefix("metadata_")
        return plain if name not in audited and NameIndex(audited).find(plain) is not None else name

    attributes = {own(name): column for name, column in dataset.attributes.items()}
    scores = {own(name): column for name, column in dataset.scores.items()}
    return replace(dataset, attributes=attributes, scores=scores)


def _head_labels(dataset: Dataset, name: str) -> Categorical:
    dataset = dataset.spelt_as([name])
    if name in dataset.scores:
        return Categorical.from_values(number_texts(dataset.scores[name]))
    if name in dataset.attributes:
        return dataset.attributes[name]
    raise InputError(f"The training set in {dataset.location} has no column {name!r}.", "Add it.")


def _classes(dataset: Dataset, evidence: Evidence) -> tuple[Ints, list[str]]:
    """Return each training row's class in the audit, or ``_ABSENT``, and any warning."""
    audit, spec = evidence.predictions, evidence.model_spec
    known = {name: code for code, name in enumerate(audit.classes)}
    known |= spec.labels if spec and spec.classes == audit.classes else {}
    if not any(name.isdigit() for name in known):
        known |= {str(code): code for code in range(len(audit.classes))}
    places = _places(dataset.labels.levels, list(known))
    classes = np.append(list(known.values()), _ABSENT)[places][dataset.labels.codes]
    unknown = sorted(set(dataset.labels.values()[classes == _ABSENT]) - {MISSING})
    lacking = [audit.classes[k] for k in np.setdiff1d(audit.y_true, classes).tolist()]
    if lacking and (unknown or (classes == _ABSENT).all()):
        raise InputError(
            f"The training set in {dataset.location} has no {listing(lacking, most=4)}, and has "
            f"labels that the audit lacks: {listing(unknown or [MISSING], most=4)}.",
            "Spell its labels as the audited data does, or take those rows out.",
        )
    if not unknown:
        return classes, []
    rows = counted(np.count_nonzero(classes == _ABSENT), "training row")
    return classes, [f"{rows} of other classes are not counted: {listing(unknown, most=4)}."]


def _places(names: Sequence[str], choices: Sequence[str]) -> Ints:
    """Find each name among the choices, in any letter case, and with 1.0 or true for 1."""
    spelt, numbers = NameIndex(choices), NameIndex(map(as_number, choices))
    found = (numbers.find(as_number(x)) if spelt.find(x) is None else spelt.find(x) for x in names)
    return np.array([_ABSENT if place is None else place for place in found], dtype=np.int32)


def _rows(dataset: Dataset, evidence: Evidence) -> Predictions:
    """Return a table's rows. A column of brightness gives the lighting, as it does in the audit."""
    cuts = evidence.run.attribute_settings
    derived = cut_scores(
        dataset.scores,
        low_light_below=cuts.get("low_light_below", LOW_LIGHT_BELOW),
        complex_above=cuts.get("complex_above", COMPLEX_ABOVE),
    )
    return Predictions(
        classes=dataset.labels.levels,
        y_true=dataset.labels.codes,
        y_pred=np.full(len(dataset), NO_PREDICTION),
        attributes={**(derived if cuts else {}), **dataset.attributes},
        scores=dataset.scores,
        files=dataset.files,
    )


def _measured(
    dataset: Dataset, sources: Sequence[AttributeSource], options: RunOptions
) -> tuple[Predictions, Ints, Floats]:
    """Return the readable images' columns, their places in the dataset, and their fingerprints."""
    title = "Measuring --train"
    scored = score_dataset([], dataset, options, sources=(*sources, Fingerprints()), title=title)
    readable = ~np.isin(np.arange(len(dataset)), list(scored.problems))
    if not readable.any():
        raise InputError(
            f"No image in {dataset.location} could be read. {dataset.files[0]}: "
            f"{scored.problems[0]}.",
            "Check --train, or give --train-labels alone.",
        )
    prints = scored.numbers.pop()[readable]
    return image_table(dataset, scored, sources, readable), np.flatnonzero(readable), prints


def _prints(audit: Predictions, images: Dataset, options: RunOptions) -> Floats:
    assert audit.files is not None
    place = {file: row for row, file in enumerate(images.files)}
    chosen = images.take([place[file] for file in audit.files])
    title = "Looking for copies"
    return score_dataset([], chosen, options, sources=[Fingerprints()], title=title).numbers[0]


def _aligned(table: Predictions, evidence: Evidence) -> tuple[Predictions, list[Remark]]:
    """Keep the columns that the audit has, each of the same kind and spelt as it is there."""
    audit, attributes, scores, warnings = evidence.predictions, {}, {}, []
    for name in (*table.attributes, *table.scores):
        if name in audit.scores and (numbers := _numbers(table, name)) is not None:
            scores[name] = numbers
        elif name in audit.scores and name in evidence.by:
            lead = f"In training, {name} holds text among its numbers, so it is not used."
            warnings.append(Remark(lead, "Leave only numbers and blanks in it."))
        if name not in audit.attributes:
            continue
        column, levels = table.attributes.get(name), audit.attributes[name].levels
        if column is None:
            column = Categorical.from_values(number_texts(table.scores[name]))
        places = _places(column.levels, levels).tolist()
        names = [x if at < 0 else levels[at] for x, at in zip(column.levels, places, strict=True)]
        new, lacking = ({*a} - {*b, MISSING} for a, b in ((names, levels), (levels, names)))
        if new and lacking and name in evidence.by:
            lead = (
                f"{name} has {listing(sorted(lacking), most=3)} only in the audit, and "
                f"{listing(sorted(new), most=3)} only in training."
            )
            warnings.append(Remark(lead, "If they mean the same, spell them alike."))
        if name == evidence.cluster or {*names} & {*levels} - {MISSING}:
            attributes[name] = column.recoded(names, list(dict.fromkeys([*levels, *names])))
    kept = replace(table, attributes=attributes, scores=scores, files=None, digests=None)
    return kept, warnings


def _numbers(table: Predictions, name: str) -> Floats | None:
    if name in table.scores:
        return table.scores[name]
    column = table.attributes[name]
    try:
        return np.array(["nan" if x == MISSING else x for x in column.levels], float)[column.codes]
    except ValueError:
        return None
