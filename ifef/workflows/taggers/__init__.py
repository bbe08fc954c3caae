"""Attributes that a second model gives to each photo."""
