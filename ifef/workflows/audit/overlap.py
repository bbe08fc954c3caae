"""Warnings that an audit's rows are in the training set too, which flatters the model."""

from collections.abc import Mapping, Sequence

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints, Texts
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import counted, escape_controls, percent
from ifef.core.remarks import Remark
from ifef.data.datasets.pooling import column_text
from ifef.data.images.decode import Photo
from ifef.data.images.duplicates import fingerprint, group_duplicates

_WORDS = 8
_REMEDY = "Take them out of one of the two sets."


class Fingerprints:
    """Each picture's perceptual hash, as 32-bit words that the scoring cache can keep."""

    names = tuple(f"fingerprint_{word}" for word in range(_WORDS))
    key = "fingerprint"

    def measure(self, photos: Sequence[Photo], boxes: Sequence[Floats | None]) -> Floats:
        packed = (fingerprint(each.pixels).to_bytes(4 * _WORDS, "big") for each in photos)
        return np.array([np.frombuffer(each, ">u4") for each in packed], dtype=np.float64)

    def attributes(self, numbers: Mapping[str, Floats]) -> dict[str, Categorical]:
        return {}


def same_pictures(
    audit: Predictions, training: Predictions, prints: tuple[Floats, Floats]
) -> list[Remark]:
    """Find audited images with a training image's bytes, or its picture resized or saved again.

    ``prints`` holds what ``Fingerprints`` measured on the rows of each table.
    """
    assert audit.digests is not None
    assert training.digests is not None
    words = np.concatenate(prints[::-1]).astype(">u4")
    numbers = [int.from_bytes(row.tobytes(), "big") for row in words]
    first = group_duplicates(numbers, np.r_[training.digests, audit.digests])[len(training) :]
    return _warning(audit, np.where(first < len(training), first, -1), training.files, "are also")


def same_paths(evidence: Evidence, training: Predictions, folder: str) -> list[Remark]:
    """With no images to compare, find audited files that the table in ``folder`` names."""
    audit = evidence.predictions
    if audit.files is None or training.files is None:
        return []
    row_of = {file: row for row, file in enumerate(training.files.tolist())}
    place, prefixes = (evidence.run.data or "").replace("\\", "/"), [""]
    if evidence.run.model:
        # 1.jpg of the test folder is not 1.jpg of a table that lies beside the training images.
        below = f"{place}/".removeprefix(folder.replace("\\", "/") + "/")
        prefixes = [f"{place}/", below]
    found = [max(row_of.get(start + file, -1) for start in prefixes) for file in audit.files]
    return _warning(audit, np.array(found), None, "are also, by their names,")


def _warning(audit: Predictions, twins: Ints, names: Texts | None, verb: str) -> list[Remark]:
    shared = twins >= 0
    if not shared.any():
        return []
    row = int(shared.argmax())
    example = "" if audit.files is None else escape_controls(audit.files[row])
    example += "" if names is None else f" is {escape_controls(names[twins[row]])}"
    lead = (
        f"{np.count_nonzero(shared):,} of the {len(audit):,} audited images {verb} in the "
        f"training set ({example}), which flatters the model."
    )
    return [Remark(lead, f"{_accuracies(audit, shared)}{_REMEDY}")]


def same_clusters(evidence: Evidence, training: Predictions) -> list[Remark]:
    """Find people, or whatever ``--cluster`` marks, who are in both sets."""
    name, audit = evidence.cluster, evidence.predictions
    if name not in (*training.attributes, *training.scores) or name is None:
        return []
    here, there = (column_text(table, name) for table in (audit, training))
    both = set(here) & set(there) - {"", MISSING}
    if not both:
        return []
    shared = np.array([value in both for value in here])
    lead = f"The training set shares {counted(len(both), 'value')} of {name} with the audit"
    return [Remark(f"{lead}, which may flatter the model.", _accuracies(audit, shared) + _REMEDY)]


def _accuracies(audit: Predictions, shared: Bools) -> str:
    if shared.all():
        return ""
    seen, unseen = (percent(audit.correct[rows].mean()) for rows in (shared, ~shared))
    return f"It gets {seen} of those right, and {unseen} of the others. "
