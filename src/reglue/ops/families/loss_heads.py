"""Operators that end a network. Most output a prediction, and send back the gradient of a loss whatever follows."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.report import show_shape
from reglue.core.storage import writable
from reglue.ops import rules
from reglue.ops.attributes import Shape
from reglue.ops.gradients import loss_scaled, with_gradient
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, size_of

Normalization = Literal["null", "batch", "valid"]
_LABELLED: dict[str, Any] = {"no_gradient": ["label"], "dtype": rules.dtype_with_labels("data")}


def _is_class(label: Tensor, classes: int) -> Tensor:
    """For labels of shape (rows, 1, ...), mark each one's place along axis 1. A label out of range has none."""
    return label.long() == torch.arange(classes, device=label.device).reshape(-1, *(1,) * (label.dim() - 2))


@op("SoftmaxOutput", aliases=["Softmax"], widen="half", **_LABELLED)
def softmax_output(
    data: Tensor,
    label: Tensor,
    *,
    grad_scale: float = 1.0,
    ignore_label: float = -1.0,
    multi_output: bool = False,
    use_ignore: bool = False,
    preserve_shape: bool = False,
    normalization: Normalization = "null",
    out_grad: bool = False,
    smooth_alpha: float = 0.0,
) -> Tensor:
    """Output the softmax of ``data``, and send back the gradient of its cross-entropy with ``label``.

    That gradient is the probabilities less the one-hot labels. The loss itself is never computed.

    Args:
        data: Scores of shape (batch, classes). Further axes are merged into the classes, unless ``multi_output`` or
            ``preserve_shape`` is set. The result has the same shape.
        label: The number of each right class, or probabilities in the shape of ``data``.
        grad_scale: A factor for the gradient.
        ignore_label: With ``use_ignore``, the label whose examples get no gradient.
        multi_output: The classes are on axis 1, and there is a label for each position on the later axes. The gradient
            is divided by the number of those positions, unless ``normalization`` is "valid".
        use_ignore: Whether ``ignore_label`` applies.
        preserve_shape: The classes are on the last axis.
        normalization: "null", "batch" to divide the gradient by the batch size, or "valid" to divide it by the number
            of labels other than ``ignore_label``.
        out_grad: Multiply by the gradient that arrives at the output, which is otherwise not used.
        smooth_alpha: The probability to take from the right class and spread over the others. It does not apply with
            ``multi_output``.

    Example:
        >>> scores = nd.zeros((1, 4))
        >>> scores.attach_grad()
        >>> with autograd.record():
        ...     probabilities = nd.SoftmaxOutput(scores, nd.array([1]))
        >>> probabilities.backward()
        >>> scores.grad.asnumpy().tolist()
        [[0.25, -0.75, 0.25, 0.25]]
    """
    scores = data.detach()
    if multi_output or preserve_shape:
        output = torch.softmax(scores, 1 if multi_output else -1)
    else:
        output = torch.softmax(scores.reshape(len(scores), size_of(scores.shape[1:])), 1).reshape(scores.shape)

    def against_classes() -> Tensor:
        if multi_output:
            rows = output.reshape(*output.shape[:2], -1)
        else:
            rows = output.reshape(-1, output.shape[-1] if preserve_shape else size_of(output.shape[1:]), 1)
        count, classes, positions = rows.shape
        if label.numel() != count * positions:
            raise Invalid(
                f"label has {label.numel()} values, but data has {count * positions} rows of classes.",
                fix="Pass preserve_shape=True if the classes are on the last axis.",
            )
        labels = label.long().reshape(count, 1, positions)
        target = _is_class(labels, classes).to(rows.dtype)
        if smooth_alpha and not multi_output:
            target = target * (1 - smooth_alpha) + (1 - target) * (smooth_alpha / (classes - 1))
        gradient, valid = rows - target, labels != int(ignore_label)
        if use_ignore:
            gradient = gradient * valid
        if normalization == "valid":
            return gradient / valid.sum().clamp_min(1)
        divisor = positions * (count if normalization == "batch" else 1)
        return gradient if divisor == 1 else gradient / divisor

    def backward(head: Tensor) -> Tensor:
        gradient = output - label if label.shape == output.shape else against_classes().reshape(output.shape)
        gradient = gradient if grad_scale == 1 else gradient * grad_scale
        return gradient * head if out_grad else loss_scaled(gradient)

    return with_gradient(output, [data], backward)


@softmax_output.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    shapes.same("data")
    data, label = shapes.ranked("data"), shapes["label"]
    if label == data:
        return data
    if not attrs.multi_output:
        shapes.unify("label", data[:-1] or (1,))
        return data
    shapes.known("data")
    allowed = [(data[0], size_of(data[2:])), (data[0], *data[2:]), (data[0], 1, *data[2:])]
    if not rules.is_known(label):
        shapes.unify("label", next((each for each in allowed if label and len(each) == len(label)), allowed[0]))
    elif label not in allowed:
        choices = " or ".join(map(show_shape, dict.fromkeys(allowed)))
        raise Invalid(f"label is {show_shape(label)}, but must be {choices}.")
    return data


def _regression_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    shapes.same("data")
    data, label = shapes.known("data"), shapes["label"]
    if label is None:
        shapes.unify("label", data[:1] if data[1:] == (1,) else data)
    elif not rules.is_known(label):
        shapes.unify("label", data[: len(label)])
    elif label[:1] != data[:1] or size_of(label) != size_of(data):
        raise Invalid(f"label is {show_shape(label)}, but must have a value for each in data, {show_shape(data)}.")
    return data


def _regression(name: str, predict: Callable[[Tensor], Tensor], slope: Callable[[Tensor], Tensor], doc: str) -> None:
    doc += f"""

Args:
    data: The predictions, of shape (batch, ...), which the result keeps.
    label: The targets, with as many elements.
    grad_scale: A factor for the gradient. The gradient that arrives at the output is not used.

Example:
    >>> sym.{name}(sym.var("data"), name="out").infer_shape(data=(8, 3))
    ([(8, 3), (8, 3)], [(8, 3)], [])"""

    @op(name, aliases=[f"_sparse_{name}"], doc=doc, shape=_regression_shape, **_LABELLED)
    def kernel(data: Tensor, label: Tensor, *, grad_scale: float = 1.0) -> Tensor:
        output = predict(data.detach())
        scale = grad_scale / max(size_of(data.shape[1:]), 1)
        return with_gradient(output, [data], lambda head: loss_scaled(slope(output - label.reshape_as(output)) * scale))


def _same(values: Tensor) -> Tensor:
    return values


_regression(
    "LinearRegressionOutput", _same, _same, "Output ``data``, and train it by half its mean squared error per row."
)
_regression(
    "MAERegressionOutput", _same, torch.sign, "Output ``data``, and train it by its mean absolute error per row."
)
_regression(
    "LogisticRegressionOutput",
    torch.sigmoid,
    _same,
    "Output ``sigmoid(data)``, and train it by its mean cross-entropy per row.",
)


@op("SVMOutput", **_LABELLED)
def svm_output(
    data: Tensor,
    label: Tensor,
    *,
    margin: float = 1.0,
    regularization_coefficient: float = 1.0,
    use_linear: bool = False,
) -> Tensor:
    """Output ``data``, and train it by the one-against-all hinge loss, squared unless ``use_linear``."""
    scores = data.detach()

    def backward(head: Tensor) -> Tensor:
        rows = scores.reshape(label.numel(), -1)
        side = _is_class(label.reshape(-1, 1), rows.shape[1]).to(rows.dtype) * 2 - 1
        shortfall = (margin - side * rows).clamp_min(0)
        slope = shortfall.sign() if use_linear else 2 * shortfall
        return loss_scaled(-regularization_coefficient * side * slope).reshape(scores.shape)

    return with_gradient(scores, [data], backward)


@svm_output.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    data = shapes.same("data")
    shapes.unify("label", shapes.ranked("data")[:-1])
    return data


@op("MakeLoss", shape=rules.same_shape)
def make_scaled_loss(
    data: Tensor, *, grad_scale: float = 1.0, valid_thresh: float = 0.0, normalization: Normalization = "null"
) -> Tensor:
    """Output ``data``, and treat it as the loss: send back ``grad_scale`` for each element.

    Args:
        data: The losses, of any shape.
        grad_scale: The gradient of each element.
        valid_thresh: For "valid", the value above which an element counts.
        normalization: "null", "batch" to divide by the number of rows, or "valid" to divide by the number of elements
            that count.

    Example:
        >>> x = sym.var("x")
        >>> executor = sym.MakeLoss(x * x, grad_scale=0.5).simple_bind(mx.cpu(), x=(2,))
        >>> _ = executor.forward(is_train=True, x=nd.array([1, 3]))
        >>> executor.backward()
        >>> executor.grad_dict["x"].asnumpy().tolist()
        [1.0, 3.0]
    """
    loss = data.detach()

    def backward(head: Tensor) -> Tensor:
        gradient = loss_scaled(torch.full_like(loss, grad_scale))
        if normalization == "valid":
            return gradient / (loss > valid_thresh).sum().clamp_min(1)
        return gradient / size_of(loss.shape[:-1]) if normalization == "batch" else gradient

    return with_gradient(loss, [data], backward)


@op("make_loss", aliases=["_sparse_make_loss"], shape=rules.same_shape, output_names=["loss"])
def make_loss(data: Tensor) -> Tensor:
    """Output ``data``, and treat it as the loss: send back 1 for each element."""
    return with_gradient(data.detach(), [data], lambda head: loss_scaled(torch.ones_like(head)))


@op("softmax_cross_entropy", widen="half", **_LABELLED)
def softmax_cross_entropy(data: Tensor, label: Tensor) -> Tensor:
    """Sum the cross-entropy between the softmax of each row and its class in ``label``."""
    probabilities = torch.softmax(data.detach(), 1)
    target = _is_class(label[:, None], data.shape[1]).to(data.dtype)
    total = -(probabilities * target).sum(1).clamp_min(1e-8).log().sum(0, keepdim=True)
    return with_gradient(total, [data], lambda head: (probabilities - target) * head)


@softmax_cross_entropy.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    shapes.unify("label", shapes.ranked("data", 2)[:1])
    return (1,)


@op("IdentityAttachKLSparseReg", mutates=["moving_avg"], initializers={"moving_avg": '["zero", {}]'})
def attach_sparseness_penalty(
    data: Tensor, moving_avg: Tensor, *, sparseness_target: float = 0.1, penalty: float = 0.001, momentum: float = 0.9
) -> Tensor:
    """Output ``data``, and add to its gradient a pull of each unit's mean activation towards ``sparseness_target``.

    The means are kept in ``moving_avg``, which backward updates.
    """
    values = data.detach()

    def backward(head: Tensor) -> Tensor:
        mean = writable(moving_avg).lerp_(values.reshape(-1, values.shape[-1]).mean(0), 1 - momentum)
        return head + loss_scaled(penalty * ((1 - sparseness_target) / (1 - mean) - sparseness_target / mean))

    return with_gradient(values, [data], backward)


@attach_sparseness_penalty.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    data = shapes.same("data")
    shapes.unify("moving_avg", shapes.ranked("data")[-1:])
    return data
