"""``ifef compare``."""

from pathlib import Path

import click

from ifef.cli import options


@click.command()
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH)
@options.out("ifef-compare")
@options.switch_off("images", "Leave photos out of the report, for private data.")
@options.as_json
def compare(before: Path, after: Path, out: Path, images: bool, as_json: bool) -> None:
    """Compare two audit folders of the same images, image by image.

    Shows the change in each cell with a paired interval, and the images that flipped.

    \b
    Example:
      ifef compare audit-of-old-model audit-of-new-model
    """
    from ifef.cli.console import show, tell
    from ifef.report.terminal.comparison import render_comparison
    from ifef.workflows.audit.compare import compare_audits

    show(compare_audits(before, after, out=out, images=images), render_comparison, as_json=as_json)
    tell(f"Report: {out / 'comparison.html'}")
