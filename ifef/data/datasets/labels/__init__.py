"""Label tables: finding the one that names the images, and reading its columns."""
