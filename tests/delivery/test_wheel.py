"""The wheel is all that an installation outside the checkout has."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_every_file_of_the_package_and_runs_alone(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        packed = set(archive.namelist())

    files = (path for path in (ROOT / "ifef").rglob("*") if "__pycache__" not in path.parts)
    assert {path.relative_to(ROOT).as_posix() for path in files if path.is_file()} <= packed
    done = subprocess.run(
        [sys.executable, "-c", "import ifef.cli.main as main; print(main.__file__)"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
        check=True,
    )
    assert Path(done.stdout.strip()).is_relative_to(tmp_path)
