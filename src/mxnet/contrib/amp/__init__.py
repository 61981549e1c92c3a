"""Automatic mixed precision: float16 or bfloat16 where it is safe, and float32 where it is not."""

from mxnet.contrib.amp import amp, lists, loss_scaler
from mxnet.contrib.amp.amp import *
