"""Refusing, before any work, an ``--out`` that would destroy an input or an audit."""

import os
from collections.abc import Iterable
from pathlib import Path

from ifef.core.errors import InputError
from ifef.core.evidence.evidence import EVIDENCE_FILE


def same_place(first: str | Path, second: str | Path) -> bool:
    """Whether two paths lead to one file or folder that exists."""
    try:
        return Path(first).samefile(second)
    except (OSError, ValueError):
        return False


def refuse_overwriting_audit(out: Path) -> None:
    """Refuse an audit's folder: writing a folder removes what ifef wrote there before."""
    if os.path.lexists(out / EVIDENCE_FILE):
        raise InputError(
            f"{out} holds an audit, which this would replace.", "Choose another --out."
        )


def refuse_overwriting_baseline(baseline: str | Path | None, out: str | Path | None) -> None:
    """Refuse to write over the baseline: a failed gate would pass when it is run again."""
    if baseline is not None and out is not None and same_place(baseline, out):
        raise InputError(
            f"{out} is both --baseline and --out, so this audit would replace the one that it is "
            "judged against.",
            "Choose another --out.",
        )


def check_csv(out: Path, *, inputs: Iterable[object]) -> None:
    """Refuse a path that is no CSV file, or is one of ``inputs``, which may be tables in memory."""
    if any(isinstance(each, str | Path) and same_place(out, each) for each in inputs):
        raise InputError(f"--out {out} would replace an input.", "Name another file.")
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"The result is CSV, but --out is {out}.", "Name a .csv file.")
