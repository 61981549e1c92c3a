"""A name could be imported from any MXNet module that used it, and editors often wrote such imports."""

import multiprocessing.pool  # scripts reach these through `import multiprocessing`, since MXNet loaded them
import multiprocessing.queues
import multiprocessing.synchronize  # noqa: F401
import sys

from reglue.ops.attributes import NULL

# For each module that has names, the modules that also offered them, and which.
_ALSO = {
    "": {
        "gluon.block": "MXNetError initializer ndarray symbol is_np_array np_array np_shape",
        "gluon.parameter": "Context MXNetError autograd context cpu initializer is_np_array ndarray symbol",
        "gluon.nn.basic_layers": "is_np_array nd sym",
        "gluon.nn.conv_layers": "is_np_array symbol",
        "gluon.rnn.rnn_cell": "ndarray symbol",
        "gluon.loss": "is_np_array ndarray",
        "gluon.utils": "is_np_array is_np_shape ndarray",
        "gluon.data.dataset": "ndarray recordio",
        "gluon.data.dataloader": "context is_np_array",
        "image": "io nd recordio",
        "image.image": "io is_np_array nd recordio",
        "initializer": "ndarray random",
        "model": "Context cpu nd sym",
        "module.base_module": "cpu ndarray",
        "module.module": "nd",
        "operator": "context",
        "rnn": "init ndarray symbol",
        "rnn.rnn_cell": "init ndarray symbol",
        "symbol.symbol": "AttrScope",
    },
    "base": {
        "gluon.loss gluon.nn.conv_layers gluon.data.vision.transforms image image.image": "numeric_types",
        "gluon.rnn.rnn_cell metric rnn.rnn_cell symbol.symbol": "numeric_types string_types",
        "gluon.rnn.rnn_cell": "_as_list",
        "ndarray.ndarray": "integer_types numeric_types",
    },
    "gluon": {
        "gluon.block": "DeferredInitializationError Parameter ParameterDict",
        "gluon.nn.basic_layers gluon.rnn.rnn_cell": "Block HybridBlock",
        "gluon.rnn.rnn_cell gluon.rnn.rnn_layer": "tensor_types",
        "gluon.trainer": "Parameter ParameterDict",
    },
    "gluon._describe": {
        "gluon.utils gluon.block gluon.parameter gluon.nn.basic_layers gluon.rnn.rnn_cell": "_indent",
        "gluon.utils gluon.block gluon.parameter": "_brief_print_list",
    },
    "gluon.nn": {"gluon.nn.conv_layers": "Activation", "gluon.data.vision.transforms": "HybridSequential"},
    "gluon.nn._normalization": {"gluon.nn.basic_layers": "_BatchNorm"},
    "gluon.nn._pooling": {"gluon.nn.conv_layers": "_Pooling"},
    "gluon.rnn._custom": {
        "gluon.rnn.rnn_cell gluon.contrib.rnn.rnn_cell": """_cells_begin_state _cells_state_info _format_sequence
            _get_begin_state _mask_sequence_variable_length""",
    },
    "gluon.utils": {"gluon.model_zoo.model_store gluon.data.vision.datasets": "check_sha1 download"},
    "image": {
        "image.detection": """Augmenter CastAug ColorJitterAug ColorNormalizeAug ForceResizeAug HueJitterAug
            LightingAug RandomGrayAug RandomOrderAug ResizeAug fixed_crop""",
    },
    "io": {"executor_manager model module.base_module": "DataDesc", "contrib.io module.base_module": "DataIter"},
    "io.utils": {"io io.io": "_init_data"},
    "model": {
        "module.module": "_create_kvstore load_checkpoint",
        "gluon.trainer": "_create_kvstore _create_sparse_kvstore",
    },
    "module._parts": {
        "executor executor_manager model module.executor_group": "_load_data _load_general _load_label",
        "model module.module": "_initialize_kvstore _update_params _update_params_on_kvstore",
        "module.base_module module.bucketing_module module.module": "_check_input_names _parse_data_desc",
    },
    "executor_manager": {
        "executor module.executor_group": "_split_input_slice",
        "model": "DataParallelExecutorManager _check_arguments",
    },
    "ndarray": {
        "gluon.block io.io monitor optimizer.optimizer": "NDArray",
        "io.io optimizer.optimizer": "array",
        "module.module optimizer.optimizer": "zeros",
    },
    "ndarray.ndarray": {"ndarray operator symbol.symbol": "_DTYPE_MX_TO_NP _DTYPE_NP_TO_MX"},
    "optimizer": {"model": "get_updater", "optimizer.contrib": "Optimizer"},
    "symbol": {"gluon.block": "Symbol load_json"},
}
# The files that MXNet generated, in which editors found the operators.
_GENERATED = {
    **{f"gen_{name}": name for name in ("_internal", "contrib", "image", "linalg", "op", "random", "sparse")},
    "numpy._op": "numpy",
    "numpy_extension._op": "numpy_extension",
}


def _namespace(path: str) -> dict[str, object]:
    return vars(sys.modules[f"mxnet.{path}".rstrip(".")])


def install() -> None:
    for home, table in _ALSO.items():
        for modules, names in table.items():
            values = {name: _namespace(home)[name] for name in names.split()}
            for path in modules.split():
                _namespace(path).update(values)
    for package in ("ndarray", "symbol"):
        for alias, name in _GENERATED.items():
            parent, _, last = f"{package}.{alias}".rpartition(".")
            module = sys.modules[f"mxnet.{package}.{name}"]
            sys.modules[f"mxnet.{parent}.{last}"] = _namespace(parent)[last] = module
            vars(module)["_Null"] = NULL
