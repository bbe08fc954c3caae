"""Conditions that the metadata lacks: tagged by a model, or made by an edit."""
