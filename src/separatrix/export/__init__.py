"""Models outside Python: the model file, ONNX and SQL."""
