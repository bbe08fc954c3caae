"""Datasets as they are published: their splits, images, labels and metadata."""

from ifef.data.datasets.dataset import Dataset
from ifef.data.datasets.discovery import open_dataset
from ifef.data.datasets.layout import find_splits

__all__ = ["Dataset", "find_splits", "open_dataset"]
