"""``ifef deploy``."""

from typing import Any

import click

from ifef.cli import options, task_options


@click.command()
@click.option(
    "--model", type=options.PATH, required=True, metavar="FILE", help="The fp32 reference."
)
@click.option("--data", required=True, metavar="DIR|URL", help="The images to audit.")
@options.data_spec
@click.option(
    "--variants",
    type=options.NAMES,
    required=True,
    help="Each is a provider (cpu, cuda, tensorrt), a colon, and fp32, fp16, int8 or an ONNX file.",
)
@click.option(
    "--calibration",
    metavar="DIR|URL",
    help="Images for int8 builds. By default, the dataset's train or val split.",
)
@options.by
@options.cluster
@options.classes
@options.class_map
@options.preprocess
@options.output
@task_options.every
@options.provider
@options.gate
@options.policy
@click.option("--require-all", is_flag=True, help="A gate that every variant must pass.")
@click.option("--low-light-below", default=85.0, help="The brightness, 0-255, where low ends.")
@click.option("--complex-above", default=0.1, help="The edge density where complex starts.")
@click.option(
    "--canny", type=(float, float), metavar="LOW HIGH", default=(50, 150), help="Edge thresholds."
)
@options.switch_off("cache", "Neither read nor store cached results.")
@options.seed
@options.out("ifef-deploy")
@options.switch_off("images", "Leave photos out of the report, for private data.")
@options.as_json
def deploy(as_json: bool, **given: Any) -> None:
    """Show what fp16, int8 or TensorRT does to each cell.

    Every variant is compared with the model itself, which runs on --provider. A variant passes if
    it loses little accuracy, and keeps --policy where one is given. A gate passes if any does,
    apart from the model itself.

    \b
    Examples:
      ifef deploy --model model.onnx --data photos --variants cpu:fp32,cpu:int8
      ifef deploy --model model.onnx --data photos --variants cpu:mine.onnx --gate
    """
    from ifef.cli.console import show, tell
    from ifef.report.terminal.deploy import render_deployment
    from ifef.workflows.deploy import audit_deployment

    deployment = audit_deployment(**given)
    show(deployment, render_deployment, as_json=as_json)
    tell(f"Report: {given['out'] / 'report.html'}")
    if given["gate"] or given["require_all"] or given["policy"] is not None:
        options.exit_with(deployment.verdict)
