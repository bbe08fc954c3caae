"""``ifef train``."""

from pathlib import Path
from typing import Any

import click

from ifef.cli import options
from ifef.core.evidence.data_spec import DataSpec

_OPTIONS = (
    click.option(
        "--backbone", default="mobilenetv2", metavar="NAME", help="mobilenetv2 or resnet18."
    ),
    click.option(
        "--weights",
        type=options.PATH,
        metavar="FILE",
        help="The backbone's ImageNet weights, in place of their download.",
    ),
    click.option(
        "--fine-tune", type=int, metavar="N", help="Train the backbone's last N blocks too."
    ),
    click.option("--online", is_flag=True, help="Draw fresh augmentations every epoch."),
    click.option("--image-size", type=int, default=224, help="The side of the model's input."),
    click.option("--epochs", type=int, help="The most epochs. The paper's methods: 5."),
    click.option("--batch-size", type=int, help="The paper's methods: 64."),
    click.option(
        "--learning-rate",
        type=float,
        help="The paper's methods: 0.001, or a tenth of that with --fine-tune.",
    ),
    click.option(
        "--patience",
        type=int,
        help="Stop after this many epochs with no better validation loss. The paper's methods: 2.",
    ),
    options.switch_off("cache", "Neither read nor store activations, checkpoints or explanations."),
)


def training_options(command: options.Command) -> options.Command:
    """Add the options that ``experiment`` shares. Their names are ``TrainSettings``'s."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command()
@click.option("--data", required=True, metavar="DIR", help="Class folders, split or not.")
@options.data_spec
@click.option(
    "--method",
    default="baseline",
    metavar="NAME[:OPTION=VALUE]",
    help="baseline, bwa, bwa-cell or another in docs/train.md.",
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
    data_spec: DataSpec,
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
            data,
            data_spec=data_spec,
            out=preview,
            method=method,
            seed=seed,
            by=by,
            settings=settings,
        )
        if out is None:
            show(sheet, render_preview, as_json=as_json)
        else:
            tell(f"Wrote {preview}.")
    if out is not None:
        training = train_model(
            data, data_spec=data_spec, out=out, method=method, seed=seed, by=by, settings=settings
        )
        show(training, render_training, as_json=as_json)
