"""A whole audit that needs nothing: a bundled model on scenes that are drawn on the spot."""

from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ifef.audit.report import Report
from ifef.core.errors import InputError
from ifef.core.storage.files import write_file, writing_to
from ifef.data.scenes import CELLS, DEMO_MODEL, TRAINING_SIZES, write_scenes
from ifef.data.scenes.groups import DEMO_DETECTOR, write_groups
from ifef.workflows.audit.model import audit_model
from ifef.workflows.audit_folder import check_audit_folder

_SEED = 0
_SIZES = {"high/simple": 56, "high/complex": 44, "low/simple": 40, "low/complex": 32}
"""As in most real sets, the easy conditions are the common ones."""
_THIN_CELLS = {"dog/low/complex": 12, "person/low/simple": 16}
"""These show how the report marks weak evidence."""
_ROOMS = {"test": 400, "train": 48}
"""The second split is for ``ifef deploy`` to calibrate on."""
_MARK = ".ifef-demo"


@dataclass(frozen=True)
class DemoInputs:
    """Where the demo keeps what it audits, so that other commands can be tried on it."""

    model: Path
    data: Path

    @classmethod
    def within(cls, out: Path, *, detector: bool = False) -> "DemoInputs":
        """Return the places inside a demo's output folder."""
        if detector:
            return cls(out / "inputs" / DEMO_DETECTOR.name, out / "inputs" / "rooms")
        return cls(out / "inputs" / DEMO_MODEL.name, out / "inputs" / "scenes")


def run_demo(out: str | Path, *, detector: bool = False) -> Report:
    """Draw the scenes, audit the bundled model on them, and write all of it to ``out``."""
    out = Path(out)
    inputs = DemoInputs.within(out, detector=detector)
    folder = inputs.data.parent
    check_audit_folder(out, from_model=True, gated=False)
    with writing_to(folder):
        ours = (folder / _MARK).exists()
        if not ours and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(
                f"{folder} was not made by ifef demo, which will not write over it.",
                "Move it away, or choose another --out.",
            )
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARK).touch()
    # A second demo in this folder must not redraw the scenes while this one reads them.
    with FileLock(folder / ".ifef-lock"):
        write_file(inputs.model, (DEMO_DETECTOR if detector else DEMO_MODEL).read_bytes())
        if detector:
            for seed, (split, count) in enumerate(_ROOMS.items(), _SEED):
                write_groups(inputs.data / split, count=count, seed=seed)
            return audit_model(inputs.model, inputs.data, out=out, seed=_SEED)
        sizes = {cell: _SIZES[cell.partition("/")[2]] for cell in CELLS} | _THIN_CELLS
        write_scenes(inputs.data, per_cell=0, seed=_SEED, sizes=sizes)
        rows = (f"{cell.replace('/', ',')}\n" * count for cell, count in TRAINING_SIZES.items())
        write_file(
            training := folder / "training.csv", "".join(["label,lighting,background\n", *rows])
        )
        return audit_model(inputs.model, inputs.data, out=out, train_labels=training, seed=_SEED)
