"""Class lists and class maps."""
