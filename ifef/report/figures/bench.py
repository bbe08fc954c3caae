"""The picture of a benchmark: throughput and latency against the batch size."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ifef.core.formatting import counted
from ifef.inference.timing.rounds import Timing
from ifef.inference.timing.setups import STAGES, Benchmark
from ifef.report.figures.canvas import draw_figure
from ifef.report.wording.names import short_path

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

STAGE_TITLES = {
    "model": "The model alone",
    "host_to_host": "Host to host",
    "pipeline": "From image files",
}


def draw_benchmark(result: Benchmark) -> bytes:
    """Return a PNG with a column for each stage, and a line for each thread count."""
    return draw_figure(lambda figure: _draw(figure, result), size=(9.0, 5.5))


def _draw(figure: "Figure", result: Benchmark) -> None:
    from matplotlib.ticker import LogLocator, NullLocator

    grid = figure.subplots(2, len(STAGES), sharex=True)
    sizes = sorted({setup.batch_size for setup in result.setups})
    for stage, (top, bottom) in zip(STAGES, grid.T, strict=True):
        for threads in sorted({setup.threads for setup in result.setups}):
            timings = [getattr(s, stage) for s in result.setups if s.threads == threads]
            _lines(top, bottom, sizes, timings, counted(threads, "thread"))
        top.set(title=STAGE_TITLES[stage], ylim=(0, top.get_ylim()[1] * 1.05))
        bottom.set(xscale="log", yscale="log", xlabel="Batch size")
        bottom.set_xticks(sizes, [str(size) for size in sizes])
        bottom.xaxis.set_minor_locator(NullLocator())
        top.grid(axis="y")
        bottom.grid(axis="y")
        bottom.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        bottom.yaxis.set_minor_locator(NullLocator())
        # Mathtext is off, so a logarithmic axis's own labels would be shown as their source.
        bottom.yaxis.set_major_formatter("{x:g}")
    grid[0, 0].set_ylabel("Images a second\n(range over the rounds)")
    grid[1, 0].set_ylabel("Latency of a batch, ms\n(p50, whisker to p90)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    run = result.run
    device = run.hardware.get("cpu" if run.provider == "cpu" else "gpu", "")
    figure.suptitle(f"{short_path(run.model or '')} on {run.provider} ({device})")


def _lines(
    top: "Axes", bottom: "Axes", sizes: Sequence[int], timings: Sequence[Timing], label: str
) -> None:
    rates, lows, highs = (
        [getattr(timing.throughput, part) for timing in timings]
        for part in ("value", "low", "high")
    )
    (drawn,) = top.plot(sizes, rates, "o-", label=label)
    top.vlines(sizes, lows, highs, color=drawn.get_color())
    medians = [timing.p50_ms.value or 0.0 for timing in timings]
    tails = [timing.p90_ms or median for timing, median in zip(timings, medians, strict=True)]
    bottom.plot(sizes, medians, "o-", color=drawn.get_color())
    bottom.vlines(sizes, medians, tails, color=drawn.get_color())
