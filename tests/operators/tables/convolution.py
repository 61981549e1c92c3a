import numpy as np

from operators.rows import Case, Cases, Rejects, array, uniform


def pointwise_channels_last(data, weight):
    return data @ weight[:, 0, 0].T


def doubled_channels_last(data, weight):
    blocks = np.einsum("nhwc,cijf->nhiwjf", data, weight)
    return blocks.reshape(len(data), 2 * data.shape[1], 2 * data.shape[2], -1)


def trimmed(data, weight):
    whole = np.zeros((2, 3, 7, 5), data.dtype)
    for y, x in np.ndindex(3, 2):
        whole[..., 2 * y : 2 * y + 3, 2 * x : 2 * x + 3] += np.tensordot(data[..., y, x], weight, 1)
    return whole[..., 1:, 1:-1]


def maxima_of_three(data):
    return np.stack([data[..., start : start + 3].max(-1) for start in (0, 2, 4, 6)], -1)


IMAGE = {"data": (2, 2, 5, 4), "weight": (3, 2, 3, 2), "bias": (3,), "kernel": (3, 2), "num_filter": 3}

FULLY_CONNECTED = Cases(
    "FullyConnected",
    Case("flattens by default", data=(2, 3, 4), weight=(5, 12), bias=(5,), num_hidden=5),
    Case("keeps leading axes", data=(2, 3, 4), weight=(5, 4), num_hidden=5, no_bias=True, flatten=False),
    Case("one feature per row", data=(3,), weight=(2, 1), bias=(2,), num_hidden=2),
    Rejects("feature mismatch", data=(2, 3), weight=(5, 4), bias=(5,), num_hidden=5, says="3 features"),
)

CONVOLUTION = Cases(
    "Convolution",
    Case("plain", **IMAGE),
    Case("strided, padded and dilated", **IMAGE, stride=(2, 1), pad=(1, 2), dilate=(1, 2)),
    Case("1D in groups", data=(2, 4, 6), weight=(6, 2, 3), kernel=(3,), num_filter=6, num_group=2, no_bias=True),
    Case(
        "3D", data=(1, 2, 3, 4, 3), weight=(2, 2, 2, 2, 2), bias=(2,), kernel=(2, 2, 2), num_filter=2, stride=(1, 2, 1)
    ),
    Case(
        "float64",
        data=uniform((1, 1, 4, 4), dtype="float64"),
        weight=uniform((1, 1, 2, 2), dtype="float64"),
        kernel=(2, 2),
        num_filter=1,
        no_bias=True,
    ),
    Case(
        "channels last",
        data=(2, 3, 4, 5),
        weight=(2, 1, 1, 5),
        kernel=(1, 1),
        num_filter=2,
        no_bias=True,
        layout="NHWC",
    ).computes(pointwise_channels_last),
    Rejects("no batch axis", **IMAGE | {"data": (2, 5, 4)}, says="4D"),
    Rejects("channel mismatch", **IMAGE | {"data": (2, 7, 5, 4)}, says="7 channels"),
    Rejects("stride 0", **IMAGE, stride=(0, 1), says="stride"),
    Rejects("kernel too large", **IMAGE, dilate=(3, 1), says="exceeds"),
    Rejects("uneven groups", **IMAGE, num_group=2, says="num_group"),
)

CONVOLUTION_V1 = Cases("Convolution_v1", Case("strided and padded", **IMAGE, stride=(2, 1), pad=(1, 1)))

SPREAD = {"data": (2, 2, 3, 2), "weight": (2, 3, 3, 3), "kernel": (3, 3), "num_filter": 3}

DECONVOLUTION = Cases(
    "Deconvolution",
    Case("plain", **SPREAD),
    Case("with bias and adj", **SPREAD, bias=(3,), no_bias=False, stride=(2, 2), pad=(1, 0), adj=(1, 0)),
    Case("target shape overrides pad", **SPREAD, stride=(2, 2), pad=(9, 9), target_shape=(6, 3)).computes(trimmed),
    Case(
        "1D, dilated, in groups", data=(2, 4, 3), weight=(4, 1, 2), kernel=(2,), dilate=(2,), num_filter=2, num_group=2
    ),
    Case(
        "channels last",
        data=(1, 2, 3, 2),
        weight=(2, 2, 2, 3),
        kernel=(2, 2),
        stride=(2, 2),
        num_filter=3,
        layout="NHWC",
    ).computes(doubled_channels_last),
    Rejects("adj as large as the stride", **SPREAD, adj=(1, 1), says="adj"),
    Rejects("target too large", **SPREAD, target_shape=(9, 9), says="target_shape"),
)

POOLED = (1, 2, 5, 6)
WINDOWS = {
    "stride 1": {"kernel": (2, 3)},
    "padded": {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)},
    "full": {"kernel": (2, 3), "stride": (2, 2), "pooling_convention": "full"},
    "full and padded": {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"},
    "global": {"global_pool": True},
}
WIDE = {"kernel": (3, 3), "stride": (2, 2), "pad": (2, 2)}

POOLING = Cases(
    "Pooling",
    *(
        Case(f"{kind}, {name}", data=POOLED, pool_type=kind, **window).training()
        for kind in ("max", "avg", "sum")
        for name, window in WINDOWS.items()
    ),
    *(Case(f"{kind}, wide padding", data=POOLED, pool_type=kind, **WIDE).training() for kind in ("max", "avg")),
    *(
        Case(f"{p}-norm", data=uniform(POOLED, 0.1, 1), pool_type="lp", p_value=p, **WINDOWS["padded"])
        for p in (1, 2, 3)
    ),
    Case("mean without padding", data=POOLED, pool_type="avg", count_include_pad=False, **WINDOWS["full and padded"]),
    Case("mean without wide padding", data=POOLED, pool_type="avg", count_include_pad=False, **WIDE),
    Case(
        "last window in the padding",
        data=(1, 1, 5),
        pool_type="avg",
        kernel=(2,),
        stride=(2,),
        pad=(1,),
        pooling_convention="full",
    ),
    Case("same", data=(1, 2, 7), kernel=(3,), stride=(2,), pooling_convention="same").computes(maxima_of_three),
    Case("3D", data=(1, 1, 3, 4, 4), pool_type="avg", kernel=(2, 2, 3), stride=(1, 2, 1), pad=(0, 1, 1)),
    Case("channels last", data=(1, 4, 5, 2), kernel=(2, 2), stride=(2, 2), layout="NHWC"),
    Case("global, channels last", data=(2, 4, 3), pool_type="avg", global_pool=True, layout="NWC"),
    Case("strides to spare", data=POOLED, kernel=(2, 2), stride=(2, 1, 1), pool_type="sum"),
    Case("ties go to the first", data=array([[[[1, 1], [1, 1]]]]), global_pool=True),
    Rejects("stride 0", data=POOLED, kernel=(2, 2), stride=(0, 0), says="stride"),
    Rejects("no p_value", data=POOLED, kernel=(2, 2), pool_type="lp", says="p_value"),
    Rejects("misspelt type", data=POOLED, kernel=(2, 2), pool_type="mxa", says="Did you mean 'max'"),
)

POOLING_V1 = Cases(
    "Pooling_v1",
    *(
        Case(f"{kind}, {name}", data=POOLED, pool_type=kind, **{"kernel": (1, 1)} | WINDOWS[name])
        for kind in ("max", "avg", "sum")
        for name in ("full and padded", "global")
    ),
)

PATCHES = {"kernel": (2, 2), "stride": (2, 1), "dilate": (1, 2), "pad": (1, 0)}

IM2COL = Cases(
    "im2col",
    Case("2D", data=(2, 2, 3, 4), **PATCHES),
    Case("1D", data=(1, 1, 5), kernel=(3,)).computes(lambda x: x[0][:, [[0, 1, 2], [1, 2, 3], [2, 3, 4]]]),
    Case("3D", data=(1, 1, 2, 3, 2), kernel=(2, 1, 2)).computes(lambda x: x.swapaxes(3, 4).reshape(1, 4, 3)),
)

COL2IM = Cases(
    "col2im",
    Case("2D", data=(2, 8, 4), output_size=(3, 4), **PATCHES),
    Case("1D", data=(1, 2, 3), output_size=(4,), kernel=(2,)).computes(
        lambda x: np.pad(x[:, :1], [(0, 0), (0, 0), (0, 1)]) + np.pad(x[:, 1:], [(0, 0), (0, 0), (1, 0)])
    ),
    Rejects("wrong number of windows", data=(1, 6, 4), output_size=(5,), kernel=(3,), says="data is"),
)

PAIR = {"data1": (1, 2, 6, 5), "data2": (1, 2, 6, 5)}

CORRELATION = Cases(
    "Correlation",
    Case("products", **PAIR),
    Case("strided patches", **PAIR, kernel_size=3, max_displacement=2, stride1=2, stride2=2, pad_size=2),
    Case("differences", **PAIR, is_multiply=False),
    Rejects("even kernel", **PAIR, kernel_size=2, says="odd"),
)

GROUPED = {
    "kernel": (2, 2),
    "num_filter": 2,
    "num_group": 2,
    "num_deformable_group": 2,
    "stride": (2, 1),
    "pad": (1, 0),
    "dilate": (1, 2),
    "no_bias": True,
}
MOVED = {"data": (2, 2, 4, 4), "offset": uniform((2, 8, 3, 3), -2, 2)}
FILTERS = {"weight": (2, 2, 2, 2), "bias": (2,), "kernel": (2, 2), "num_filter": 2}

DEFORMABLE = Cases(
    "_contrib_DeformableConvolution",
    Case("plain", **MOVED, **FILTERS),
    Case("in groups", data=(1, 4, 4, 4), offset=(1, 16, 3, 2), weight=(2, 2, 2, 2), **GROUPED),
    Case("zero offsets", data=(1, 2, 3, 3), offset=np.zeros((1, 8, 2, 2), "float32"), **FILTERS),
    Rejects("too few offsets", **MOVED | {"offset": (2, 4, 3, 3)}, **FILTERS, says="offset is"),
)

# MXNet's backward pass for this operator runs only on a GPU.
MODULATED = Cases(
    "_contrib_ModulatedDeformableConvolution",
    Case("plain", **MOVED, mask=(2, 4, 3, 3), **FILTERS).forward_only(),
    Case(
        "in groups", data=(1, 4, 4, 4), offset=(1, 16, 3, 2), mask=(1, 8, 3, 2), weight=(2, 2, 2, 2), **GROUPED
    ).forward_only(),
)
