"""``ifef inspect``."""

from pathlib import Path

import click

from ifef.cli import options
from ifef.core.evidence.data_spec import DataSpec


@click.command()
@click.argument("data", metavar="DIR")
@options.data_spec
@options.by
@click.option(
    "--min-images", type=click.IntRange(min=1), help="Fewer make a cell rare.  [default: 30]"
)
@click.option(
    "--label-for",
    type=options.PATH,
    metavar="AUDIT_DIR",
    help="List the photos of DIR whose labels would settle this audit.",
)
@click.option("--budget", type=click.IntRange(min=1), help="With --label-for: the most to list.")
@click.option(
    "--out",
    type=options.PATH,
    metavar="FILE",
    help="With --label-for: the list.  [default: to-label.csv]",
)
@options.seed
@options.as_json
def inspect(
    data: str,
    data_spec: DataSpec,
    by: tuple[str, ...] | None,
    min_images: int | None,
    label_for: Path | None,
    budget: int | None,
    out: Path | None,
    seed: int,
    as_json: bool,
) -> None:
    """Show a dataset's cells, coverage and weights.

    \b
    Examples:
      ifef inspect photos
      ifef inspect photos --by lighting,camera
      ifef inspect unlabelled --label-for ifef-report --budget 200
    """
    from ifef.audit.cells.counts import FEW_IMAGES
    from ifef.cli.console import show, tell
    from ifef.report.terminal.inspect import render_inspection, render_shortlist
    from ifef.workflows.arguments import refuse_flags

    if label_for is None:
        from ifef.workflows.datasets.inspect import inspect_dataset

        refuse_flags({"--budget": budget, "--out": out}, because="without --label-for")
        inspection = inspect_dataset(
            data, data_spec=data_spec, by=by, min_images=min_images or FEW_IMAGES
        )
        show(inspection, render_inspection, as_json=as_json)
        return
    from ifef.workflows.datasets.shortlist import shortlist_photos

    refuse_flags({"--by": by, "--min-images": min_images}, because="with --label-for")
    out = out or Path("to-label.csv")
    shortlist = shortlist_photos(
        data, label_for, data_spec=data_spec, budget=budget, out=out, seed=seed
    )
    show(shortlist, render_shortlist, as_json=as_json)
    if shortlist.photos:
        tell(f"List: {out}")
