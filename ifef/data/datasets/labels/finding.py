"""Choosing, among the tables that lie with a folder's images, the one that labels them."""

import posixpath
import re

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DataSpec
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.data.datasets.labels.candidates import is_metadata, is_partition, listed_split
from ifef.data.datasets.labels.columns import LABEL_HEADINGS, has_labels
from ifef.data.datasets.labels.combining import (
    read_metadata,
    with_columns,
    with_lists,
    with_partition,
)
from ifef.data.datasets.labels.regions import read_boxes
from ifef.data.datasets.labels.table import LabelTable, read_label_table
from ifef.data.datasets.layout import split_named
from ifef.data.datasets.locations import absolute, folder_name
from ifef.data.datasets.matching import FileIndex, split_in
from ifef.data.datasets.rows import prediction_doubts, split_columns
from ifef.data.datasets.scan import FolderScan, NoLabelsError
from ifef.data.names import normalise_name

_PREDICTION = re.compile(r"(y_)?pred(iction|icted)?(_label|_class)?|probabilities")
_PROBABILITY = re.compile(r"(p|prob)_.+")
_NO_LABELS = re.compile(r"submission|identity|bbox|landmark", re.IGNORECASE)
"""Published tables that name every image, and whose second column is no class."""
_NEARLY_ALL = 0.9
"""The share of the images that a table must name before it is read beside class folders."""


def find_table(scan: FolderScan, spec: DataSpec, files: dict[str, str]) -> LabelTable | None:
    """Return the table to read. ``files`` maps the candidates' relative paths to their places."""
    index = FileIndex(scan.location, scan.images)
    files = {x: place for x, place in files.items() if absolute(place) != str(spec.labels)}
    partitions = [files.pop(path) for path in list(files) if is_partition(path)]
    search = _Search(scan, index, spec, files)
    chosen = search.first()
    chosen = chosen and search.with_others(chosen)
    for place in partitions:
        chosen = with_partition(scan, index, spec, chosen, place)
    search.tell_of_unread(chosen)
    return chosen


class _Search:
    """The candidates, as far as they have been tried."""

    def __init__(
        self, scan: FolderScan, index: FileIndex, spec: DataSpec, files: dict[str, str]
    ) -> None:
        self.scan, self.index, self.spec, self.unused = scan, index, spec, dict(files)
        self.readings: dict[str, LabelTable] = {}
        self.failures: dict[str, InputError] = {}
        self.with_splits: set[str] = set()
        self.metadata: LabelTable | None = None
        # --file-column is about the table of --labels, where there is one.
        self.own_spec = DataSpec() if spec.labels else spec

    def first(self) -> LabelTable | None:
        """Return the table of ``--labels``, or else a split's list, the metadata or another."""
        scan, named = self.scan, None
        if (labels := self.spec.labels) is not None:
            named = read_label_table(scan, self.index, str(labels), self.spec, "", is_list=True)
        try:
            self.metadata = read_metadata(scan, self.index, self.own_spec, self.unused)
        except InputError as error:
            if named is None:
                raise
            scan.warnings.append(Remark("The metadata is not read.", error.cause))
        self.unused = {x: p for x, p in self.unused.items() if x[:3] == "../" or not is_metadata(x)}
        known = named or self.metadata
        covers = named or (known and known.named == len(scan.images))
        complete = known and covers and (scan.has_classes or self._gives_labels(known))
        is_cut = named and (listed_split(named.table.source) or named.table.find("split"))
        open_split = scan.wanted and not (is_cut or scan.own_split)
        for path in self.unused:
            may_split = listed_split(path) and open_split
            if not complete or may_split or "metadata" in folder_name(path).lower():
                self._try(path)
        lists = [x for x in self.readings if listed_split(x) and not scan.own_split]
        if named and lists and open_split:
            for path in lists:
                del self.unused[path]
            return with_lists(scan, named, {path: self.readings.pop(path) for path in lists})
        if named:
            self._check_split(named)
            return named
        taken = self._choose(lists if self.metadata else list(self.readings))
        if taken is None:
            return self.metadata
        del self.unused[taken]
        chosen = self.readings.pop(taken)
        if not is_metadata(taken):
            scan.notes.append(
                f"Read {chosen.table.source}, whose column {chosen.file_column!r} names the images."
            )
        return chosen

    def with_others(self, chosen: LabelTable) -> LabelTable:
        """Add the columns of the metadata, and of tables that give no other labels."""
        own = {None, self.scan.own_split, listed_split(chosen.table.source)}
        others = {x: each for x, each in self.readings.items() if listed_split(x) in own}
        if self.metadata is not None and self.metadata is not chosen:
            others = {"metadata": self.metadata} | others
        labelling = [path for path, other in others.items() if self._gives_labels(other)]
        for path, other in others.items():
            labelled = self._gives_labels(chosen)
            is_needed = not labelled and not self.scan.has_classes and labelling == [path]
            if is_needed or path not in labelling or "metadata" in folder_name(path).lower():
                without = LABEL_HEADINGS if labelled else ()
                if joined := with_columns(self.scan, chosen, other, without=without):
                    chosen = joined
                    self.unused.pop(path, None)
        return chosen

    def tell_of_unread(self, chosen: LabelTable | None) -> None:
        """Warn of the tables that may matter, and keep all the others for an error to name."""
        scan, others = self.scan, list(self.unused)
        if chosen and scan.split:
            others = [x for x in others if listed_split(x) in (None, scan.split.name)]
        if not others:
            return
        remedy = "To read one, pass it to --labels."
        scan.hints.append(f"{self._told(others)} {remedy}")
        lists = [
            x for x in others if (x in self.readings and listed_split(x)) or x in self.with_splits
        ]
        settled = scan.own_split or self.spec.labels or (chosen and chosen.table.find("split"))
        if lists and scan.wanted and not settled:
            lead = f"By {listing(lists, most=4)}, some of these images may be training images."
            scan.doubts.append(
                Remark(lead, "Give --labels that table, or one of the held-out images.")
            )
        elif likely := list(filter(self._may_matter, others)):
            scan.warnings.append(Remark(self._told(likely), remedy))

    def _check_split(self, named: LabelTable) -> None:
        """Doubt one split's table in another's folder, unless its paths say where they lie."""
        source, own = named.table.source, self.scan.own_split
        is_bare = not any(map(split_in, named.paths[:100]))
        if own in ("val", "test") and listed_split(source) == "train" and is_bare:
            lead = f"{source} is named for the train split, but {self.scan.location} is not."
            remedy = "Give --labels that folder's own table. If this is it, rename it."
            self.scan.doubts.append(Remark(lead, remedy))

    def _may_matter(self, path: str) -> bool:
        error = self.failures.get(path)
        is_prose = path.endswith(".txt") and not listed_split(path)
        broken = error and not isinstance(error, NoLabelsError) and not is_prose
        return bool(path in self.readings or "metadata" in folder_name(path).lower() or broken)

    def _told(self, paths: list[str]) -> str:
        causes = (self.failures[x].cause.rstrip(".") if x in self.failures else "" for x in paths)
        entries = [f"{x} ({why})" if why else x for x, why in zip(paths, causes, strict=True)]
        return f"Not read: {listing(entries, most=5)}."

    def _gives_labels(self, reading: LabelTable) -> bool:
        if self.scan.label_columns is None:
            return has_labels(reading.table, self.spec.label_column)
        return any(map(reading.table.find, self.scan.label_columns))

    def _try(self, path: str) -> None:
        try:
            self.readings[path] = self._candidate(path)
        except InputError as error:
            is_only = not (self.metadata or self.spec.labels)
            if is_metadata(path) and is_only and not isinstance(error, NoLabelsError):
                raise
            self.failures[path] = error

    def _candidate(self, path: str) -> LabelTable:
        """Read a table that nobody named, or raise the reason why it is not taken."""
        scan, split = self.scan, listed_split(path)
        own = split_named(folder_name(scan.location))
        if split and own in ("val", "test") and split != own:
            raise NoLabelsError()
        if _NO_LABELS.search(folder_name(path)):
            raise NoLabelsError("By its name, it holds no labels.")
        place, folder = self.unused[path], posixpath.dirname(path)
        reading = read_label_table(
            scan, self.index, place, self.own_spec, folder, is_list=split is not None
        )
        if is_metadata(path):
            return reading
        table, images = reading.table, len(scan.images)
        if prediction_doubts(split_columns(table), np.arange(len(table)), used=(), source=place):
            self.with_splits.add(path)
        headings = list(map(normalise_name, table.names))
        shares = sum(map(bool, map(_PROBABILITY.fullmatch, headings)))
        if shares > 1 or any(map(_PREDICTION.fullmatch, headings)):
            raise NoLabelsError("It holds predictions.")
        share = _NEARLY_ALL if scan.has_classes else 0.5
        if reading.named < share * (min(len(table), images) if split else images):
            raise InputError(f"It names only {reading.named:,} of {images:,} images.")
        if scan.has_classes or self.metadata or self.spec.labels:
            # The rest is a dataset without it, so a table of objects must not stop that.
            read_boxes(table)
            if sum(map(bool, reading.found)) * _NEARLY_ALL > reading.named:
                raise InputError("It has several rows for an image.")
        return reading

    def _choose(self, paths: list[str]) -> str | None:
        scan, readings = self.scan, self.readings
        fitting = list(filter(is_metadata, paths)) or paths
        places = {
            split: f"the images of {readings[path].table.source}"
            for path in sorted(fitting, key=lambda path: self._gives_labels(readings[path]))
            if (split := listed_split(path))
        }
        is_optional = bool(scan.has_classes or self.metadata)
        if is_optional and set(places) == {"train"} and scan.wanted[1:] and not scan.own_split:
            # The images that it lacks have labels too, and may be the ones that are meant.
            most = _NEARLY_ALL * len(scan.images)
            fitting = [x for x in fitting if not listed_split(x) or readings[x].named >= most]
            places = places if any(map(listed_split, fitting)) else {}
        if places and scan.wanted and set(places) != {split_named(folder_name(scan.location))}:
            taken = scan.choose(places)
            fitting = [path for path in fitting if listed_split(path) == taken] or fitting
        fitting = [path for path in fitting if self._gives_labels(readings[path])] or fitting
        fitting = [x for x in fitting if scan.own_split == (listed_split(x) or "")] or fitting
        if len(fitting) < 2:
            return fitting[0] if fitting else None
        chose_split = scan.split and scan.split.place in places.values()
        if not scan.wanted or (is_optional and not self.spec.flags() and not chose_split):
            return None
        tables = (f"{x} ({listing(readings[x].table.names, most=6)})" for x in fitting)
        raise InputError(
            f"{counted(len(fitting), 'table')} name the images in {scan.location}: "
            f"{listing(tables)}.",
            f"Choose one, as in --labels {readings[fitting[0]].table.source}.",
        )
