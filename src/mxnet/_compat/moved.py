"""A pickle names the module of each class and function. These are the private modules that have moved since."""

import sys

_MOVED = {
    "mxnet._checkpoints": "mxnet.symbol._checkpoints",
    "mxnet._checks": "reglue.core.checks",
    "mxnet._fused_rnn": "mxnet.ndarray._fused_rnn",
    "mxnet._methods": "mxnet._frontend.methods",
    "mxnet._stepping": "mxnet.executor._stepping",
}


def install() -> None:
    sys.modules.update({old: sys.modules[new] for old, new in _MOVED.items()})
