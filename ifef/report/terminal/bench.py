"""A model's timings, a table for each stage."""

from rich.console import RenderableType

from ifef.core.formatting import count, counted, number
from ifef.inference.timing.rounds import Timing
from ifef.inference.timing.setups import STAGES, Benchmark
from ifef.report.figures.bench import STAGE_TITLES
from ifef.report.terminal.parts import Screen, heading, line, table, warnings
from ifef.report.wording.names import short_path

_HEADERS = ("batch", "threads", "p50 ms", "p90 ms", "p99 ms", "images/s", "noise", "calls")


def render_benchmark(result: Benchmark) -> RenderableType:
    """Return the summary of ``ifef bench``."""
    run, machine = result.run, result.run.hardware
    device = machine.get("gpu", "") if run.provider != "cpu" else machine.get("cpu", "")
    notes = {
        "model": "inputs already on the device" if run.provider != "cpu" else "",
        "host_to_host": "with the copies" if run.provider != "cpu" else "the same on a CPU",
        "pipeline": result.image_source,
    }
    timings = {stage: [getattr(setup, stage) for setup in result.setups] for stage in STAGES}
    stages: list[list[RenderableType]] = [
        [
            heading(STAGE_TITLES[stage], notes[stage]),
            table(
                _HEADERS,
                (
                    (setup.batch_size, setup.threads, *_figures(timing))
                    for setup, timing in zip(result.setups, timings[stage], strict=True)
                ),
                left=(),
            ),
        ]
        for stage in STAGES
    ]
    too_few = any(timing.p99_ms is None for stage in STAGES for timing in timings[stage])
    return Screen(
        heading(
            f"{short_path(run.model or '')} on {run.provider}",
            f"{device}, {counted(int(machine['cores']), 'core')}",
        ),
        *stages,
        _start_up(result),
        [
            line("Times are for a whole batch. Noise is half the range over the rounds."),
            line("p90 needs 10 calls and p99 100: raise --seconds for more.") if too_few else None,
            warnings(result.warnings),
        ],
    )


def _figures(timing: Timing) -> tuple[str, ...]:
    values = (timing.p50_ms.value, timing.p90_ms, timing.p99_ms, timing.throughput.value)
    return (*map(number, values), f"±{timing.noise:.0%}", count(len(timing.times_ms)))


def _start_up(result: Benchmark) -> list[RenderableType]:
    stages = {
        "load ms": "load_ms",
        "engine build ms": "engine_build_ms",
        "first run ms": "first_run_ms",
    }
    if all(setup.engine_build_ms is None for setup in result.setups):
        del stages["engine build ms"]
    rows = (
        (setup.batch_size, setup.threads, *(number(getattr(setup, s)) for s in stages.values()))
        for setup in result.setups
    )
    headers = ("batch", "threads", *stages)
    return [heading("Start-up", "measured once each"), table(headers, rows, left=())]
