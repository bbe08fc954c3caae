"""Models with several heads or several labels: one run, and a table for each."""
