"""The seam between running a model and judging it."""

from collections.abc import Mapping
from typing import Protocol

from ifef.core.arrays import Floats
from ifef.core.evidence.predictions import Predictions


class Task(Protocol):
    """A kind of model, reduced to tables of one label and one prediction a row."""

    def tables(self, outputs: Mapping[str, Floats], images: Predictions) -> dict[str, Predictions]:
        """Return the tables by name, from what the pipeline kept of each image.

        ``images`` has a row for each row of ``outputs``, with everything but predictions.
        """
