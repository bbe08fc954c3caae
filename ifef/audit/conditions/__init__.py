"""What the stress test and the taggers show."""
