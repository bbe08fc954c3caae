"""``bwa-adaptive``: cell weights and augmentation that follow cross-validated gaps."""
