"""Train one model, or compare methods over seeds."""
