"""``ifef tagger``."""

import shlex
from pathlib import Path

import click

from ifef.cli import options


@click.command()
@click.argument("phrases", nargs=-1, required=True)
@click.option(
    "--out", type=options.PATH, default="tagger.onnx", metavar="FILE", help="Where to write."
)
@click.option(
    "--weights", type=options.PATH, metavar="DIR", help="SigLIP's files, in place of a download."
)
def tagger(phrases: tuple[str, ...], out: Path, weights: Path | None) -> None:
    """Build a model that sorts photos by a few phrases, for audit --attribute.

    Each phrase is a level, or is LEVEL=PHRASE. The first run downloads SigLIP (800 MB). No photo
    or phrase leaves this machine.

    \b
    Examples:
      ifef tagger indoors outdoors --out scene.onnx
      ifef tagger "wet=in rain" "wet=in snow" "dry=in dry weather"
    """
    from ifef.cli.console import show
    from ifef.core.formatting import listing
    from ifef.report.terminal.parts import Screen, Unwrapped, line
    from ifef.workflows.taggers.words import build_tagger

    attribute = shlex.quote(f"{out.stem}={out}")
    show(
        build_tagger(phrases, out, weights=weights),
        lambda levels: Screen(
            [
                line(f"Wrote {out}, with the levels {listing(levels)}."),
                line("Every photo gets the nearest of them, so check the report's sample photos:"),
                Unwrapped(f"  ifef audit --model MODEL --data DIR --attribute {attribute}"),
            ]
        ),
        as_json=False,
    )
