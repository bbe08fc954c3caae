"""The page of ``ifef deploy``."""

from collections.abc import Mapping

from ifef.audit.variants import Deployment
from ifef.core.evidence.evidence import Picture
from ifef.report.html.panels import pictures_that_fit
from ifef.report.html.rendering import render
from ifef.report.wording import comparison, deploy


def render_deploy_page(
    deployment: Deployment, pictures: Mapping[int, Picture] | None = None
) -> str:
    """Return ``report.html``. ``pictures`` holds images of the variants' flips, by row."""
    rows = (flip.row for variant in deployment.variants for flip in variant.comparison.flips)
    shown = pictures_that_fit(pictures or {}, dict.fromkeys(rows))
    return render(
        "deploy.html", deployment=deployment, pictures=shown, wording=deploy, compared=comparison
    )
