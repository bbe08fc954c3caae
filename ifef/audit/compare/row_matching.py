"""Matching the rows of two audits of the same images."""

from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Bools, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import counted, stored_text


@dataclass(frozen=True, eq=False)
class Pairing:
    """The rows that two audits share, in one order."""

    before: Predictions
    after: Predictions
    rows: Ints
    """Their positions in the later audit."""
    unmatched: int
    """Rows that only one audit has, or whose image or label differs."""
    warnings: tuple[str, ...]

    @property
    def identical(self) -> bool:
        """Whether both gave the same scores and predictions, which shows them to be one model.

        Scores alone do not: a table's predictions may come from another threshold on them.
        """
        first, second = self.before.probabilities, self.after.probabilities
        return (
            first is not None
            and second is not None
            and self.before.classes == self.after.classes
            and np.array_equal(self.before.y_pred, self.after.y_pred)
            and np.array_equal(first, second, equal_nan=True)
        )


def pair_rows(before: Evidence, after: Evidence) -> Pairing:
    """Match rows by file name, or by position in tables that have none."""
    old, new = before.predictions, after.predictions
    sources = f"{before.run.data or 'the first audit'} and {after.run.data or 'the second'}"
    by_name = old.files is not None and new.files is not None
    old_rows, new_rows = _match(old, new, sources)
    renumbered = np.array([_position(new.classes, name) for name in old.classes])
    same = renumbered[old.y_true[old_rows]] == new.y_true[new_rows]
    if not by_name:
        _check_order(before, after, same, sources)
    if old.digests is not None and new.digests is not None:
        same &= old.digests[old_rows] == new.digests[new_rows]
    if not same.any():
        raise InputError(
            f"The audits of {sources} share no image with the same name, content and label.",
            "Audit both models on the same data.",
        )
    reasons = {
        "only in the earlier audit": len(old) - len(old_rows),
        "only in the later audit": len(new) - len(new_rows),
        "whose image or label changed": int(np.count_nonzero(~same)),
    }
    warnings = tuple(
        f"The comparison leaves out {counted(count, 'row')} {reason}."
        for reason, count in reasons.items()
        if count
    )
    rows = new_rows[same]
    return Pairing(old.take(old_rows[same]), new.take(rows), rows, sum(reasons.values()), warnings)


def _check_order(before: Evidence, after: Evidence, same_label: Bools, sources: str) -> None:
    """Refuse to pair by position rows that are not alike. Tables are often sorted by label."""
    old, new = before.predictions.attributes, after.predictions.attributes
    alike = {"labels": same_label}
    for name in (*after.by, *before.by):
        if name in old and name in new:
            alike[f"values of {name}"] = old[name].values() == new[name].values()
    for what, same in alike.items():
        if not same.all():
            raise InputError(
                f"The rows of {sources} have no file names, and their {what} differ at row "
                f"{int(same.argmin()) + 1:,}.",
                "Add a file column to both tables.",
            )


def _position(classes: tuple[str, ...], name: str) -> int:
    return classes.index(name) if name in classes else -1


def _match(old: Predictions, new: Predictions, sources: str) -> tuple[Ints, Ints]:
    if old.files is None or new.files is None or np.array_equal(old.files, new.files):
        if len(old) != len(new):
            raise InputError(
                f"The audits of {sources} have {len(old):,} and {len(new):,} rows, and no file "
                "names to match them by.",
                "Add a file column to both tables.",
            )
        return np.arange(len(old)), np.arange(len(new))
    places = {stored_text(file): row for row, file in enumerate(old.files)}
    if len(places) < len(old) or len(set(new.files)) < len(new):
        raise InputError(
            f"The rows of {sources} cannot be matched, because file names repeat.",
            "Give every row a name of its own.",
        )
    found = np.array([places.get(stored_text(file), -1) for file in new.files])
    return found[found >= 0], np.flatnonzero(found >= 0)
