"""Running a model over a dataset, on one machine or on a Ray cluster."""
