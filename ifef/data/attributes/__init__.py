"""What is measured on an image, and the levels that it is cut into."""
