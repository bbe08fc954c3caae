"""The images that a model is trained on, and their augmentations."""
