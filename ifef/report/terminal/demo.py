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
    steps = {
        "Open the report, and click on the orange cell": str(folder / "report.html"),
        "Gate on it as CI would; a fail exits 1": shlex.join(["ifef", "gate", str(folder)]),
        "Mend the weakness, and prove it on unseen scenes": shlex.join(
            ["ifef", "mitigate", str(folder)]
        ),
        "Cut the same scenes another way": shlex.join(
            ["ifef", "audit", *inputs, "--by", "lighting"]
        ),
        "Audit your own model, on a folder with one sub-folder a class": (
            "ifef audit --model model.onnx --data photos"
        ),
    }
    return Group(
        render_audit(report.at(folder)),
        line(),
        line("This model was trained with almost no chairs in dark, cluttered rooms."),
        line(),
        heading("Try next"),
        *(
            part
            for step, words in steps.items()
            for part in (line(step, ":"), Unwrapped("  ", words))
        ),
    )
