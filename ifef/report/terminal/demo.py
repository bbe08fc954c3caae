"""The demo's audit, and what to try after it."""

import shlex
from pathlib import Path

from rich.console import Group, RenderableType

from ifef.audit.report import Report
from ifef.report.terminal.audit import render_audit
from ifef.report.terminal.parts import Unwrapped, heading, line


def render_demo(report: Report, *, folder: Path, model: Path, data: Path) -> RenderableType:
    """Return the audit's summary, followed by commands that work as they are printed."""
    inputs = ["--model", str(model), "--data", str(data)]
    if report.detection:
        lacked = "This detector was trained with almost no dark rooms."
        title, words = (
            "See what int8 does to its recall",
            ["deploy", *inputs, "--variants", "cpu:int8"],
        )
        own = "Audit your own detector, on COCO, VOC or YOLO annotations"
    else:
        lacked = "This model was trained with almost no chairs in dark, cluttered rooms."
        title, words = "Mend the weakness, and prove it on unseen scenes", ["mitigate", str(folder)]
        own = "Audit your own model, on a folder with one sub-folder a class"
    steps = {
        "Open the report, and click on an orange box": str(folder / "report.html"),
        "Gate on it as CI would; a fail exits 1": shlex.join(["ifef", "gate", str(folder)]),
        title: shlex.join(["ifef", *words]),
        "Cut the same scenes another way": shlex.join(
            ["ifef", "audit", *inputs, "--by", "lighting"]
        ),
        own: "ifef audit --model model.onnx --data photos",
    }
    return Group(
        render_audit(report.at(folder)),
        line(),
        line(lacked),
        line(),
        heading("Try next"),
        *(
            part
            for step, words in steps.items()
            for part in (line(step, ":"), Unwrapped("  ", words))
        ),
    )
