"""The part of onnxruntime's tools for transformers that libraries need in order to run a model."""
