"""Open Images V7. Its tables hold up to 15 million rows, so they are filtered as they are read."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ifef.core.errors import InputError
from ifef.core.progress import track
from ifef.data.sources.catalogue import Catalogue, Objects, Original, Request
from ifef.data.sources.open_images_files import Subset, local_copy, remote_copy
from ifef.data.text import parse_json, read_text

_CORNERS = ("XMin", "YMin", "XMax", "YMax")
_FLAGS = ("IsGroupOf", "IsDepiction", "IsInside")
"""1 where the box holds a crowd, a drawing or a view from inside. -1 means unknown."""
_CREDITS = {"author": "Author", "url": "OriginalLandingURL", "licence": "License"}
_REMEDY = "Delete it and download it again, unchanged."


def read_open_images(request: Request) -> Catalogue:
    """Read a local copy, or download. A subset is ``train``, ``validation`` or ``test``."""
    copy = remote_copy(request) if request.source is None else local_copy(request)
    name_of = _read_names(copy.classes)
    classes, joins = request.choose_classes(name_of.values())
    label_of = {code: joins[name] for code, name in name_of.items() if name in joins}
    warnings = []
    if copy.hierarchy is None:
        warnings.append(
            "The copy has no hierarchy.json, so a box labelled Man or Woman does not count as a "
            "Person. Add the file, or merge classes: --classes person=Person+Man+Woman."
        )
    else:
        label_of = _with_subclasses(label_of, copy.hierarchy)
    subsets = copy.subsets()
    if unchecked := [subset.name for subset in subsets if subset.details is None]:
        warnings.append(
            f"The copy has no table of rotations for {', '.join(unchecked)}, so sideways photos "
            "stay in, and their authors are not in credits.csv."
        )
    boxes, details, left_out = _read_subsets(subsets, list(label_of))
    identifiers = pc.unique(boxes["ImageID"])
    photos = pc.index_in(boxes["ImageID"], identifiers).to_numpy()
    subset_of = boxes["subset"].to_numpy()[np.unique(photos, return_index=True)[1]]
    details = details.take(pc.index_in(identifiers, details["ImageID"]))
    codes = pc.index_in(boxes["LabelName"], pa.array(list(label_of))).to_numpy()
    names = identifiers.to_pylist()

    def fetch(photo: int, label: int) -> Original:
        credit = {key: details[column][photo].as_py() or "" for key, column in _CREDITS.items()}
        return Original(subsets[subset_of[photo]].read(names[photo]), credit=credit)

    return Catalogue(
        classes=classes,
        photos=[f"{name}.jpg" for name in names],
        objects=Objects(
            photos=photos,
            labels=np.array(list(label_of.values()))[codes],
            boxes=np.column_stack([boxes[name].to_numpy() for name in _CORNERS]),
            usable=~np.any([boxes[name].to_numpy() == 1 for name in _FLAGS], axis=0),
        ),
        fetch=fetch,
        left_out=left_out,
        warnings=tuple(warnings),
    )


def _read_names(path: Path) -> dict[str, str]:
    """Return each class's name by its code. Only V7's file has headings."""
    rows = csv.reader(filter(str.strip, read_text(path).split("\n")))
    try:
        names = {code.strip(): name.strip() for code, name in rows}
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path} is not a list of codes and names.", f"{_REMEDY}") from error
    return {code: name for code, name in names.items() if code != "LabelName"}


def _with_subclasses(label_of: Mapping[str, int], path: Path) -> dict[str, int]:
    """Let each subclass join its nearest wanted ancestor. A part, such as a face, does not."""
    found = dict(label_of)
    pending: list[tuple[Any, int | None]] = [(parse_json(read_text(path), source=path), None)]
    try:
        for node, inherited in pending:
            label = label_of.get(node["LabelName"], inherited)
            if label is not None:
                found.setdefault(node["LabelName"], label)
            pending += [(child, label) for child in node.get("Subcategory", ())]
    except (TypeError, LookupError) as error:
        raise InputError(f"{path} is not the hierarchy of classes.", f"{_REMEDY}") from error
    return found


def _read_subsets(subsets: Sequence[Subset], codes: list[str]) -> tuple[Any, Any, dict[str, int]]:
    """Return the boxes of these classes in usable photos, those photos' details, and the losses."""
    box_types = {name: pa.float64() for name in (*_CORNERS, *_FLAGS)}
    box_types |= {"ImageID": pa.string(), "LabelName": pa.string()}
    detail_types = {name: pa.string() for name in ("ImageID", *_CREDITS.values())}
    detail_types["Rotation"] = pa.float64()
    all_boxes, all_details = [], [pa.schema(detail_types).empty_table()]
    left_out = {"listed, but not in the local copy": 0, "stored sideways or upside down": 0}
    for place, subset in enumerate(subsets):
        boxes = _read_rows(subset.boxes, box_types, "LabelName", pa.array(codes))
        if any(boxes[name].null_count for name in _CORNERS):
            raise InputError(f"{subset.boxes} has a box with no coordinates.", f"{_REMEDY}")
        listed = pc.unique(boxes["ImageID"])
        absent = [x for x in listed.to_pylist() if subset.held is not None and x not in subset.held]
        turned = []
        if subset.details is not None:
            details = _read_rows(subset.details, detail_types, "ImageID", listed)
            all_details.append(details)
            turned = details.filter(pc.greater(details["Rotation"], 0))["ImageID"].to_pylist()
        for reason, lost in zip(left_out, (set(absent), set(turned) - set(absent)), strict=True):
            left_out[reason] += len(lost)
        boxes = boxes.filter(~pc.field("ImageID").isin(pa.array(absent + turned, pa.string())))
        all_boxes.append(boxes.append_column("subset", pa.array(np.full(len(boxes), place))))
    losses = {reason: count for reason, count in left_out.items() if count}
    return pa.concat_tables(all_boxes), pa.concat_tables(all_details), losses


def _read_rows(path: Path, types: Mapping[str, Any], key: str, wanted: Any) -> Any:
    """Return these columns of the rows whose ``key`` is among ``wanted``."""
    options = {
        # Filtering builds a hash table of the wanted values for each block, so blocks are large.
        "read_options": pa.csv.ReadOptions(block_size=1 << 24),
        "parse_options": pa.csv.ParseOptions(newlines_in_values=True),
        "convert_options": pa.csv.ConvertOptions(column_types=types, include_columns=list(types)),
    }
    batches = []
    try:
        with track(f"Reading {path.name}") as advance, pa.csv.open_csv(path, **options) as reader:
            for batch in reader:
                batches.append(batch.filter(pc.is_in(batch[key], wanted)))
                advance(len(batch))
            return pa.Table.from_batches(batches, reader.schema)
    except (pa.ArrowException, OSError) as error:
        cause = str(error).strip("'\"")[:160]
        raise InputError(f"{path} is not a table of Open Images: {cause}.", f"{_REMEDY}") from error
