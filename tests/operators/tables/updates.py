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
    step("nag_mom_update", ANY, ANY, ANY, lr=0.1, momentum=0.9, **CLIPPED),
    step("mp_nag_mom_update", WEIGHT, HALF, ANY, MASTER, **STEP, momentum=0.9),
    differing(
        "MXNet's momentum decays by the new weight only with out=weight", "nag_mom_update", ANY, ANY, ANY, **STEP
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
]
