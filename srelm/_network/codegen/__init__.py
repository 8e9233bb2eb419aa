"""What the parts of a network use to write themselves as C and as ONNX."""
