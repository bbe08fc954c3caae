"""Safe writes, versioned records and the cache."""
