"""Audit a table of predictions that another system made."""
