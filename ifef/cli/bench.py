"""``ifef bench``."""

from typing import Any

import click

from ifef.cli import options


def _numbers(ctx: click.Context, param: click.Parameter, names: Any) -> list[int] | None:
    return None if names is None else [click.INT.convert(name, param, ctx) for name in names]


@click.command()
@click.option("--model", type=options.PATH, required=True, metavar="FILE", help="An ONNX file.")
@click.option("--data", metavar="DIR|URL", help="Images to decode, in place of drawn JPEGs.")
@options.data_spec
@click.option(
    "--batch-sizes",
    type=options.NAMES,
    callback=_numbers,
    metavar="1,8,32",
    help="Images a call. By default 1, 8 and 32, or the model's fixed batch.",
)
@click.option(
    "--threads",
    type=options.NAMES,
    callback=_numbers,
    metavar="1,4",
    help="By default every core, and on the CPU also one.",
)
@click.option("--seconds", default=1.0, help="How long each timing runs.")
@options.provider
@click.option(
    "--preprocess", metavar="NAME|FILE", help="The recipe. By default the model's own, or unit."
)
@options.output
@options.out("ifef-bench")
@options.as_json
def bench(as_json: bool, **given: Any) -> None:
    """Measure latency and throughput.

    Times the model alone, host to host, and the whole pipeline from image files.

    \b
    Example:
      ifef bench --model model.onnx --batch-sizes 1,16 --threads 4
    """
    from ifef.cli.console import show, tell
    from ifef.report.terminal.bench import render_benchmark
    from ifef.workflows.deploy.bench import benchmark_model

    show(benchmark_model(**given), render_benchmark, as_json=as_json)
    tell(f"Plot: {given['out'] / 'bench.png'}")
