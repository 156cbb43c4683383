"""Differentiable interval bounds of torch's primitive operators. They are not rounded outward and prove nothing.

A rule takes the operator and then the operator's own arguments, of which at least one is an `Interval`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from outward_trainer.robust.intervals import Box
from outward_trainer.robust.layers import UnsupportedModel, per_channel

Operator = Callable[..., Any]
RULES: dict[str, Callable[..., Any]] = {}
_NONNEGATIVE_MAPS = """
    alias clone view _unsafe_view permute expand squeeze unsqueeze slice select cat repeat flip diagonal unfold
    slice_scatter select_scatter constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
    replication_pad2d replication_pad3d sum mean cumsum avg_pool2d avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d upsample_bilinear2d upsample_trilinear3d
"""
AFFINE = frozenset([*_NONNEGATIVE_MAPS.split(), "add", "sub", "neg"])


@dataclass(frozen=True)
class Interval:
    """Bounds on a value that depends on the input. Of truth values, False is the lower."""

    lower: Tensor
    upper: Tensor

    def box(self) -> Box:
        return Box.between(self.lower, self.upper)


def _rule(names: str) -> Callable[[Operator], Operator]:
    def register(function: Operator) -> Operator:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def _ends(value: Any) -> tuple[Any, Any]:
    if isinstance(value, list | tuple):
        return [_ends(part)[0] for part in value], [_ends(part)[1] for part in value]
    return (value.lower, value.upper) if isinstance(value, Interval) else (value, value)


def _hull(values: Sequence[Tensor]) -> Interval:
    return Interval(reduce(torch.minimum, values), reduce(torch.maximum, values))


@_rule(_NONNEGATIVE_MAPS)
@_rule("split_with_sizes as_strided detach amax amin logsumexp maximum minimum clamp logical_and logical_or")
@_rule("relu hardtanh sigmoid hardsigmoid tanh softplus elu celu softshrink hardshrink exp expm1 erf")
@_rule("log log1p log2 log10 sqrt asin atan sinh asinh acosh atanh sign floor ceil round trunc")
def _increasing(operator: Operator, *arguments: Any, **keywords: Any) -> Any:
    lower, upper = (operator(*ends, **keywords) for ends in _ends(arguments))
    return Interval(lower, upper) if isinstance(lower, Tensor) else list(map(Interval, lower, upper))


@_rule("index _unsafe_index index_select gather index_put scatter scatter_add")
def _indexed(operator: Operator, x: Any, *rest: Any, **keywords: Any) -> Interval:
    parts = [part for value in rest for part in (value if isinstance(value, list | tuple) else [value])]
    if keywords.get("reduce") or any(isinstance(p, Interval) and not p.lower.is_floating_point() for p in parts):
        raise UnsupportedModel(f"{operator} with a reduction, or with indices that depend on the input")
    return _increasing(operator, x, *rest, **keywords)


@_rule("max min topk sort max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d")
def _ranked(operator: Operator, *arguments: Any, **keywords: Any) -> Any:
    """The values are increasing. Their indices have no bounds."""
    result = _increasing(operator, *arguments, **keywords)
    return result[:1] if isinstance(result, list) else result


@_rule("_to_copy")
def _cast(operator: Operator, x: Interval, **keywords: Any) -> Interval:
    is_truth = keywords.get("dtype") == torch.bool
    return _increasing(operator, _valley(torch.abs, x) if is_truth and x.lower.dtype != torch.bool else x, **keywords)


@_rule("neg rsqrt acos logical_not bitwise_not")
def _decreasing(operator: Operator, x: Interval) -> Interval:
    return Interval(operator(x.upper), operator(x.lower))


@_rule("abs cosh leaky_relu _prelu_kernel")
def _valley(operator: Operator, x: Interval, *rest: Any, turn: float = 0, **keywords: Any) -> Interval:
    """For a function that is monotone on each side of `turn`."""
    if any(isinstance(value, Interval) for value in rest):
        raise UnsupportedModel(f"{operator} with parameters that depend on the input")
    nearest = torch.full_like(x.lower, turn).clamp(x.lower, x.upper)
    return _hull([operator(point, *rest, **keywords) for point in (x.lower, nearest, x.upper)])


# Where each is least. GELU's tanh form turns 0.0007 away, which moves its least value by 1e-7.
_TURNS = {"gelu": -0.7517915247, "silu": -1.2784645428, "mish": -1.1924312145, "hardswish": -1.5}
RULES.update({name: partial(_valley, turn=turn) for name, turn in _TURNS.items()})


@_rule("sin cos")
def _wave(operator: Any, x: Interval) -> Interval:
    crest = math.pi / 2 if operator.overloadpacket is torch.ops.aten.sin else 0

    def meets(phase: float) -> Tensor:
        return ((x.upper - phase) / math.tau).floor() >= ((x.lower - phase) / math.tau).ceil()

    ends = _hull([operator(x.lower), operator(x.upper)])
    return Interval(ends.lower.masked_fill(meets(crest + math.pi), -1), ends.upper.masked_fill(meets(crest), 1))


def _unbounded_where(pole: Tensor, x: Interval) -> Interval:
    return Interval(x.lower.masked_fill(pole, -math.inf), x.upper.masked_fill(pole, math.inf))


@_rule("tan")
def _tangent(operator: Operator, x: Interval) -> Interval:
    return _unbounded_where((x.lower / math.pi).round() != (x.upper / math.pi).round(), _increasing(operator, x))


@_rule("mul")
def _corners(operator: Operator, a: Any, b: Any, **keywords: Any) -> Interval:
    """For a function that is monotone in each argument while the other is fixed."""
    if a is b and operator is torch.ops.aten.mul.Tensor:
        return _valley(torch.square, a)
    firsts, seconds = (_ends(value) if isinstance(value, Interval) else (value,) for value in (a, b))
    return _hull([operator(first, second, **keywords) for first in firsts for second in seconds])


@_rule("add")
def _add(operator: Operator, a: Any, b: Any, alpha: float = 1) -> Interval:
    (a_lower, a_upper), (b_lower, b_upper) = _ends(a), _ends(b)[:: 1 if alpha >= 0 else -1]
    return Interval(operator(a_lower, b_lower, alpha=alpha), operator(a_upper, b_upper, alpha=alpha))


@_rule("sub")
def _subtract(operator: Operator, a: Any, b: Any, alpha: float = 1) -> Interval:
    return _add(torch.add, a, b, -alpha)


@_rule("div")
def _divide(operator: Operator, a: Any, b: Any, **keywords: Any) -> Interval:
    quotient = _corners(operator, a, b, **keywords)
    return _unbounded_where((b.lower <= 0) & (b.upper >= 0), quotient) if isinstance(b, Interval) else quotient


@_rule("reciprocal")
def _reciprocal(operator: Operator, x: Interval) -> Interval:
    return _divide(torch.div, x.lower.new_ones(()), x)


@_rule("pow")
def _power(operator: Operator, base: Any, exponent: Any) -> Interval:
    if not isinstance(exponent, int | float):
        return (
            _corners(operator, base, exponent) if isinstance(exponent, Interval) else _valley(operator, base, exponent)
        )
    power = _valley(operator, base, abs(exponent)) if exponent % 2 == 0 else _increasing(operator, base, abs(exponent))
    return power if exponent >= 0 else _reciprocal(operator, power)


@_rule("linalg_vector_norm")
def _norm(operator: Operator, x: Interval, *rest: Any, **keywords: Any) -> Interval:
    return _increasing(operator, _valley(torch.abs, x), *rest, **keywords)


@_rule("prod")
def _product(operator: Operator, x: Interval, axis: int, keepdim: bool = False) -> Interval:
    product = reduce(partial(_corners, torch.mul), _increasing(torch.split, x, 1, axis))
    return product if keepdim else _increasing(torch.squeeze, product, axis)


@_rule("var")
def _variance(operator: Operator, x: Interval, axes: Any, correction: Any = None, keepdim: bool = False) -> Interval:
    mean = _increasing(torch.mean, x, axes, True)
    degrees = x.lower.numel() // mean.lower.numel() - (1 if correction is None else correction)
    squares = _valley(torch.square, _subtract(torch.sub, x, mean))
    return _increasing(lambda end: end.sum(axes, keepdim) / degrees, squares)


@_rule("gt ge lt le")
def _compare(operator: Operator, a: Any, b: Any) -> Interval:
    (a_lower, a_upper), (b_lower, b_upper) = _ends(a), _ends(b)
    extremes = operator(a_lower, b_upper), operator(a_upper, b_lower)
    return Interval(extremes[0] & extremes[1], extremes[0] | extremes[1])


@_rule("eq")
def _equal(operator: Operator, a: Any, b: Any) -> Interval:
    return _increasing(torch.logical_and, _compare(torch.ge, a, b), _compare(torch.le, a, b))


@_rule("ne")
def _unequal(operator: Operator, a: Any, b: Any) -> Interval:
    return _decreasing(torch.logical_not, _equal(operator, a, b))


@_rule("bitwise_and bitwise_or")
def _connective(operator: Operator, a: Any, b: Any) -> Interval:
    result = _increasing(operator, a, b)
    if result.lower.dtype != torch.bool:
        raise UnsupportedModel(f"{operator} of integers")
    return result


@_rule("where")
def _where(operator: Operator, condition: Any, a: Any, b: Any) -> Interval:
    surely, possibly = (_increasing(operator, end, a, b) for end in _ends(condition))
    return Interval(surely.lower.minimum(possibly.lower), surely.upper.maximum(possibly.upper))


@_rule("mm bmm mv dot")
def _bilinear(operator: Operator, a: Any, b: Any) -> Interval:
    if not isinstance(a, Interval):
        return _bilinear(lambda second, first: operator(first, second), b, a)
    centre, radius = a.box()
    if not isinstance(b, Interval):
        return Interval(*Box(operator(centre, b), operator(radius, b.abs())).bounds())
    other = b.box()
    spread = operator(radius, other.centre.abs() + other.radius) + operator(centre.abs(), other.radius)
    return Interval(*Box(operator(centre, other.centre), spread).bounds())


@_rule("addmm")
def _dense(operator: Operator, bias: Any, a: Any, b: Any, beta: float = 1, alpha: float = 1) -> Interval:
    product = _bilinear(torch.mm, a, b) if isinstance(a, Interval) or isinstance(b, Interval) else a @ b
    return _add(torch.add, product if alpha == 1 else _corners(torch.mul, product, alpha), bias, beta)


@_rule("convolution")
def _convolution(operator: Operator, x: Any, weight: Any, bias: Any, *window: Any) -> Interval:
    product = _bilinear(lambda image, kernel: operator(image, kernel, None, *window), x, weight)
    return _scaled(product, None, bias, partial(per_channel, dimensions=product.lower.dim()))


def _scaled(x: Interval, scale: Any, shift: Any, spread: Operator = torch.clone) -> Interval:
    """x·scale + shift, where either may be absent, and `spread` gives them x's axes."""
    scale, shift = (v if v is None else _increasing(spread, v) for v in (scale, shift))
    x = x if scale is None else _corners(torch.mul, x, scale)
    return x if shift is None else _add(torch.add, x, shift)


@_rule("_softmax _safe_softmax")
def _softmax(operator: Operator, x: Interval, axis: int, *_: Any) -> Interval:
    return _increasing(torch.exp, _log_softmax(operator, x, axis))


@_rule("_log_softmax")
def _log_softmax(operator: Operator, x: Interval, axis: int, *_: Any) -> Interval:
    """An entry is least where it is low and all the others are high."""

    def against(own: Tensor, others: Tensor) -> Tensor:
        own, others = own.movedim(axis, -1), others.movedim(axis, -1)
        rows = others[..., None, :].expand(*own.shape, -1).diagonal_scatter(own, 0, -2, -1)
        return (own - rows.logsumexp(-1)).movedim(-1, axis)

    return Interval(against(x.lower, x.upper), against(x.upper, x.lower))


def _standardised(x: Interval, rows: int, eps: float) -> Interval:
    """Each of the rows less its mean, over its deviation. Of n such values none exceeds √n."""
    centre, radius = (part.reshape(rows, -1) for part in x.box())
    count = centre.shape[1]
    centred = Box(centre - centre.mean(1, True), radius * (1 - 2 / count) + radius.mean(1, True))
    deviations = Interval(*centred.bounds())
    variance = _increasing(lambda squares: squares.mean(1, True) + eps, _valley(torch.square, deviations))
    quotient = _corners(torch.mul, deviations, _decreasing(torch.rsqrt, variance))
    return _increasing(lambda end: end.clamp(-(count**0.5), count**0.5).view(x.lower.shape), quotient)


@_rule("native_layer_norm")
def _layer_norm(operator: Operator, x: Interval, shape: list[int], scale: Any, shift: Any, eps: float) -> Any:
    return [_scaled(_standardised(x, x.lower.numel() // math.prod(shape), eps), scale, shift)]


@_rule("native_group_norm")
def _group_norm(operator: Operator, x: Interval, scale: Any, shift: Any, *sizes_and_eps: Any) -> Any:
    batch, _, _, groups, eps = sizes_and_eps
    spread = partial(per_channel, dimensions=x.lower.dim())
    return [_scaled(_standardised(x, batch * groups, eps), scale, shift, spread)]
