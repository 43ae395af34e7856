"""Each operator against NumPy, ONNX Runtime or the reference evaluator of onnx."""
