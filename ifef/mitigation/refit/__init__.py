"""A new head on fixed features, with cell weights that are chosen on held-out rows."""
