"""Working out a model's recipe and class order, and checking them."""
