"""Run folders, policy files, their migrations, and ONNX."""
