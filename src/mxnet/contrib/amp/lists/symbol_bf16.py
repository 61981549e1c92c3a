"""The precision of operators under bfloat16, which has too few digits for what float16 has too little range for."""

from mxnet.contrib.amp.lists.symbol_fp16 import CONDITIONAL_FP32_FUNCS, FP32_FUNCS, LOSS_OUTPUT_FUNCTIONS
from mxnet.contrib.amp.lists.symbol_fp16 import FP16_FUNCS as BF16_FUNCS

__all__ = ["BF16_FUNCS", "CONDITIONAL_FP32_FUNCS", "FP32_FUNCS", "LOSS_OUTPUT_FUNCTIONS"]
