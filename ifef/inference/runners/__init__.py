"""A loaded model with its recipe, which the pipeline runs on each image."""
