import numpy as np

from operators.rows import Case, Cases, array, uniform

ANY, SQUARES, HALF = (2, 2), uniform((2, 2), 1, 2), uniform((2, 2), dtype="float16")
MASTER = array([[0.5, -0.25], [0.75, -1.5]])
WEIGHT = MASTER.astype("float16")
SCALE, NORMS = array([0.7]), (array([2]), array([3]))
CLIPPED = {"rescale_grad": 2, "clip_gradient": 0.8}
STEP = {"lr": 0.1, "wd": 0.3, **CLIPPED}
ADAMW = {"lr": 0.1, "eta": 0.5, "wd": 0.3, "clip_gradient": 0.5}
LAMB = {"t": 3, "wd": 0.3, **CLIPPED}
TRUST = {"lr": 0.1, "lower_bound": 0.5, "upper_bound": 1.5}
RATES, DECAYS = (0.1, 0.2), (0.3, 0.4)


def step(name, *inputs, **attrs):
    return Cases(name, Case("one step", *inputs, **attrs).forward_only())


def differing(reason, name, *inputs, **attrs):
    return Cases(name, Case("a known difference", *inputs, **attrs).forward_only().differs(reason))


def both(name, states, after=(), **attrs):
    """An operator, and its form for float16 weights with a float32 copy."""
    mixed = f"_mp{name}" if name.startswith("_") else f"mp_{name}"
    return [step(name, ANY, ANY, *states, *after, **attrs), step(mixed, WEIGHT, HALF, *states, MASTER, *after, **attrs)]


def both_of_two(name, states, after=(), **attrs):
    """The same for an operator that steps several weights."""
    forms = {name: [ANY, ANY, *states], name.replace("multi_", "multi_mp_"): [WEIGHT, HALF, *states, MASTER]}
    return [
        Cases(form, Case("one step", *each, *each, *after, **attrs).forward_only().needs_out(0, len(each)))
        for form, each in forms.items()
    ]


SINGLE = [
    *both("sgd_update", [], **STEP),
    *both("sgd_mom_update", [ANY], **STEP, momentum=0.9),
    step("nag_mom_update", ANY, ANY, ANY, **STEP, momentum=0.9),
    step("mp_nag_mom_update", WEIGHT, HALF, ANY, MASTER, lr=0.1, momentum=0.9, **CLIPPED),
    differing(
        "MXNet decays the momentum by the new weight here, but by the old one in float32",
        "mp_nag_mom_update",
        WEIGHT,
        HALF,
        ANY,
        MASTER,
        **STEP,
        momentum=0.9,
    ),
    step("_adamw_update", ANY, ANY, ANY, SQUARES, array([1]), lr=0.1, eta=0.5, wd=0.3),
    differing("MXNet overwrites grad with its scaled value", "_adamw_update", ANY, ANY, ANY, SQUARES, SCALE, **ADAMW),
    step("_mp_adamw_update", WEIGHT, HALF, ANY, SQUARES, MASTER, SCALE, **ADAMW),
    *both("lamb_update_phase1", [ANY, SQUARES], **LAMB),
    step("lamb_update_phase2", ANY, ANY, *NORMS, **TRUST),
    differing("MXNet never steps weight32", "mp_lamb_update_phase2", WEIGHT, ANY, *NORMS, MASTER, **TRUST),
    step("adam_update", ANY, ANY, ANY, SQUARES, **STEP),
    step("ftml_update", ANY, ANY, ANY, SQUARES, ANY, lr=0.1, t=2, wd=0.3, rescale_grad=2, clip_grad=0.8),
    step("ftrl_update", ANY, ANY, ANY, SQUARES, **STEP, lamda1=0.5),
    step("rmsprop_update", ANY, ANY, SQUARES, **STEP, clip_weights=0.7),
    step("rmspropalex_update", ANY, ANY, SQUARES, ANY, ANY, **STEP),
    step("signsgd_update", ANY, ANY, **STEP),
    step("signum_update", ANY, ANY, ANY, **STEP, momentum=0.9, wd_lh=0.2),
]
SEVERAL = [
    *both_of_two("multi_sgd_update", [], lrs=RATES, wds=DECAYS, num_weights=2, **CLIPPED),
    *both_of_two("multi_sgd_mom_update", [ANY], lrs=RATES, wds=DECAYS, num_weights=2, momentum=0.9, **CLIPPED),
    *both_of_two("preloaded_multi_sgd_update", [], [array(RATES), array(DECAYS)], num_weights=2, **CLIPPED),
    *both_of_two("preloaded_multi_sgd_mom_update", [ANY], [array(RATES), array(DECAYS)], num_weights=2, momentum=0.9),
    *both_of_two("_multi_adamw_update", [ANY, SQUARES], [SCALE], lrs=RATES, wds=DECAYS, etas=(1, 2), num_weights=2),
    *both_of_two(
        "_multi_lamb_update", [ANY, SQUARES], learning_rates=RATES, wds=DECAYS, step_count=(1, 4), num_tensors=2
    ),
]
STATISTICS = [
    step("multi_lars", array(RATES), array([4, 0]), array([9, 1]), array(DECAYS), eta=0.5, eps=0.01, rescale_grad=2),
    step("multi_sum_sq", ANY, (3,), num_arrays=2),
    step("all_finite", array([1, 2])),
    step("multi_all_finite", ANY, array([np.inf]), num_arrays=2),
from operators.rows import Case, Cases, Rejects, array, uniform

SHAPE = (2, 3)
POSITIVE, HALF = uniform(SHAPE, 1, 2), uniform(SHAPE, dtype="float16")
CLIPPED = {"wd": 0.1, "rescale_grad": 0.5, "clip_gradient": 0.3}


def steps(operator, *inputs, settings=CLIPPED, **always):
    return Cases(
        operator,
        Case("plain", *inputs, **always).forward_only(),
        Case("with every setting", *inputs, **always | settings).forward_only(),
    )


def operands(mixed, *states):
    return (HALF, HALF, *states, SHAPE) if mixed else (SHAPE, SHAPE, *states)


def precision_family(mp):
    plain, moving, adaptive = operands(mp), operands(mp, SHAPE), operands(mp, SHAPE, POSITIVE)
    rates, scaling = {"lrs": (0.1, 0.2), "wds": (0, 0.3)}, {"rescale_grad": 0.5, "clip_gradient": 0.3}
    loaded, scale, norms = (array([0.1, 0.2]), array([0, 0.3])), array([0.5]), (array([2]), array([3]))
    bounds = {"lower_bound": 0.1, "upper_bound": 1.1}
    lamb = {"learning_rates": (0.1, 0.2), "wds": (0, 0.3), "step_count": (1, 3), "num_tensors": 2}
    two = {"settings": scaling, "num_weights": 2}
    return [
        steps(f"{mp}sgd_update", *plain, lr=0.1),
        steps(f"{mp}sgd_mom_update", *moving, lr=0.1, momentum=0.9),
        steps(f"{mp}nag_mom_update", *moving, lr=0.1, momentum=0.9),
        steps(f"{mp}lamb_update_phase1", *adaptive, settings=CLIPPED | {"bias_correction": False}, t=2, wd=0),
        steps(f"{mp}lamb_update_phase2", plain[0], SHAPE, *norms, *plain[2:], settings=bounds, lr=0.1),
        steps(f"multi_{mp}sgd_update", *plain * 2, **two, **rates),
        steps(f"multi_{mp}sgd_mom_update", *moving * 2, **two, **rates, momentum=0.9),
        steps(f"preloaded_multi_{mp}sgd_update", *plain * 2, *loaded, **two),
        steps(f"preloaded_multi_{mp}sgd_mom_update", *moving * 2, *loaded, **two, momentum=0.9),
        steps(f"_multi_{mp}lamb_update", *adaptive * 2, settings=scaling | bounds, **lamb),
        steps(
            f"_multi_{mp}adamw_update",
            *adaptive * 2,
            scale,
            settings={"clip_gradient": 0.3},
            **rates,
            etas=(1, 0.5),
            num_weights=2,
        ),
    ]


SINGLE, MIXED = precision_family(""), precision_family("mp_")


OTHERS = [
    steps("adam_update", SHAPE, SHAPE, SHAPE, POSITIVE, lr=0.1, epsilon=0.01),
    steps("_mp_adamw_update", *operands(True, SHAPE, POSITIVE), array([0.5]), settings={"wd": 0.1}, lr=0.1, eta=0.5),
    steps("_adamw_update", SHAPE, SHAPE, SHAPE, POSITIVE, array([1]), settings={"wd": 0.1}, lr=0.1, eta=0.5),
    steps("ftml_update", SHAPE, SHAPE, POSITIVE, POSITIVE, SHAPE, settings={"wd": 0.1, "clip_grad": 0.3}, lr=0.1, t=2),
    steps("ftrl_update", SHAPE, SHAPE, SHAPE, POSITIVE, lr=0.1, lamda1=0.4),
    steps("rmsprop_update", SHAPE, SHAPE, POSITIVE, settings=CLIPPED | {"clip_weights": 0.5}, lr=0.1),
    steps("rmspropalex_update", SHAPE, SHAPE, POSITIVE, SHAPE, SHAPE, lr=0.1),
    steps("signsgd_update", SHAPE, SHAPE, lr=0.1),
    steps("signum_update", SHAPE, SHAPE, SHAPE, settings=CLIPPED | {"wd_lh": 0.2}, lr=0.1, momentum=0.5),
    steps(
        "multi_lars",
        (3,),
        array([0, 1, 4]),
        array([1, 2, 3]),
        array([0, 0.1, 0.2]),
        settings={"rescale_grad": 0.5},
        eta=0.1,
        eps=0.01,
    ),
    Cases("multi_sum_sq", Case("two shapes", SHAPE, (4,), num_arrays=2).forward_only()),
    Cases("all_finite", Case("finite", SHAPE).forward_only(), Case("infinite", array([1, np.inf])).forward_only()),
    Cases("multi_all_finite", Case("one NaN", SHAPE, array([np.nan]), num_arrays=2).forward_only()),
    Cases(
        "multi_sgd_update",
        Rejects("too few rates", *[SHAPE] * 4, lrs=(1,), wds=(0, 0), num_weights=2, says="lrs has 1"),
    ),
    Cases("adam_update", Rejects("a state of another shape", SHAPE, SHAPE, (4,), SHAPE, lr=0.1, says="mean is (4,)")),
    # MXNet runs these two only on sparse arrays, and the last has no output: tests/training checks their values.
    Cases("_sparse_adagrad_update", Rejects("a history of another shape", SHAPE, SHAPE, (4,), lr=0.1, says="history")),
    Cases("_contrib_group_adagrad_update", Rejects("a vector", (3,), (3,), (3,), lr=0.1, says="must be 2D")),
    Cases("reset_arrays", Rejects("no arrays", SHAPE, num_arrays=0, says="at least 1")),
]
