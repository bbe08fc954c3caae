"""A table of predictions from any system, read as evidence."""

from ifef.data.predictions.reading import read_predictions

__all__ = ["read_predictions"]
