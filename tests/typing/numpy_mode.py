from typing import assert_type

from mxnet import nd, np, npx

a = np.zeros((2, 3), dtype=np.float32)
assert_type(a, np.ndarray)
assert_type(np.array([1, 2]) + [3, 4], np.ndarray)  # noqa: RUF005
assert_type(1 - a @ a.T, np.ndarray)
assert_type(a[a > np.pi], np.ndarray)
assert_type(a.reshape(-1, 1).mean(axis=0).max(), np.ndarray)
assert_type(np.exp(a), np.ndarray)
assert_type(np.sum(a, axis=1), np.ndarray)
assert_type(np.concatenate([a, a]), np.ndarray)
assert_type(np.split(a, 2), list[np.ndarray])
assert_type(np.random.normal(0, 1, (2, 2)), np.ndarray)
assert_type(np.linalg.norm(a), np.ndarray)
assert_type(npx.softmax(a, axis=1), np.ndarray)
assert_type(a.as_nd_ndarray(), nd.NDArray)
assert_type(nd.ones(2).as_np_ndarray(), np.ndarray)

np.zeroes(3)  # type: ignore[attr-defined]
np.zeros("3")  # type: ignore[arg-type]
a.mean(dim=0)  # type: ignore[call-arg]
a.tolists()  # type: ignore[attr-defined]
npx.softmax(a, dim=1)  # type: ignore[call-arg]
