"""Matching the objects of two detectors' audits, and comparing their false alarms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from ifef.core.arrays import Ints
from ifef.core.errors import InputError
from ifef.core.evidence.detections import Detected, Detections
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.core.remarks import Remark
from ifef.stats.boxes import match_boxes
from ifef.stats.intervals import ALPHA

_SAME_OBJECT = 0.8
"""The IoU that a box keeps when it is rounded to another format's pixels, unless it is tiny."""


@dataclass(frozen=True, eq=False)
class PairedObjects:
    """What two audits of detectors share."""

    rows: tuple[Ints, Ints]
    """Each shared object's row, before and after."""
