import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers, uniform


def interleaved(x):
    return np.stack([x.real, x.imag], -1).reshape(len(x), -1)


# MXNet has the first three only on a GPU.
FFT = Cases("_contrib_fft", Case("rows", (2, 3)).computes(lambda x: interleaved(np.fft.fft(x)).astype(x.dtype)))
IFFT = Cases(
    "_contrib_ifft",
    Case("rows", (2, 6)).computes(lambda x: (np.fft.ifft(x[:, ::2] + 1j * x[:, 1::2]).real * 3).astype(x.dtype)),
    Rejects("half a pair", (2, 3), says="its size is 3"),
)
SKETCH = Cases(
    "_contrib_count_sketch",
    Case("collisions add up", (2, 3), array([[1, 0, 1]], "int32"), array([[1, -1, -1]]), out_dim=3).computes(
        lambda x, h, s: (x * np.sign(s)) @ np.eye(3, dtype=x.dtype)[h[0]]
    ),
)
HAWKES = Cases(
    "_contrib_hawkesll",
    Case(
        "sequences of two lengths",
        lda=uniform((2, 3), 0.5, 2),
        alpha=uniform((3,), 0.1, 0.9),
        beta=uniform((3,), 0.5, 3),
        state=uniform((2, 3), 0, 1),
        lags=uniform((2, 5), 0.1, 1),
        marks=integers((2, 5), 0, 3, "int32"),
        valid_length=array([5, 3]),
        max_time=array([5, 4]),
    ).forward_only(),
)
ATTENTION = [
    Cases(
        "_contrib_interleaved_matmul_selfatt_qk",
        Case("two heads", (3, 2, 12), heads=2),
        Rejects("uneven heads", (3, 2, 10), heads=2, says="10 features"),
    ),
    Cases("_contrib_interleaved_matmul_selfatt_valatt", Case("two heads", (2, 2, 12), (4, 2, 2), heads=2)),
    Cases("_contrib_interleaved_matmul_encdec_qk", Case("two heads", (2, 2, 4), (3, 2, 8), heads=2)),
    Cases("_contrib_interleaved_matmul_encdec_valatt", Case("two heads", (3, 2, 8), (4, 2, 3), heads=2)),
]
