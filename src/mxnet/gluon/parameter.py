"""Parameters: the arrays that a block learns or keeps."""

from mxnet.gluon._constant import Constant
from mxnet.gluon._parameter import DeferredInitializationError, Parameter
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.symbol import Symbol

__all__ = ["Constant", "DeferredInitializationError", "Parameter", "ParameterDict", "tensor_types"]

tensor_types = (Symbol, NDArray)
