"""The terminal summary of ``ifef prepare``."""

import shlex

from rich.console import RenderableType

from ifef.core.formatting import counted
from ifef.data.datasets.splits import SPLITS
from ifef.data.sources.result import Preparation
from ifef.report.terminal import parts

_MOST = 20


def render_preparation(result: Preparation) -> RenderableType:
    """Show the images of each class and split, and where the other photos went."""
    rows = [(name, *(sizes[split] for split in SPLITS)) for name, sizes in result.images.items()]
    totals = [sum(sizes[split] for sizes in result.images.values()) for split in SPLITS]
    shown = [
        *rows[:_MOST],
        ("all" if len(rows) <= _MOST else f"all {len(rows):,} classes", *totals),
    ]
    extras = f"{result.with_box:,} with a box and {result.with_mask:,} with a mask"
    near = f"{result.near_duplicates:,} images are near-duplicates. Each set is in one split."
    return parts.Screen(
        parts.heading(result.out, f"{counted(sum(totals), 'image')}, {extras}"),
        parts.table(("class", *SPLITS), ((row[0], *(f"{n:,}" for n in row[1:])) for row in shown)),
        [
            parts.heading("Photos left out"),
            parts.labelled((f"{count:>7,}", reason) for reason, count in result.left_out.items()),
        ]
        if result.left_out
        else None,
        parts.skipped_files(result.skipped),
        parts.remarks(
            [near, *result.notes] if result.near_duplicates else result.notes, result.warnings
        ),
        parts.text(f"Next: ifef inspect {shlex.quote(result.out)}"),
    )
