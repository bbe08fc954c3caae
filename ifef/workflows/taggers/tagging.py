"""From a tagger's numbers to an attribute, with its sample photos and its error."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical, number_texts
from ifef.core.evidence.conditions import TaggedPhoto, Tagging, TagLevel
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import counted, listing, percent
from ifef.core.remarks import Remark
from ifef.data.attributes.measure import AttributeSettings
from ifef.data.datasets import Dataset
from ifef.data.names import NameIndex
from ifef.inference.runners.tagger import Tagger
from ifef.stats.intervals import rate

_SAMPLES, _LEVELS_SHOWN = 6, 8
_MANY_UNSURE = 0.3
_HIGH_ERROR, _USELESS_ERROR = 0.1, 0.25
"""Between two equal groups, an error of e shrinks a gap by 2e: by a fifth, and by half."""


def check_taggers(settings: AttributeSettings, dataset: Dataset) -> Dataset:
    """Refuse, before any image is read, a tagger whose levels the metadata spells otherwise.

    Return the dataset with a blank column for each tagger, from which groups can be counted.
    """
    blanks = {}
    for tagger in _taggers(settings):
        levels = tagger.classifier.classes
        blanks[tagger.attribute] = Categorical(np.zeros(len(dataset), np.int32), levels)
        if (name := _labelled_in([dataset], tagger)) is None:
            continue
        given = [level for level in _column(dataset, name).levels if level != MISSING]
        if given and all(NameIndex(levels).find(level) is None for level in given):
            raise InputError(
                f"The metadata's {name} has the levels {listing(given)}, and the tagger's has "
                f"{listing(levels)}.",
                f"Name the tagger's outputs in order, with --attribute {tagger.attribute}.classes="
                "a,b. If it tells another thing, give it another name.",
            )
    return replace(dataset, attributes={**dataset.attributes, **blanks})


def with_tags(
    evidence: Evidence, settings: AttributeSettings, *metadata: Dataset | Predictions
) -> Evidence:
    """Replace each tagger's numbers by its attribute. Rows that ``metadata`` labels keep that."""
    for tagger in _taggers(settings):
        table, conditions = evidence.predictions, evidence.conditions
        (said,) = tagger.attributes(table.scores).values()
        own = _labelled_in(metadata, tagger)
        if own and own not in (*table.attributes, *table.scores):
            own = tagger.attribute  # It has been respelt as in --by.
        given = _respelt(_column(table, own), said.levels) if own else None
        tagging = _describe(tagger, table, said, given, np.random.default_rng(evidence.run.seed))
        conditions = replace(conditions, taggings=(*conditions.taggings, tagging))
        if tagger.everyday:
            looks = np.column_stack([table.scores[name] for name in tagger.names[2:]])
            conditions = replace(
                conditions, everyday=tagger.everyday, looks=looks.astype(np.uint16)
            )
        attributes = {name: each for name, each in table.attributes.items() if name != own}
        attributes[tagger.attribute] = said if given is None else _filled(given, said)
        scores = {
            name: each for name, each in table.scores.items() if name not in (own, *tagger.names)
        }
        doubts = tuple(_doubts(tagging, len(table)))
        evidence = replace(
            evidence,
            predictions=replace(table, attributes=attributes, scores=scores),
            conditions=conditions,
            warnings=(*evidence.warnings, *doubts, *_warnings(tagging, len(table))),
            doubts=evidence.doubts + doubts * (tagger.attribute in evidence.by),
        )
    return evidence


def _taggers(settings: AttributeSettings) -> list[Tagger]:
    return [each for each in settings.taggers.values() if isinstance(each, Tagger)]


def _labelled_in(metadata: Sequence[Dataset | Predictions], tagger: Tagger) -> str | None:
    names = [name for each in metadata for name in (*each.attributes, *each.scores)]
    place = NameIndex(names).find(tagger.attribute)
    return None if place is None else names[place]


def _column(rows: Dataset | Predictions, name: str) -> Categorical:
    if name in rows.scores:
        return Categorical.from_values(number_texts(rows.scores[name]))
    return rows.attributes[name]


def _respelt(given: Categorical, levels: Sequence[str]) -> Categorical:
    """Return a column whose levels start with the tagger's, and end with ``missing``."""
    index = NameIndex(levels)
    names = [name if (at := index.find(name)) is None else levels[at] for name in given.levels]
    every = [name for name in dict.fromkeys([*levels, *names]) if name != MISSING]
    return given.recoded(names, [*every, MISSING])


def _filled(given: Categorical, said: Categorical) -> Categorical:
    codes = np.where(given.has(MISSING), said.recoded(said.levels, given.levels).codes, given.codes)
    blank = (codes == len(given.levels) - 1).any()
    return Categorical(codes, given.levels if blank else given.levels[:-1])


def _describe(
    tagger: Tagger,
    table: Predictions,
    said: Categorical,
    given: Categorical | None,
    rng: np.random.Generator,
) -> Tagging:
    assert table.files is not None
    size = len(said.levels)
    known = np.zeros(len(table), bool) if given is None else ~given.has(MISSING)
    checked, truth = known & ~said.has(MISSING), (given or said).codes
    wrong = checked & (truth != said.codes)
    n, tried, missed = (
        np.bincount(codes, minlength=size) for codes in (said.codes, truth[checked], truth[wrong])
    )
    shown, levels = np.argsort(-n, kind="stable")[:_LEVELS_SHOWN], []
    # A table with a row an object has a photo several times.
    photos = rng.permutation(np.unique(table.files, return_index=True)[1])
    for code, name in enumerate(said.levels):
        rows = photos[said.codes[photos] == code][:_SAMPLES].tolist() if code in shown else []
        samples = (
            TaggedPhoto(row, table.files[row], table.classes[table.y_true[row]]) for row in rows
        )
        levels.append(
            TagLevel(
                name=name,
                n=int(n[code]),
                samples=tuple(samples),
                checked=int(tried[code]),
                error=rate(missed[code], tried[code]),
            )
        )
    return Tagging(
        tagger=tagger.record,
        levels=tuple(levels),
        labelled=int(known.sum()),
        checked=int(checked.sum()),
        error=rate(wrong.sum(), checked.sum()),
    )


def _doubts(tagging: Tagging, rows: int) -> Iterator[Remark]:
    """A tagger that mixes up the groups shows no gap between them, and must not earn a pass."""
    tagger, error, name = tagging.tagger, tagging.error, tagging.tagger.name
    if tagging.labelled == rows:
        return
    if "preprocess" in tagger.assumed and (error.high or 1) > _USELESS_ERROR:
        yield Remark(
            f"{Path(tagger.model).name} names no preprocessing, so it got pixels from 0 to 1: "
            f"confirm that with --attribute {name}.preprocess=unit, or name another.",
            "A wrong one mixes up the groups, which hides their gaps.",
        )
    elif (error.low or 0) > _USELESS_ERROR:
        yield Remark(
            f"The tagger gets {name} wrong in {percent(error.value)} of "
            f"{counted(tagging.checked, 'labelled row')}, which would hide most of a gap.",
            f"Check {name}.classes and {name}.preprocess, or use a better tagger.",
        )


def _warnings(tagging: Tagging, rows: int) -> Iterator[Remark]:
    tagger, error, name = tagging.tagger, tagging.error, tagging.tagger.name
    if "classes" in tagger.assumed:
        yield Remark(
            f"{Path(tagger.model).name} does not name its outputs, so {name} has numbered levels.",
            f"Name them in order, with --attribute {name}.classes=a,b.",
        )
    if tagging.labelled == rows:
        return
    if (error.value or 0) > _HIGH_ERROR and (error.low or 0) <= _USELESS_ERROR:
        yield Remark(
            f"The tagger gets {name} wrong in {percent(error.value)} of "
            f"{counted(tagging.checked, 'labelled row')}.",
            "Gaps between its levels may be larger than they look.",
        )
    last = tagging.levels[-1]
    if last.name == MISSING and last.n > _MANY_UNSURE * rows:
        yield Remark(
            f"The tagger is unsure of {name} in {percent(last.n / rows)} of the rows.",
            f"Look at its sample photos. --attribute {name}.unsure_below=0.5 would accept more.",
        )
