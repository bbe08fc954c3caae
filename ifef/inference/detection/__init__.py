"""Object detectors: reading their outputs, and reducing them to a table of objects."""
