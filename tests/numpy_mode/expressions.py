"""Expressions that mean the same in NumPy and in ``mx.np``. ``inputs`` gives their variables."""

import numpy

EXPRESSIONS = """
a + v; 1.5 - a; a * b / (2 + v); abs(a) ** b; 2 ** a; a % 0.3; -a; a @ b.T; (a > 0) & ~(b < 0) | (a == b); (a > 0) * b
(a > 0).sum(); (i * 0.5).sum(); (i & 1) ^ i; np.maximum(a, 0) + np.minimum(0, b) + np.maximum(a, b); np.hypot(a, 2)
a[1]; a[-1, ::-2]; a[:, 0]; a[1, 2]; a[..., None, 1:3]; a[i]; a[:, i]; a[i, i]; a[a > 0]; a[:, v > 0]
a[a[:, 0] > 0, 1:]; a.reshape(2, -1); a.transpose(1, 0); a.flatten(); a[None].squeeze(); a.astype("int32"); a.copy()
a.swapaxes(0, 1); a.sum(); a.mean(1); a.prod(axis=0, keepdims=True); a.max(); a.min(0); a.std(); a.var(1, ddof=1)
a.cumsum(1); a.argmax(1); (a > 0).all(0); (a > 0).any(); a.clip(0); a.round(1); a.repeat(2, 1); a.take(i); a.dot(v)
a.argsort(); np.exp(a) + np.fabs(b); np.deg2rad(a); np.isnan(a); np.logical_not(a > 0); np.arctan2(a, b)
np.copysign(a, b); np.where(a > 0, a, b); np.where(a > 0, 1, b); np.where(a > 0, a, 0); np.clip(a, None, 0.2)
np.clip(a, b - 1, b); np.nan_to_num(a); np.polyval(v, a); np.nonzero(a > 0); np.ldexp(a[0, :3], 2); np.lcm(i, 6)
a + np.zeros(4); a * np.ones((3, 1)); a + np.full((4,), 2.5); a + np.arange(4); a + np.eye(3, 4, 1)
np.identity(3) @ a; a + np.linspace(0, 1, 4); a + np.logspace(0, 1, 4); a * np.hanning(4); a + np.indices((3, 4))[1]
np.zeros_like(a); np.ones_like(a, dtype="int32"); np.full_like(a, 3); np.empty_like(a, shape=(2, 0))
np.concatenate([a, b], 1); np.concatenate([a, v], None); np.append(a, v); np.stack([a, b], -1); np.vstack([a, v])
np.hstack([a, b]); np.dstack([a, b]); np.column_stack([v, v]); np.split(a, 2, 1); np.split(a, [1, 2])
np.array_split(a, 3, 1); np.hsplit(a, 2); np.vsplit(a, 3); np.dsplit(a[None], [1]); np.split(v, [3, 1, 9])
np.meshgrid(v, a[:, 0]); np.broadcast_arrays(a, v); np.expand_dims(a, 1); np.squeeze(a[:1])
np.moveaxis(a[None], 0, -1); np.transpose(a); np.reshape(a, (6, 2)); np.ravel(a); np.tile(v, (2, 2))
np.repeat(a, [1, 0, 2], 0); np.resize(a, (3, 5)); np.broadcast_to(v, (2, 4)); np.atleast_3d(v); np.flip(a)
np.fliplr(a); np.rot90(a); np.roll(a, 1, 1); np.tril(a); np.diag(v); np.diagonal(a, 1); np.trace(a); np.diagflat(v)
np.take(a, i, 1); np.take(v, i + 5, mode="wrap"); np.unravel_index(i + 4, (3, 4)); np.diag_indices_from(a[:, :3])
np.delete(a, 1, 0); np.delete(v, slice(0, 4, 2)); np.delete(a, i, 1); np.insert(v, 1, 9); np.insert(a, 1, v, 0)
np.insert(v, i, a[:, 0]); np.pad(a, ((1, 0), (0, 2))); np.pad(v, 2, "reflect")
np.pad(a, ((1, 1), (1, 1)), constant_values=3); np.sort(a); np.argsort(a, None); np.unique(i, return_counts=True)
np.bincount(i); np.histogram(a, 4, (-1, 1)); np.diff(a); np.diff(v, prepend=0); np.ediff1d(v, 1, v)
np.percentile(a, 30, axis=1); np.quantile(a, abs(v)); np.average(a, 1, abs(v)); np.average(a); np.sum(a, axis=(0, 1))
np.max(a, axis=1); np.mean(a, keepdims=True); np.argmin(a); np.dot(a, b.T); np.matmul(a, v); np.tensordot(a, b)
np.tensordot(a, b, (0, 0)); np.inner(a, b); np.outer(v, v); np.vdot(a, b); np.einsum("ij,kj->ik", a, b)
np.linalg.norm(a); np.linalg.norm(a, axis=1); np.linalg.norm(v, 1); np.linalg.norm(a, "nuc")
np.linalg.norm(a, 2, (0, 1)); np.linalg.det(a @ a.T); np.linalg.slogdet(a @ a.T); np.linalg.inv(a @ a.T)
np.linalg.pinv(a); np.linalg.cholesky(a @ a.T); np.linalg.solve(a @ a.T, b); np.linalg.eigvalsh(a @ a.T)
np.linalg.svd(a)[1]
"""
EXPRESSIONS = [each.strip() for line in EXPRESSIONS.strip().splitlines() for each in line.split(";")]


def inputs(seed):
    stream = numpy.random.RandomState(seed)
    a, b, v = (stream.uniform(-1, 1, shape).astype("float32") for shape in ((3, 4), (3, 4), (4,)))
    return {"a": a, "b": b, "v": v, "i": stream.randint(0, 3, 3)}


def evaluate(expression, np, **arrays):
    """Return the results as a list."""
    result = eval(expression, {"np": np, **arrays})
    return list(result) if isinstance(result, list | tuple) else [result]
