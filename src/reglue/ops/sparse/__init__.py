"""Sparse layouts, and the kernels and storage rules of the operators that have a way with them."""

from reglue.ops.sparse import elementwise, products, selections, updates

__all__ = ["elementwise", "products", "selections", "updates"]
