"""Turning a trained float model into an int8 one, which runs on integer kernels."""

from mxnet.contrib.quantization._blocks import error_report, quantize_net, quantize_net_v2
from mxnet.contrib.quantization._collectors import (
    _get_optimal_threshold,
    _get_optimal_thresholds,
    _LayerHistogramCollector,
    _LayerOutputMinMaxCollector,
    _smooth_distribution,
    combine_histogram,
)
from mxnet.contrib.quantization._symbols import (
    _calibrate_quantized_sym,
    _quantize_params,
    _quantize_symbol,
    calib_graph,
    quantize_graph,
    quantize_model,
    quantize_model_mkldnn,
)
