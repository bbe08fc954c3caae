"""The columns that say where the object is: a box, or a mask file."""

import os
import posixpath
from pathlib import Path

import numpy as np

from ifef.core.arrays import Bools, Floats, Texts
from ifef.core.errors import InputError
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.data.datasets.locations import folder_name
from ifef.data.datasets.matching import FileIndex
from ifef.data.datasets.scan import FolderScan
from ifef.data.tables import Table

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_OVERHANG = 0.02
"""Labelling tools let a box stick out of the frame a little. Pixel coordinates do far more."""


def box_columns(table: Table) -> list[str]:
    """Return the four columns of the box, or none."""
    found = [table.find(corner, f"{corner[0]}_{corner[1:]}") for corner in _CORNERS]
    if any(found) and not all(found):
        absent = [corner for corner, name in zip(_CORNERS, found, strict=True) if not name]
        raise InputError(
            f"{table.source} has part of a box: {listing(absent)} is not among its columns.",
            "Give xmin, ymin, xmax and ymax, or none of them.",
        )
    return [name for name in found if name]


def read_boxes(table: Table) -> Floats | None:
    """Return (N, 4) corners in 0-1, with NaN for a row that has no box."""
    columns = box_columns(table)
    if not columns:
        return None
    boxes = np.column_stack([table.numbers(name) for name in columns])
    absent = np.isnan(boxes)

    def refuse(wrong: Bools | np.bool_, fault: str, remedy: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            corners = ", ".join(f"{corner:g}" for corner in boxes[row])
            raise InputError(f"{table.place(row)} has the box {corners}, {fault}.", f"{remedy}")

    refuse(absent.any(1) & ~absent.all(1), "which lacks a corner", "Give all four, or none.")
    refuse(
        ((boxes < -_OVERHANG) | (boxes > 1 + _OVERHANG)).any(1),
        "which is not in 0-1",
        "Divide x by the image's width, and y by its height.",
    )
    refuse(
        (boxes[:, :2] > boxes[:, 2:]).any(1),
        "which ends before it starts",
        "Give two corners, not a width and a height.",
    )
    return None if absent.all() else boxes.clip(0, 1)


def mask_column(table: Table) -> str | None:
    """Return the column of mask files. One of yes and no says who wears a mask."""
    name = table.find("mask", "mask_file_name")
    if name is None or not table.is_plain(name):
        return None
    cells = [cell for cell in table.texts(name) if cell]
    return name if not cells or any("." in cell[:-2] for cell in cells) else None


def find_masks(scan: FolderScan, table: Table, folder: str) -> tuple[Texts, Texts] | None:
    """Return each row's mask as it is written, and as a path from the images' location.

    ``folder`` is the table's. A mask may lie anywhere under the dataset's root.
    """
    name = mask_column(table)
    if name is None:
        return None
    index, written, masks = FileIndex(scan.location, scan.images), table.paths(name), []
    for path in written:
        relative = posixpath.normpath(posixpath.join(folder, path))
        relative = relative.removeprefix(f"../{folder_name(scan.location)}/")
        if path and (
            index.has(relative) or _is_file_under(scan.root, Path(scan.location, relative))
        ):
            masks.append(relative)
        else:
            rows = index.find(path)
            masks.append(scan.images[rows[0]] if len(rows) == 1 else "")
    return written, np.array(masks, dtype=object)


def absent_masks(table: Table, written: Texts, masks: Texts) -> list[str]:
    """Return a warning if some masks were named and not found."""
    absent = written[(written != "") & (masks == "")]
    lead = (
        f"{counted(len(absent), 'mask')} named in {table.source} cannot be found in the dataset's "
        f"folder ({listing(absent, most=2)})."
    )
    return [Remark(lead, "Their images are used without.")] if len(absent) else []


def _is_file_under(root: str, path: Path) -> bool:
    inside = Path(os.path.normpath(path.absolute())).is_relative_to(
        os.path.normpath(Path(root).absolute())
    )
    return inside and os.path.isfile(path)  # noqa: PTH113 - Path raises for a name that is too long
