"""Blocks: the layers and models of Gluon."""

from mxnet.gluon._block import Block
from mxnet.gluon._hybrid_block import HybridBlock
from mxnet.gluon._scope import _BlockScope
from mxnet.gluon._symbol_block import SymbolBlock, _flatten, _regroup

__all__ = ["Block", "HybridBlock", "SymbolBlock", "_BlockScope", "_flatten", "_regroup"]
