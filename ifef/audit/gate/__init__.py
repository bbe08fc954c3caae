"""Policies, the metrics that they limit, and the verdict."""
