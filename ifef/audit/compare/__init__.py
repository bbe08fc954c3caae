"""What changed between two audits of the same images."""
