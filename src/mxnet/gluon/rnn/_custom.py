"""What users' own cells import from ``rnn_cell`` to write ``unroll``."""

from types import ModuleType
from typing import Any

from mxnet.gluon.rnn import _sequences as sequences
from mxnet.ndarray import NDArray


def _cells_state_info(cells: Any, batch_size: int) -> list[Any]:
    return [info for cell in cells for info in cell.state_info(batch_size)]


def _cells_begin_state(cells: Any, **kwargs: Any) -> list[Any]:
    return [state for cell in cells for state in cell.begin_state(**kwargs)]


def _format_sequence(length: Any, inputs: Any, layout: str, merge: Any, in_layout: Any = None) -> tuple[Any, ...]:
    """Return the sequence in ``layout``, its time axis, its ``F``, and its batch size, which is 0 for Symbols."""
    axis, given = sequences.time_axis(layout), sequences.time_axis(in_layout or layout)
    sample, whole = sequences.sample_of(inputs), sequences.is_merged(inputs)
    axes = (in_layout or layout) if whole else layout.replace("T", "")
    batch_size = sample.shape[axes.index("N")] if isinstance(sample, NDArray) else 0
    if whole and given != axis:
        inputs = inputs.swapaxes(axis, given)
    return sequences.arranged(inputs, length, axis, merge), axis, sequences.api_of(inputs), batch_size


def _get_begin_state(cell: Any, F: ModuleType, begin_state: Any, inputs: Any, batch_size: int) -> Any:
    if begin_state is not None:
        return begin_state
    return cell.begin_state(batch_size=batch_size, func=sequences.zeros_like_batch(sequences.sample_of(inputs), 0)[1])


def _mask_sequence_variable_length(
    F: ModuleType, data: Any, length: int, valid_length: Any, time_axis: int, merge: Any
) -> Any:
    return sequences.arranged(sequences.masked(data, valid_length, time_axis), length, time_axis, bool(merge))
