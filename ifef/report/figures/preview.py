"""The picture that ``ifef train --preview`` writes."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ifef.core.formatting import counted, escape_controls
from ifef.report.figures.canvas import draw_figure
from ifef.training.preview import Strip

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TILE_INCHES = 1.3


def draw_sheet(strips: Sequence[Strip], method: str) -> bytes:
    """Return a PNG with one row of images for each class or cell."""
    columns = max(len(strip.images) for strip in strips)

    def draw(figure: "Figure") -> None:
        figure.suptitle(f"What {method} trains on")
        grid = figure.subplots(len(strips), columns, squeeze=False)
        for axes in grid.flat:
            axes.set(xticks=[], yticks=[], frame_on=False)
        for strip, line in zip(strips, grid, strict=True):
            name = textwrap.wrap(escape_controls(strip.row.name), 22, max_lines=3)
            facts = (counted(strip.row.n, "image"), f"weight {strip.row.weight:.2f}")
            line[0].set_ylabel("\n".join((*name, *facts)), rotation=0, ha="right", va="center")
            for axes, (view, image) in zip(line, strip.images, strict=False):
                axes.imshow(image)
                axes.set_title(view, fontsize=7, pad=2)

    size = (1.6 + _TILE_INCHES * columns, 0.4 + (_TILE_INCHES + 0.15) * len(strips))
    return draw_figure(draw, size=size)
