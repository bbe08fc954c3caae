"""What runs, rows and groups are called."""

from collections.abc import Mapping
from pathlib import PureWindowsPath

from ifef.audit.cells.groups import group_name
from ifef.core.evidence.evidence import Run


def short_path(path: str, *, parts: int = 1) -> str:
    """Return the end of a path or a URL, whichever system wrote it.

    >>> short_path("/data/five/test", parts=2)
    'five/test'
    """
    whole = PureWindowsPath(path)
    return "/".join(whole.parts[bool(whole.anchor) :][-parts:]) or path


def subject(run: Run) -> str:
    """Name what was audited: the model, else the table."""
    return short_path(run.model or run.data or "predictions")


def row_noun(run: Run) -> str:
    """Return what one row is called. A table need not be about images."""
    return "image" if run.model else "row"


def levels_name(group: Mapping[str, str]) -> str:
    """Return a group's short name, for a place where the attributes are named already.

    >>> levels_name({"lighting": "low", "background": "simple"})
    'low/simple'
    """
    return "/".join(group.values()) or group_name(group)
