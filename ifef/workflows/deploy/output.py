"""The folder that ``ifef deploy`` writes."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from ifef.audit.variants import Deployment
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Picture
from ifef.core.storage.folders import check_folder, write_folder
from ifef.core.storage.records import to_json
from ifef.workflows.overwriting import refuse_overwriting_audit

_REPORTS = ("deploy.json", "report.html", "summary.md", "preprocess.json")


def check_output(folder: Path, built: Iterable[str], *, inputs: Iterable[Path]) -> None:
    """Refuse a folder that cannot be written, or where writing would remove one of the inputs."""
    refuse_overwriting_audit(folder)
    check_folder(folder, [*_REPORTS, *built])
    for file in inputs:
        if file.resolve().parent != folder.resolve():
            continue
        try:
            check_folder(folder, [file.resolve().name])
        except InputError:
            continue  # It is the user's own file, which ifef never touches.
        raise InputError(
            f"{file} is from an earlier run, whose files this one would replace.",
            "Choose another --out, or copy that file elsewhere.",
        )


def write_output(
    folder: Path, deployment: Deployment, pictures: Mapping[int, Picture], *, built: Sequence[Path]
) -> None:
    """Write the reports and the built models, all or none."""
    from ifef.report.html.deploy import render_deploy_page
    from ifef.report.markdown.deploy import render_deploy_summary

    reports = (
        to_json(deployment),
        render_deploy_page(deployment, pictures),
        render_deploy_summary(deployment),
        to_json(deployment.reference.run.preprocess),
    )
    models = {file.name: partial(shutil.copyfile, file) for file in built}
    write_folder(folder, {**dict(zip(_REPORTS, reports, strict=True)), **models})
