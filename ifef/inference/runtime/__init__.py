"""ONNX Runtime: sessions, providers and the installation."""
