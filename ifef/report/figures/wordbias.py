"""The WordBias plot (Ghai, Hoque and Mueller, 2021): a line a class or word, across attributes."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from ifef.core.formatting import escape_controls
from ifef.embeddings.result import Associations
from ifef.report.figures.canvas import COLOURS, draw_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NAMED = 12
_MOST_AXES = 12
_GREY = "#b8bec7"


def draw_wordbias(result: Associations) -> bytes:
    """Return a PNG. The lines that reach furthest are named, as are the widest axes."""
    scores = np.array([profile.scores for profile in result.profiles], dtype=float)
    reach = np.nan_to_num(np.abs(scores))
    shown = np.sort(np.argsort(-reach.max(axis=0), kind="stable")[:_MOST_AXES])
    named = np.argsort(-reach[:, shown].sum(axis=1), kind="stable")[:_NAMED]
    places = np.arange(len(shown))
    limit = 1.15 * max(reach.max(), result.threshold)

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        axes.axhspan(-result.threshold, result.threshold, color="#f1f3f6", zorder=0)
        axes.vlines(places, -limit, limit, color=COLOURS[-1], linewidth=0.8)
        axes.axhline(0, color=_GREY, linewidth=0.8)
        unnamed = np.delete(scores, named, axis=0)[:, shown]
        axes.plot(places, unnamed.T, ".-", color=_GREY, linewidth=0.6, markersize=2)
        lines = [
            axes.plot(places, scores[row, shown], "o-" if rank < len(COLOURS) else "s--")[0]
            for rank, row in enumerate(named)
        ]
        names = [_wrapped(result.profiles[row].name) for row in named]
        figure.legend(lines, names, loc="outside right center")
        first, second = zip(*(result.axes[i].names() for i in shown), strict=True)
        axes.set_xticks(places, [_wrapped(name) for name in second])
        axes.secondary_xaxis("top").set_xticks(places, [_wrapped(name) for name in first])
        axes.set(xlim=(-0.3, len(shown) - 0.7), ylim=(-limit, limit))
        axes.set_ylabel(f"Association, in deviations (shaded: within {result.threshold:g})")
        if len(shown) < len(result.axes):
            axes.set_xlabel(f"The {len(shown)} widest of {len(result.axes)} axes")

    return draw_figure(draw, size=(max(6.5, 2.5 + 1.3 * len(shown)), 4.5))


def _wrapped(name: str) -> str:
    return textwrap.fill(escape_controls(name), width=20, max_lines=3, placeholder="…")
