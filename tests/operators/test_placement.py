"""Every kernel on fake tensors, which have a device but no values, and so show without a GPU what one would."""

import pytest
import torch
from torch._subclasses import fake_tensor

import mxnet as mx
from operators import modes
from operators.rows import Case, families, rows_of
from reglue.ops.call import as_list
from reglue.ops.registry import lookup

ELSEWHERE = torch.device("meta")  # a build of torch without CUDA cannot index even a fake CUDA tensor
CASES = [row for family in families() for row in rows_of(family) if isinstance(row, Case)]
# With some attributes these read values on the host: to size a result, to report bad input, or to get a setting.
_WAITING = """
    CTCLoss RNN ROIPooling SequenceLast SequenceReverse _adamw_update _contrib_MultiBoxDetection
    _contrib_MultiBoxTarget _contrib_MultiProposal _contrib_PSROIPooling _contrib_Proposal _contrib_ROIAlign
    _contrib_RROIAlign _contrib_bipartite_matching _contrib_boolean_mask _contrib_box_nms _contrib_calibrate_entropy
    _histogram _image_random_brightness _image_random_contrast _image_random_hue _image_random_saturation
    _linalg_inverse _linalg_potrf _mp_adamw_update _multi_adamw_update _multi_mp_adamw_update _npi_bernoulli
    _npi_bincount _npi_cholesky _npi_delete _npi_gamma _npi_insert_scalar _npi_insert_slice _npi_insert_tensor
    _npi_multinomial _npi_normal _npi_percentile _npi_solve _npi_tensorinv _npi_tensorsolve _npi_unique
    _image_resize _cvimresize _cvcopyMakeBorder
    _npx_constraint_check _npx_nonzero _sample_unique_zipfian _sparse_retain preloaded_multi_mp_sgd_mom_update
    preloaded_multi_mp_sgd_update preloaded_multi_sgd_mom_update preloaded_multi_sgd_update
"""


class FakeRun:
    ctx, device, generator = mx.gpu(), ELSEWHERE, None

    def __init__(self, training):
        self.training = training


def waits_for_host(function, reals):
    try:
        with fake_tensor.FakeTensorMode(allow_non_fake_inputs=True):
            outputs = function([torch.empty(real.shape, dtype=real.dtype, device=ELSEWHERE) for real in reals])
    except (fake_tensor.DataDependentOutputException, fake_tensor.DynamicOutputShapeException):
        return True
    except RuntimeError as error:
        if "no fake impl" in str(error):
            pytest.skip("this version of torch cannot fake one of the kernels")
        if ".numpy()" in str(error):
            return True
        raise
    assert {output.device for output in as_list(outputs)} <= {ELSEWHERE}
    return False


def test_fake_tensors_show_both_faults():
    with pytest.raises(RuntimeError, match="device"):
        waits_for_host(lambda inputs: inputs[0] + torch.arange(3), [torch.zeros(3)])
    assert waits_for_host(lambda inputs: inputs[0] * float(inputs[0].max()), [torch.zeros(3)])


@pytest.mark.parametrize("family", families())
def test_kernels_stay_on_the_device_of_their_inputs(family):
    waiting = set()
    for row in (each for each in CASES if each.family == family):
        with mx.np_shape(row.is_numpy):
            node, arrays = modes.symbol_of(row)._heads[0].node, modes.arrays_of(row)
        reals = [arrays[entry.name]._data for entry in node.inputs]
        node.call.prepare_for(reals)
        if waits_for_host(lambda inputs, call=node.call, row=row: call.run(inputs, FakeRun(row.is_training)), reals):
            waiting.add(lookup(row.operator).name)
    assert waiting <= set(_WAITING.split())
