"""Audit a model or a table, and judge or compare finished audits."""
