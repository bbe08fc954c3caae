"""``ifef prepare``."""

from pathlib import Path
from typing import Any

import click

from ifef.cli import options


@click.command()
@click.argument("kind", metavar="open-images|voc|coco|folder")
@click.argument("source", type=options.PATH, required=False)
@click.option("--out", type=options.PATH, required=True, metavar="DIR", help="A new folder.")
@click.option(
    "--classes", metavar="FILE|a,b,c", help="The classes to keep. new=old+other renames or merges."
)
@options.data_spec
@click.option("--per-class", type=click.IntRange(min=1), help="The most images of one class.")
@click.option("--subsets", type=options.NAMES, help="The source's own parts to use, if not all.")
@click.option(
    "--several",
    type=click.Choice(["largest", "skip"]),
    default="largest",
    help="For a photo of several classes: take one twice the others' size, or skip it.",
)
@click.option("--min-area", default=0.02, help="The least share of a photo that its object covers.")
@click.option("--crop", is_flag=True, help="Cut each object out, with a margin.")
@click.option("--shares", default="70,15,15", metavar="A,B,C", help="Of train, val and test.")
@click.option("--cluster", metavar="COLUMN", help="Keeps related images in one split.")
@click.option("--mirror", metavar="URL", help="Download from here, not the official servers.")
@options.seed
@options.as_json
def prepare(kind: str, source: Path | None, as_json: bool, **given: Any) -> None:
    """Build a split dataset from Open Images, VOC, COCO or folders.

    With no SOURCE, open-images downloads the chosen classes, and resumes if it is stopped.

    \b
    Examples:
      ifef prepare folder photos --out dataset
      ifef prepare voc VOCdevkit --classes cat,dog,table=diningtable --out dataset
      ifef prepare open-images --classes cat,dog --per-class 500 --out dataset
    """
    from ifef.cli.console import show
    from ifef.report.terminal.prepare import render_preparation
    from ifef.workflows.datasets.prepare import prepare_dataset

    show(prepare_dataset(kind, source, **given), render_preparation, as_json=as_json)
