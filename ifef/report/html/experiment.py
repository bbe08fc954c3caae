"""An experiment as one page: the methods side by side, then the paper's tables and figures."""

from ifef.audit.explanations.result import HEADLINE_TITLES
from ifef.report.html.charts import experiment as charts
from ifef.report.html.rendering import render
from ifef.report.wording import experiment as wording
from ifef.training.experiment.result import Experiment


def render_experiment(experiment: Experiment) -> str:
    """Return the whole page."""
    return render(
        "experiment.html",
        experiment=experiment,
        wording=wording,
        charts=charts,
        explanation_titles=HEADLINE_TITLES,
    )
