"""Drawn rooms with their annotations, for the detectors' tests."""

import json

import pytest

from ifef import audit_model
from ifef.data.scenes.groups import DEMO_DETECTOR, write_groups


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    """40 rooms and their instances.json. Do not change it."""
    folder = tmp_path_factory.mktemp("rooms")
    write_groups(folder, count=40, seed=5)
    return folder


@pytest.fixture
def instances(rooms):
    return json.loads((rooms / "instances.json").read_text())


@pytest.fixture(scope="session")
def audited(rooms, tmp_path_factory):
    """The bundled detector's report on the rooms, and its folder."""
    out = tmp_path_factory.mktemp("audit")
    return audit_model(DEMO_DETECTOR, rooms, out=out, explain_samples=6), out
