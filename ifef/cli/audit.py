"""``ifef audit``."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from ifef.cli import condition_options, options, task_options

_SECTIONS = {
    "What to audit": ("model", "data", "predictions", "by", "cluster", "classes"),
    "Reading the model": ("class_map", "preprocess", "output", "provider"),
    **task_options.SECTIONS,
    "Reading the labels": ("labels", "file_column", "label_column", "where", "name_pattern"),
    "Reading predictions": ("prediction_column", "score_column"),
    "More conditions": ("attributes", "stress"),
    "The training set": ("train", "train_labels"),
    "Gating": ("gate", "policy", "baseline"),
    "Measuring": (
        *("explain", "explain_samples", "feature_tensor", "embeddings", "notions"),
        *("low_light_below", "complex_above", "canny", "seed"),
    ),
    "Speed": ("cache", "batch_size", "fast_decode", "ray"),
}


class _Sectioned(click.Command):
    """Lists its many options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {param.name: param.get_help_record(ctx) for param in self.get_params(ctx)}
        sections = {title: [rows.pop(name) for name in names] for title, names in _SECTIONS.items()}
        for title, records in {**sections, "Output": list(rows.values())}.items():
            with formatter.section(title):
                formatter.write_dl([record for record in records if record], col_max=24)


@click.command(cls=_Sectioned)
@click.option("--model", type=options.PATH, metavar="FILE", help="An ONNX classifier or detector.")
@click.option("--data", metavar="DIR|URL", help="Class folders, images with a table, or shards.")
@click.option(
    "--predictions",
    type=options.PATH,
    metavar="FILE",
    help="A table of predictions, in place of --model.",
)
@options.by
@options.cluster
@options.classes
@options.class_map
@options.preprocess
@options.output
@task_options.every
@options.provider
@options.data_spec
@click.option("--prediction-column", metavar="NAME", help="The prediction, if not in prediction.")
@click.option("--score-column", metavar="NAME", help="The positive class's score, if not in score.")
@condition_options.attribute
@condition_options.stress
@click.option(
    "--train",
    metavar="DIR|URL",
    help="The model's training images, to weigh causes and find overlap.",
)
@click.option(
    "--train-labels", type=options.PATH, metavar="FILE", help="Their table. It can stand alone."
)
@options.gate
@options.policy
@options.baseline
@options.switch_off("explain", "Skip saliency, SHAP and counterfactuals.")
@click.option(
    "--explain-samples", type=click.IntRange(min=1), default=16, help="Images to explain a cell."
)
@click.option("--feature-tensor", metavar="NAME", help="The penultimate layer, if not found.")
@click.option("--embeddings", is_flag=True, help="Keep each image's features in the table.")
@click.option("--notions", type=options.NAMES, help="Fairness notions: names, all or none.")
@click.option("--low-light-below", default=85.0, help="The brightness, 0-255, where low ends.")
@click.option("--complex-above", default=0.1, help="The edge density where complex starts.")
@click.option(
    "--canny", type=(float, float), metavar="LOW HIGH", default=(50, 150), help="Edge thresholds."
)
@options.seed
@options.switch_off("cache", "Neither read nor store cached results.")
@click.option(
    "--batch-size",
    type=int,
    metavar="N",
    help="Images a call: 32 on a GPU. Halved if it is too many.",
)
@click.option("--fast-decode", is_flag=True, help="Decode large JPEGs at a reduced size.")
@click.option("--ray", metavar="ADDRESS|local", help="Spread the work over a Ray cluster.")
@options.out("ifef-report")
@options.switch_off("images", "Leave photos out of the report, for private data.")
@options.as_json
@click.pass_context
def audit(ctx: click.Context, /, as_json: bool, **given: Any) -> None:
    """Find where a model fails, how surely, and why.

    \b
    Examples:
      ifef audit --model model.onnx --data photos
      ifef audit --model model.onnx --data photos --gate
      ifef audit --predictions scores.csv --by site,camera
      ifef audit --predictions scores.csv --data photos
      ifef audit --model model.onnx --data faces --label-column gender --by race
    """
    from ifef.cli.console import show
    from ifef.report.terminal.audit import render_audit

    workflow = _workflow(given)
    takes = inspect.signature(workflow).parameters
    for param in ctx.command.params:
        typed = ctx.get_parameter_source(param.name or "") is ParameterSource.COMMANDLINE
        # Switching off what would not run anyway is harmless.
        if typed and given.get(param.name or "", False) is not False and param.name not in takes:
            source = "--predictions" if "predictions" in takes else "--model"
            raise click.UsageError(f"{param.opts[0]} does not apply with {source}. Leave it out.")
    report = workflow(**{name: value for name, value in given.items() if name in takes})
    show(report, partial(render_audit, folder=given["out"]), as_json=as_json)
    if given["gate"] or given["policy"] is not None:
        options.exit_with(report.verdict)


def _workflow(given: dict[str, Any]) -> Callable[..., Any]:
    from ifef.data.sources.boxes.results import is_results_file

    if given["model"] is None and given["predictions"] and is_results_file(given["predictions"]):
        given["model"], given["predictions"] = given["predictions"], False
        if given["data"] is None:
            raise click.UsageError("A detector's results need --data, which has the annotations.")
    elif given["predictions"] is not None:
        from ifef.workflows.audit.predictions.job import audit_predictions

        return audit_predictions
    if given["model"] is None or given["data"] is None:
        raise click.UsageError("Give --model and --data, or --predictions.")
    from ifef.workflows.audit.model import audit_model

    return audit_model
