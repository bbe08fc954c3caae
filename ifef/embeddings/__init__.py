"""What embeddings associate with groups, and projections that remove it."""
