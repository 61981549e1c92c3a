"""The ways out: ONNX, ``.pt2``, PyTorch source and a torch module."""
