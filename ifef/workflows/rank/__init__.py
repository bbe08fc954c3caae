"""Measure group parity in a ranking, and repair it."""
