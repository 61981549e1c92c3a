"""The precision of operators under float16. One that is not listed takes the widest type among its inputs."""

# Products gain the most, and add up in float32 inside their kernels.
FP16_FUNCS = ["Convolution", "Deconvolution", "FullyConnected", "RNN", "batch_dot", "dot"]

LOSS_OUTPUT_FUNCTIONS = ["SoftmaxOutput", "LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput"]

# These overflow, or add up many small terms.
FP32_FUNCS = [
    *("exp", "expm1", "log", "log10", "log1p", "log2", "erfinv", "gamma", "gammaln", "cosh", "sinh", "tan"),
    *("square", "reciprocal", "rsqrt", "rcbrt", "_rdiv_scalar", "smooth_l1"),
    *("_power", "_power_scalar", "_rpower_scalar", "broadcast_power", "_python_power"),
    *("sum", "mean", "nansum", "prod", "nanprod", "norm", "moments", "argsort", "argmax", "argmin", "topk"),
    *("softmax", "log_softmax", "softmin", "SoftmaxActivation", "softmax_cross_entropy", "CTCLoss"),
    *("LayerNorm", "InstanceNorm", "GroupNorm", "L2Normalization", "LRN", "MakeLoss", "make_loss", "SVMOutput"),
    *LOSS_OUTPUT_FUNCTIONS,
]

# Each is an operator, one of its attributes, and the values for which it needs float32.
CONDITIONAL_FP32_FUNCS = [("Activation", "act_type", ["softrelu"]), ("LeakyReLU", "act_type", ["elu", "selu"])]
