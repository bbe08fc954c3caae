"""``ifef train``."""

from pathlib import Path
from typing import Any

import click

from ifef.cli import options
from ifef.cli.training_options import training_options


@click.command()
@click.option("--data", required=True, metavar="DIR", help="Class folders, split or not.")
@click.option(
    "--method",
    default="baseline",
    metavar="NAME[:OPTION=VALUE]",
    help="baseline, bwa, bwa-cell or another in docs/training.md.",
)
@click.option("--out", type=options.PATH, metavar="M.onnx", help="The model to write.")
@click.option(
    "--preview",
    type=options.PATH,
    metavar="SHEET.png",
    help="Write a sheet of augmented images. Without --out, nothing is trained.",
)
@click.option("--seed", type=click.IntRange(min=0), default=42, help="Seeds the whole run.")
@options.by
@training_options
@options.as_json
def train(
    data: str,
    method: str,
    out: Path | None,
    preview: Path | None,
    seed: int,
    by: tuple[str, ...] | None,
    as_json: bool,
    **choices: Any,
) -> None:
    """Train a model and export it to ONNX.

    An interrupted run goes on where it stopped when the command is given again.

    \b
    Example:
      ifef train --data photos --method bwa --out model.onnx
      ifef audit --model model.onnx --data photos
    """
    from ifef.cli.console import show, tell
    from ifef.report.terminal.train import render_preview, render_training
    from ifef.training.settings import TrainSettings
    from ifef.workflows.train.job import preview_method, train_model

    if out is None and preview is None:
        raise click.UsageError("Give --out M.onnx to train, or --preview SHEET.png to look first.")
    settings = TrainSettings(**choices)
    if preview is not None:
        sheet = preview_method(
            data, out=preview, method=method, seed=seed, by=by, settings=settings
        )
        if out is None:
            show(sheet, render_preview, as_json=as_json)
        else:
            tell(f"Wrote {preview}.")
    if out is not None:
        training = train_model(data, out=out, method=method, seed=seed, by=by, settings=settings)
        show(training, render_training, as_json=as_json)
