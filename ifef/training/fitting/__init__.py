"""The head, the training loop and the export to ONNX."""
