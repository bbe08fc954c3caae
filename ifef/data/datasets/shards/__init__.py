"""Packed datasets, whose images are read in place from Parquet or tar files."""
