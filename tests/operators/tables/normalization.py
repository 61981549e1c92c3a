import numpy as np

from operators.rows import Case, Cases, Rejects, array, uniform

MAPS = (3, 2, 2, 2)


def statistics(channels=2):
    vectors = dict.fromkeys(("gamma", "beta", "moving_mean"), (channels,))
    return vectors | {"moving_var": uniform((channels,), 0.5, 2)}


def by_moving_statistics(data, *vectors):
    gamma, beta, mean, variance = (vector[:, None, None] for vector in vectors)
    return (data - mean) / np.sqrt(variance + 1e-3) * gamma + beta


BATCH_NORM = Cases(
    "BatchNorm",
    Case("prediction", data=MAPS, **statistics(), fix_gamma=False),
    Case("training", data=MAPS, **statistics(), fix_gamma=False, momentum=0.7).training(),
    Case("fixed gamma", data=MAPS, **statistics() | {"gamma": array([1, 1])}).training(),
    Case("rows", data=(4, 2), **statistics(), fix_gamma=False).training(),
    Case("global statistics", data=MAPS, **statistics(), fix_gamma=False, use_global_stats=True).training(),
    Case("last axis", data=(2, 2, 3), **statistics(3), fix_gamma=False, axis=-1).training(),
    Rejects("wrong channels", data=MAPS, **statistics(3), says="gamma is (3,)"),
)

WITH_RELU = Cases(
    "_contrib_BatchNormWithReLU",
    Case("prediction", data=MAPS, **statistics(), fix_gamma=False).forward_only(),
    Case("training", data=MAPS, **statistics(), fix_gamma=False).training(),
)

SYNCHRONIZED = Cases(
    "_contrib_SyncBatchNorm",
    Case("prediction", data=MAPS, **statistics(), fix_gamma=False, key="a").forward_only(),
    Case("training", data=MAPS, **statistics(), fix_gamma=False, key="b").training(),
)

# MXNet's function for arrays had no way to pass the moving statistics.
V1 = Cases(
    "BatchNorm_v1",
    Case("prediction", MAPS, *statistics().values(), fix_gamma=False).computes(by_moving_statistics).forward_only(),
)

LAYER_NORM = Cases(
    "LayerNorm",
    Case("last axis", data=(2, 2, 4), gamma=(4,), beta=(4,)),
    Case("middle axis", data=(2, 4, 2), gamma=(4,), beta=(4,), axis=1, eps=0.01),
    Case("with moments", data=(3, 2), gamma=(3,), beta=(3,), axis=0, output_mean_var=True).forward_only(),
    Rejects("wrong size", data=(2, 4), gamma=(2,), beta=(2,), says="gamma is (2,)"),
)

INSTANCE_NORM = Cases(
    "InstanceNorm",
    Case("images", data=MAPS, gamma=(2,), beta=(2,)).training(),
    Rejects("no positions", data=(2, 2), gamma=(2,), beta=(2,), says="at least 3D"),
)

GROUP_NORM = Cases(
    "GroupNorm",
    Case("a scale per group", data=(2, 4, 3), gamma=(2,), beta=(2,), num_groups=2),
    Case("with moments", data=(2, 4, 3), gamma=(2,), beta=(2,), num_groups=2, output_mean_var=True).forward_only(),
    Rejects("uneven groups", data=(2, 4, 3), gamma=(3,), beta=(3,), num_groups=3, says="num_groups"),
)

L2 = Cases(
    "L2Normalization", *(Case(mode, data=MAPS, mode=mode, eps=0.01) for mode in ("instance", "channel", "spatial"))
)

LRN = Cases(
    "LRN",
    Case("three channels", data=(1, 5, 2, 2), nsize=3, alpha=0.5, beta=0.6, knorm=1.5).training(),
    Rejects("even size", data=MAPS, nsize=2, says="odd"),
)
