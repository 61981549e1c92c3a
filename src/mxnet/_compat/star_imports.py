"""Most MXNet modules had no ``__all__``, so ``import *`` also brought what they imported, and scripts rely on that."""

import importlib
import sys
from typing import Any

# What each module brought, apart from its own classes and functions and the helpers of the C API.
_BROUGHT = {
    "attribute": "defaultdict string_types threading warnings",
    "autograd": "Symbol string_types traceback",
    "callback": "logging math save_checkpoint time",
    "context": "threading warnings",
    "contrib.io": "DataDesc DataIter nd",
    "contrib.quantization": """Context DataBatch DataDesc DataIter Module NDArray Symbol cpu logging nd_load nd_save
        ndarray np os shutil sym_load warnings""",
    "contrib.text.embedding": "base is_np_array logging nd os registry tarfile vocab warnings zipfile",
    "contrib.text.utils": "collections re",
    "contrib.text.vocab": "collections",
    "executor": "NDArray copy ndarray np",
    "executor_manager": "DataDesc cpu logging mx_real_t nd np",
    "gluon.contrib.data": "sampler",
    "gluon.contrib.estimator": "batch_processor estimator event_handler utils",
    "gluon.data": "dataloader dataset sampler vision",
    "gluon.data.vision": "datasets",
    "gluon.data.vision.transforms": """Block HybridBlock HybridSequential Sequential image is_np_array np numeric_types
        random""",
    "gluon.model_zoo.vision": "densenet inception mobilenet resnet squeezenet vgg",
    "gluon.nn": "activations basic_layers conv_layers",
    "gluon.rnn": "rnn_cell rnn_layer",
    "image": "det detection image",
    "image image.image": "Number io is_np_array json logging nd np numeric_types os random recordio sys warnings",
    "image.detection": """Augmenter CastAug ColorJitterAug ColorNormalizeAug ForceResizeAug HueJitterAug ImageIter
        LightingAug RandomGrayAug RandomOrderAug ResizeAug copyMakeBorder fixed_crop io is_np_array json logging nd np
        numeric_types random warnings""",
    "initializer": "NDArray is_np_array json load logging ndarray np random re registry sqrt string_types warnings",
    "io": "io utils",
    "io.io": "CSRNDArray NDArray array concat logging mx_real_t namedtuple np sys threading tile",
    "kvstore": "base kvstore",
    "log": "logging warnings",
    "lr_scheduler": "cos logging pi",
    "metric": "OrderedDict math ndarray numeric_types numpy registry string_types",
    "model": """Context DataDesc DataParallelExecutorManager LogValidationMetricsCallback Uniform cpu get_updater io kvs
        logging metric mx_real_t namedtuple nd np opt os sym time warnings""",
    "module": "base_module bucketing_module executor_group module python_module sequential_module",
    "module.base_module": """BatchEndParam DataBatch DataDesc DataIter Uniform cpu logging metric ndarray np time
        warnings""",
    "module.bucketing_module": "BaseModule Module NameManager Uniform ctx load_params logging nd np sym warnings",
    "module.executor_group": "DataDesc OrderedDict ctx logging nd",
    "module.module": """BaseModule DataDesc DataParallelExecutorGroup InitDesc Uniform ctx load_checkpoint logging nd
        opt warnings zeros""",
    "module.python_module": "BaseModule Uniform logging nd",
    "module.sequential_module": "BaseModule Uniform copy logging",
    "monitor": "NDArray logging ndarray re sqrt",
    "ndarray": "_DTYPE_MX_TO_NP _DTYPE_NP_TO_MX",
    "ndarray symbol": "numpy numpy_extension",
    "ndarray.ndarray": """_DTYPE_MX_TO_NP _DTYPE_NP_TO_MX add arange concatenate divide equal eye from_dlpack from_numpy
        full greater greater_equal histogram lesser lesser_equal linspace logical_and logical_or logical_xor maximum
        minimum modulo moveaxis multiply not_equal onehot_encode ones power split_v2 subtract to_dlpack_for_read
        to_dlpack_for_write true_divide zeros""",
    "ndarray.op": "CachedOp",
    "ndarray.utils": "array empty zeros",
    "random": "Context integer_types",
    "recordio": "namedtuple np numbers struct",
    "rnn": "io rnn rnn_cell",
    "rnn rnn.io": "DataBatch DataDesc DataIter bisect ndarray np random",
    "rnn rnn.rnn": "BaseRNNCell load_checkpoint save_checkpoint warnings",
    "rnn rnn.rnn_cell": "functools init ndarray numeric_types string_types symbol warnings",
    "symbol.symbol": "arange eye full histogram hypot linspace maximum minimum ones pow power split_v2 zeros",
    "test_utils": "bz2 gzip zipfile",
    "util": "functools inspect threading",
    "visualization": "Symbol copy json re warnings",
}

# Where a name is found if the module lacks it. Any other is one of ``mxnet`` itself, or a standard module.
_HOMES = {
    "collections": "OrderedDict defaultdict namedtuple",
    "math": "cos pi sqrt",
    "numbers": "Number",
    "mxnet.base": "integer_types mx_real_t numeric_types string_types",
    "mxnet.contrib.text": "vocab",
    "mxnet.image": "copyMakeBorder",
    "mxnet.io": "DataBatch DataDesc DataIter",
    "mxnet.model": "load_params",
    "mxnet.module": "Module",
    "mxnet.ndarray": "CachedOp NDArray concat load tile",
    "mxnet.ndarray.sparse": "CSRNDArray",
    "mxnet.rnn": "BaseRNNCell",
    "mxnet.symbol": "Symbol",
}
_PATHS = {
    **{name: f"{home}:{name}" for home, names in _HOMES.items() for name in names.split()},
    "ctx": "mxnet.context",
    "det": "mxnet.image.detection",
    "kvs": "mxnet.kvstore",
    "nd_load": "mxnet.ndarray:load",
    "nd_save": "mxnet.ndarray:save",
    "np": "numpy",
    "numpy": "numpy",
    "opt": "mxnet.optimizer",
    "random": "random",
    "sym_load": "mxnet.symbol:load",
}


def _find(name: str) -> Any:
    path = _PATHS.get(name) or (f"mxnet:{name}" if name in vars(sys.modules["mxnet"]) else name)
    module, _, member = path.partition(":")
    found = importlib.import_module(module)
    return getattr(found, member) if member else found


def install() -> None:
    for modules, names in _BROUGHT.items():
        for module in modules.split():
            namespace = vars(sys.modules[f"mxnet.{module}"])
            namespace.update({name: _find(name) for name in names.split() if name not in namespace})
            if "__all__" in namespace:
                namespace["__all__"] = list(dict.fromkeys([*namespace["__all__"], *names.split()]))
