"""Running a network, here or in ONNX Runtime."""
