"""Signs that a table of predictions was written wrongly."""

import difflib

import numpy as np

from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark


def table_warnings(predictions: Predictions, *, repeats_matter: bool) -> list[str]:
    """Return warnings on what is more likely a fault of the table than of the model."""
    warnings, classes = [], np.array(predictions.classes, dtype=object)
    said = np.bincount(predictions.y_pred - NO_PREDICTION, minlength=len(classes) + 1)
    if said[0]:
        warnings.append(
            f"No prediction in {counted(int(said[0]), 'row')}; each counts as an error."
        )
    is_true = np.bincount(predictions.y_true, minlength=len(classes)) > 0
    never_said, never_true = classes[is_true & (said[1:] == 0)], classes[~is_true & (said[1:] > 0)]
    if len(never_said) and len(never_true) and predictions.probabilities is None:
        lead = (
            f"{listing(never_said, most=3)} is never predicted, and {listing(never_true, most=3)} "
            "is never a label."
        )
        warnings.append(Remark(lead, "If they are one class, spell them alike."))
    elif 0 < len(never_said) <= 20 and len(classes) <= 1000:
        for name in never_said:
            if alike := difflib.get_close_matches(name, classes[said[1:] > 0], n=1, cutoff=0.85):
                warnings.append(f"The label {name!r} is never predicted: is it {alike[0]!r}?")
    if predictions.files is not None and repeats_matter:
        hashes = np.fromiter(map(hash, predictions.files), np.int64, len(predictions))
        hashes = np.sort(hashes[hashes != hash("")])
        if repeats := int(np.count_nonzero(hashes[1:] == hashes[:-1])):
            detail = "Repeats make the intervals too narrow: keep one row, or --cluster the files."
            warnings.append(Remark(f"A file is named again in {counted(repeats, 'row')}.", detail))
    return warnings
