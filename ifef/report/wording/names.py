"""What runs, rows and groups are called."""

from collections.abc import Mapping
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Terms:
    """The words that depend on the kind of model."""

    noun: str
    """One row."""
    right: str = "right"
    wrong: str = "wrong"
    accuracy: str = "accuracy"
    unanswered: str = "no finite score"
    """In place of a row's prediction, where it has none."""

    @property
    def title(self) -> str:
        """The share of rows that are right, as a heading."""
        return self.accuracy.capitalize()


def terms_of(run: Run) -> Terms:
    """Return a run's words. A table need not be about images."""
    if run.task == "detection":
        return Terms("object", "found", "not found", "recall", "not found")
    return Terms("image" if run.model else "row")


def row_noun(run: Run) -> str:
    """Return what one row is called."""
    return terms_of(run).noun


def levels_name(group: Mapping[str, str]) -> str:
    """Return a group's short name, for a place where the attributes are named already.

    >>> levels_name({"lighting": "low", "background": "simple"})
    'low/simple'
    """
    return "/".join(group.values()) or group_name(group)
