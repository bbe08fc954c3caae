"""Build, describe and extend a dataset, with no model."""
