"""Reading ONNX models."""

from mxnet.contrib.onnx.onnx2mx import import_model, import_onnx, import_to_gluon
