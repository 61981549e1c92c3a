import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers, uniform

WIDE = uniform((2, 3, 2), -4, 4)

ACTIVATION = Cases(
    "Activation",
    *(Case(kind, data=WIDE, act_type=kind) for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign")),
    Case("softrelu far out", data=array([-100, 0, 100]), act_type="softrelu"),
    Rejects("misspelt", data=(2,), act_type="rleu", says="Did you mean 'relu'"),
)

LEAKY_RELU = Cases(
    "LeakyReLU",
    *(Case(kind, data=WIDE, act_type=kind, slope=0.3) for kind in ("leaky", "elu", "gelu")),
    Case("selu", data=WIDE, act_type="selu").forward_only(),
    # MXNet's gradient below zero is not the derivative.
    Case("selu's derivative", data=WIDE, act_type="selu").computes(
        lambda x: 1.05070099 * np.where(x > 0, x, 1.67326324 * np.expm1(x))
    ),
    Case("a slope per channel", data=WIDE, gamma=(3,), act_type="prelu"),
    Case("one slope", data=WIDE, gamma=(1,), act_type="prelu"),
    Case("a slope per sample and channel", data=WIDE, gamma=(2, 3), act_type="prelu"),
    Case("a slope per element of a vector", data=(4,), gamma=(4,), act_type="prelu"),
    Case("rrelu in prediction", data=WIDE, act_type="rrelu").computes(lambda x: np.where(x > 0, x, x * 0.2295)),
    Case("rrelu in training", data=array([-1] * 2000), act_type="rrelu", lower_bound=0.2, upper_bound=0.8)
    .training()
    .draws(-0.5, 0.03),
    Rejects("too many slopes", data=WIDE, gamma=(5,), act_type="prelu", says="gamma is (5,)"),
)

SOFTMAXES = [
    Cases(
        name,
        Case("last axis", data=WIDE),
        Case("tempered along axis 1", data=WIDE, axis=1, temperature=2.5),
        Case("widened", data=WIDE, dtype="float64").within(1e-6),
        Rejects("no such axis", data=WIDE, axis=3, says="axis is 3"),
    )
    for name in ("softmax", "log_softmax", "softmin")
]

WITH_LENGTHS = Cases(
    "softmax",
    Case("with lengths", data=(2, 4, 2), length=array([[1, 4], [0, 2]], "int32"), axis=1, use_length=True),
)

SOFTMAX_ACTIVATION = Cases(
    "SoftmaxActivation",
    Case("rows", data=(2, 3)),
    Case("last axis", data=WIDE).forward_only(),
    Case("channels", data=WIDE, mode="channel"),
)

DROPOUT = Cases(
    "Dropout",
    Case("nothing in prediction", data=(2, 3), p=0.5),
    Case("in training", data=np.ones(2000, "float32"), p=0.2).training().draws(1, 0.25),
    Case("everything", data=(3,), p=1).training().forward_only(),
    Case("always", data=np.ones(2000, "float32"), p=0.2, mode="always").draws(1, 0.25),
)

TABLE = {"weight": (4, 2), "input_dim": 4, "output_dim": 2}

EMBEDDING = Cases(
    "Embedding",
    Case("repeated rows", data=integers((2, 3), 0, 4, "int32"), **TABLE),
    Case("float indices", data=array([0, 3, 3]), **TABLE).forward_only(),
    Case("clips and truncates", data=array([-3, 1.9, 17]), **TABLE).forward_only(),
    Rejects("wrong table", data=(2,), **TABLE | {"input_dim": 5}, says="weight is (4, 2)"),
)
