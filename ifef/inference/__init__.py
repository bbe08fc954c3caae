"""ONNX models, and everything that runs them."""
