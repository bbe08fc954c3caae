"""The terminal summary of ``ifef experiment``: the league table."""

from rich.console import RenderableType

from ifef.core.formatting import change, count
from ifef.report.terminal.parts import (
    Block,
    Screen,
    Unwrapped,
    bullets,
    heading,
    remarks,
    table,
    text,
)
from ifef.report.wording.experiment import mean_and_sd, noise_level, outcome_name, scope
from ifef.training.experiment.result import Experiment


def render_experiment(experiment: Experiment) -> RenderableType:
    """Return each method's figures, its paired changes, and what they amount to."""
    noise = noise_level(experiment)
    return Screen(
        _league(experiment),
        _changes(experiment),
        bullets(m.against_reference.text for m in experiment.methods if m.against_reference),
        remarks([noise, *experiment.notes] if noise else experiment.notes, experiment.warnings),
        Unwrapped("Report: ", text(experiment.out / "report.html", "bold")),
    )


def _league(experiment: Experiment) -> Block:
    rows = (
        (
            method.name,
            mean_and_sd(method.accuracy),
            mean_and_sd(method.worst_cell_accuracy),
            mean_and_sd(method.gaps["eo_gap"]),
            count(method.cost.backbone_passes),
            count(method.cost.fit_cpu_s),
        )
        for method in experiment.methods
    )
    note = "percent, mean ± deviation over seeds" if experiment.seeds[1:] else "percent"
    headers = ("method", "accuracy", "worst cell", "ΔEO", "passes", "CPU s")
    return [heading(scope(experiment), note), table(headers, rows)]


def _changes(experiment: Experiment) -> Block:
    rows = [
        (method.name, change(its.accuracy), change(its.eo_gap), outcome_name(its))
        for method in experiment.methods
        if (its := method.against_reference)
    ]
    if not rows:
        return []
    return [
        heading(f"Against {experiment.methods[0].name}", "points, with 95% intervals"),
        table(("method", "accuracy", "ΔEO", "the gap"), rows, left=(0, 3)),
    ]
