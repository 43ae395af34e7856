"""The NumPy and JAX exporters. Both record ONNX nodes through `ops` into a `graph`, which `emit` saves."""
