"""Matching the rows of two audits of the same images."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ifef.audit.detection.pairing import pair_detectors
from ifef.core.arrays import Bools, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import counted, stored_text

_LEAST_SHARED = 0.1
"""Audits that share less than this part of the larger one are of different data."""


@dataclass(frozen=True, eq=False)
class Pairing:
    """The rows that two audits share, in one order."""

    before: Predictions
    after: Predictions
    earlier_rows: Ints
    """Their positions in the earlier audit."""
    rows: Ints
    """Their positions in the later audit."""
    lost: tuple[Bools, Bools]
    """Each audit's rows that have no match, and that the other did not set aside on purpose."""
    warnings: tuple[str, ...]
    same_boxes: bool = False
    """Whether two detectors gave the very same boxes."""

    @property
    def unmatched(self) -> int:
        """The rows with no match. One that was renamed or changed is in both audits, once."""
        return max(int(side.sum()) for side in self.lost)

    @property
    def identical(self) -> bool:
        """Whether both gave the same scores and predictions, which shows them to be one model.

        Scores alone do not: a table's predictions may come from another threshold on them.
        """
        first, second = self.before.probabilities, self.after.probabilities
        return self.same_boxes or (
            first is not None
            and second is not None
            and self.before.classes == self.after.classes
            and np.array_equal(self.before.y_pred, self.after.y_pred)
            and np.array_equal(first, second, equal_nan=True)
        )


def pair_rows(before: Evidence, after: Evidence) -> Pairing:
    """Match rows by file name and then by content, or by position in tables that have no names.

    For detectors, the photos are matched so, and then each photo's objects by their boxes.
    """
    old, new = before.predictions, after.predictions
    sources = f"{before.run.data or 'the first audit'} and {after.run.data or 'the second'}"
    boxes = pair_detectors(before, after, partial(_match, sources=sources))
    old_rows, new_rows = boxes.rows if boxes else _match(old, new, sources)
    renumbered = np.array([_position(new.classes, name) for name in old.classes])
    same = renumbered[old.y_true[old_rows]] == new.y_true[new_rows]
    if old.files is None or new.files is None:
        _check_order(before, after, same, sources)
    if old.digests is not None and new.digests is not None:
        same &= old.digests[old_rows] == new.digests[new_rows]
    changed, old_rows, new_rows = int(np.sum(~same)), old_rows[same], new_rows[same]
    lost = (_lost(old, old_rows, after), _lost(new, new_rows, before))
    old_lost, new_lost = (int(side.sum()) for side in lost)
    shared, most = len(new_rows), len(new_rows) + max(old_lost, new_lost)
    if not shared or shared < _LEAST_SHARED * most:
        noun = "object" if boxes else "image"
        few = f"only {shared:,} of {most:,} {noun}s" if shared else f"no {noun}"
        raise InputError(
            f"The audits of {sources} share {few} with the same name, content and label.",
            "Audit both models on the same data, and spell the file names alike.",
        )
    reasons = {
        "only in the earlier audit": old_lost - changed,
        "only in the later audit": new_lost - changed,
        "whose image or label changed": changed,
        "that one model was trained on": len(old) + len(new) - 2 * shared - old_lost - new_lost,
    }
    warnings = tuple(
        f"The comparison leaves out {counted(count, 'row')} {reason}."
        for reason, count in reasons.items()
        if count > 0
    )
    warnings, same_boxes = (warnings + boxes.warnings, boxes.same) if boxes else (warnings, False)
    sides = old.take(old_rows), new.take(new_rows)
    return Pairing(*sides, old_rows, new_rows, lost, warnings, same_boxes)


def _lost(own: Predictions, matched: Ints, other: Evidence) -> Bools:
    lost = np.ones(len(own), dtype=bool)
    lost[matched] = False
    if other.left_out and own.files is not None:
        aside = {stored_text(each.file) for each in other.left_out}
        lost[lost] = [stored_text(file) not in aside for file in own.files[lost]]
    return lost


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
    old_keys, new_keys = ([stored_text(file) for file in files] for files in (old.files, new.files))
    if len(set(old_keys)) < len(old) or len(set(new_keys)) < len(new):
        raise InputError(
            f"The rows of {sources} cannot be matched, because file names repeat.",
            "Give every row a name of its own.",
        )
    found = _find(new_keys, old_keys)
    if old.digests is not None and new.digests is not None:
        free, renamed = np.setdiff1d(np.arange(len(old)), found), found < 0
        twins = _find(new.digests[renamed].tolist(), old.digests[free].tolist())
        found[renamed] = np.append(free, -1)[twins]
    return found[found >= 0], np.flatnonzero(found >= 0)


def _find(keys: Sequence[Hashable], among: Sequence[Hashable]) -> Ints:
    """Return each key's place, or -1 unless both lists have it exactly once."""
    places, times = {key: row for row, key in enumerate(among)}, Counter([*keys, *among])
    return np.array([places.get(key, -1) if times[key] == 2 else -1 for key in keys], np.int64)
