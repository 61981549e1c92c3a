"""The passes of a plan, in order."""

from collections.abc import Sequence

from reglue.compile.steps import Passes, in_steps
from reglue.passes.algebra import join_gradients, merge_terms, put_off_work, shorten_gradients
from reglue.passes.attention import attend_at_once
from reglue.passes.canonical import canonical
from reglue.passes.layout import lay_out
from reglue.passes.rewrite import Pass, drop_dead_nodes
from reglue.passes.sequences import hoist_projections, merge_sibling_slices
from reglue.passes.simplify import fold_constants, merge_common_subexpressions, simplify
from reglue.passes.snapshots import keep_copies
from reglue.passes.strides import stride_early

_FIRST: Sequence[Pass] = [drop_dead_nodes, canonical]
_SHORTEN: Sequence[Pass] = [simplify, merge_common_subexpressions, merge_sibling_slices, hoist_projections]
PREDICTING: Sequence[Pass] = [*_FIRST, *_SHORTEN, stride_early, fold_constants]
TRAINING: Sequence[Pass] = [*_FIRST, keep_copies, *_SHORTEN, fold_constants]  # for a call that is recorded
BACKWARD: Sequence[Pass] = [
    join_gradients,
    simplify,
    shorten_gradients,
    put_off_work,
    merge_common_subexpressions,
    merge_terms,
]

# These follow, unless a backend compiles the whole plan and makes such choices itself.
PREDICTING_LAST: Sequence[Pass] = [attend_at_once, merge_terms]
_OF_A_STEP = Passes(forward=[merge_terms], backward=BACKWARD)
TRAINING_LAST: Sequence[Pass] = [attend_at_once, lay_out, in_steps(_OF_A_STEP)]
AS_ONE_STEP = in_steps(_OF_A_STEP, however_short=True)
