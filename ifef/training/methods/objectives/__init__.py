"""Training methods from the intersectional-fairness literature, over the shared loop."""
