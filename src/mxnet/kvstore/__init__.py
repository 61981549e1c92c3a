"""Stores that keep copies of parameters in step: ``mx.kv``."""

from mxnet.kvstore import base, kvstore
from mxnet.kvstore.base import KVStoreBase, create
from mxnet.kvstore.kvstore import KVStore

__all__ = ["KVStore", "KVStoreBase", "create"]
