"""Import from ONNX, and export under its older name."""

from mxnet.contrib.onnx import onnx2mx
from mxnet.contrib.onnx.onnx2mx.import_model import get_model_metadata, import_model
from mxnet.contrib.onnx.onnx2mx.import_to_gluon import import_to_gluon
from mxnet.onnx import export_model, mx2onnx
