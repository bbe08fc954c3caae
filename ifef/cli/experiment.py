"""``ifef experiment``."""

from pathlib import Path
from typing import Any

import click

from ifef.cli import options
from ifef.cli.train import training_options
from ifef.core.evidence.data_spec import DataSpec


def _seeds(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> list[int]:
    return [click.IntRange(min=0)(text, parameter, context) for text in texts]


@click.command()
@click.option("--data", required=True, metavar="DIR", help="Class folders, split or not.")
@options.data_spec
@click.option(
    "--methods",
    type=options.NAMES,
    default="baseline,bwa",
    help="Each as for ifef train --method. The others are compared with the first.",
)
@click.option(
    "--seeds",
    type=options.NAMES,
    default="42,123,1,2,3",
    callback=_seeds,
    help="Every method is trained once with each.",
)
@options.out("ifef-experiment")
@options.by
@click.option(
    "--split",
    type=click.Choice(["test", "val"]),
    help="The images to score: test unless you are still choosing among methods.",
)
@click.option(
    "--folds", type=int, metavar="K", help="Score train and val together, by cross-validation."
)
@options.switch_off("explain", "Skip saliency, SHAP and counterfactuals.")
@click.option(
    "--explain-samples", type=click.IntRange(min=1), default=100, help="Images to explain a cell."
)
@training_options
@options.as_json
def experiment(
    data: str,
    data_spec: DataSpec,
    methods: tuple[str, ...],
    seeds: list[int],
    out: Path,
    by: tuple[str, ...] | None,
    split: str | None,
    folds: int | None,
    explain: bool,
    explain_samples: int,
    as_json: bool,
    **choices: Any,
) -> None:
    """Train, audit and compare methods over several seeds.

    A run that --out already holds is reused unless its inputs or ifef have changed, so the same
    command resumes, and a longer list of methods or seeds adds to it.

    \b
    Example:
      ifef experiment --data photos --methods baseline,bwa,bwa:noise=0.03
      ifef experiment --data photos --methods baseline,bwa-cell --folds 5
    """
    from ifef.cli.console import show
    from ifef.report.terminal.experiment import render_experiment
    from ifef.training.settings import TrainSettings
    from ifef.workflows.train.experiment import run_experiment

    result = run_experiment(
        data,
        data_spec=data_spec,
        out=out,
        methods=methods,
        seeds=seeds,
        by=by,
        split=split,
        folds=folds,
        explain=explain,
        explain_samples=explain_samples,
        settings=TrainSettings(**choices),
    )
    show(result, render_experiment, as_json=as_json)
