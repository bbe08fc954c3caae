"""The page of ``ifef deploy``."""

from collections.abc import Mapping

from ifef.audit.compare.comparison import in_turns
from ifef.audit.variants import Deployment
from ifef.core.evidence.evidence import Picture
from ifef.report.html.panels import pictures_that_fit
from ifef.report.html.rendering import render
from ifef.report.wording import comparison, deploy


def render_deploy_page(
    deployment: Deployment, pictures: Mapping[int, Picture] | None = None
) -> str:
    """Return ``report.html``. ``pictures`` holds images of the variants' flips, by row."""
    shown = pictures_that_fit(pictures or {}, in_turns([v.comparison for v in deployment.variants]))
    return render(
        "deploy.html", deployment=deployment, pictures=shown, wording=deploy, compared=comparison
    )
