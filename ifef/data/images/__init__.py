"""Decoding, resizing and editing images."""
