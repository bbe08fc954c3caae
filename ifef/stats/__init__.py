"""Statistics over plain arrays: intervals, bounds and tests."""
