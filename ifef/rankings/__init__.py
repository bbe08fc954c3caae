"""Group parity in rankings, and three ways to re-rank."""
