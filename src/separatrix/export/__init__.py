"""Models leave Python here: as a model file, SQL, ONNX or a file of predictions."""
