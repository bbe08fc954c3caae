"""The pretrained backbone, and the device that it runs on."""
