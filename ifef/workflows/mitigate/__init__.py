"""Fit a correction on an audit, and apply it."""
