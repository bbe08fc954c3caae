"""The one way to make a matplotlib figure: no window, no global state, and inert text."""

import io
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ifef.core.formatting import escape_controls

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = ("#0b6cb8", "#d4600a", "#00866b", "#b0529a", "#8a7400", "#5d6775")
"""Told apart under the common kinds of colour blindness. The style sheet has the same ones."""

_STYLE: dict[Any, Any] = {
    # A class named "$5 to $10" is not a formula.
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e3e6ea",
    "legend.frameon": False,
}


def draw_figure(draw: Callable[["Figure"], object], *, size: tuple[float, float]) -> bytes:
    """Call ``draw`` on a new figure of ``size`` inches, and return it as a PNG.

    Pass users' names through ``escape_controls``, as tick labels are only made while saving.
    Give ``legend`` its handles and labels, or it drops every name that starts with "_".
    """
    import matplotlib.style
    from cycler import cycler
    from matplotlib.figure import Figure
    from matplotlib.text import Text

    style = {**_STYLE, "axes.prop_cycle": cycler(color=COLOURS)}
    # "default" sets the user's own matplotlibrc aside, which may turn LaTeX on.
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        figure = Figure(figsize=size, dpi=150, layout="constrained")
        draw(figure)
        for label in figure.findobj(Text):
            label.set_text("\n".join(map(escape_controls, label.get_text().split("\n"))))
        file = io.BytesIO()
        figure.savefig(file, format="png")
    return file.getvalue()
