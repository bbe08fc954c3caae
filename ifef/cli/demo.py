"""``ifef demo``."""

from functools import partial
from pathlib import Path

import click

from ifef.cli import options


@click.command()
@options.out("ifef-demo")
@options.as_json
def demo(out: Path, as_json: bool) -> None:
    """Audit a bundled model on drawn scenes, with no download.

    The model was trained with almost no chairs in dark, cluttered rooms. The audit is not told
    so, and has to find it.

    \b
    Example:
      ifef demo --out first-audit
    """
    from ifef.cli.console import show
    from ifef.report.terminal.demo import render_demo
    from ifef.workflows.audit.demo import DemoInputs, run_demo

    inputs = DemoInputs.within(out)
    render = partial(render_demo, folder=out, model=inputs.model, data=inputs.data)
    show(run_demo(out), render, as_json=as_json)
