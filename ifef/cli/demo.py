"""``ifef demo``."""

from functools import partial
from pathlib import Path

import click

from ifef.cli import options


@click.command()
@click.option("--detector", is_flag=True, help="Audit a detector, on rooms with several objects.")
@options.out("ifef-demo")
@options.as_json
def demo(detector: bool, out: Path, as_json: bool) -> None:
    """Audit a bundled model on drawn scenes, with no download.

    The model was trained with almost no chairs in dark, cluttered rooms, and the detector with
    almost no dark rooms. The audit is not told so, and has to find it.

    \b
    Examples:
      ifef demo --out first-audit
      ifef demo --detector --out detector-demo
    """
    from ifef.cli.console import show
    from ifef.report.terminal.demo import render_demo
    from ifef.workflows.audit.demo import DemoInputs, run_demo

    inputs = DemoInputs.within(out, detector=detector)
    render = partial(render_demo, folder=out, model=inputs.model, data=inputs.data)
    show(run_demo(out, detector=detector), render, as_json=as_json)
