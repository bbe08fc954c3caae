"""The training methods. ``registry`` lists them."""
