from types import SimpleNamespace

import pytest

from ifef.workflows.mitigate.fit import mitigate_audit
from ifef.workflows.mitigate.refit import refit_model
from tests.browser import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def demo(run, tmp_path_factory):
    """One run of ``ifef demo``: its folder and what it printed. Do not change the folder."""
    folder = tmp_path_factory.mktemp("demo") / "my first audit"
    result = run("demo", "--out", folder)
    assert result.exit_code == 0, result.stderr
    return SimpleNamespace(folder=folder, stdout=result.stdout, stderr=result.stderr)


@pytest.fixture(scope="session")
def refit(demo, tmp_path_factory):
    return refit_model(demo.folder, out=tmp_path_factory.mktemp("refit"))


@pytest.fixture(scope="session")
def post_processor(demo):
    return mitigate_audit(demo.folder, method="multiaccuracy")
