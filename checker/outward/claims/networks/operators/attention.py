"""Attention and RotaryEmbedding, written out in simpler operators."""

import numpy as np

from outward.claims.networks.operators.signature import FLAG, FLOAT, INT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, broadcast, floats
from outward.errors import require
from outward.kernel.arithmetic.rounding import Array

SCALE_ROUNDINGS = 14  # a runtime may scale the queries and the keys, each by a computed root of the scale
MASK_ROUNDINGS = 2  # and start its sum from the mask


def _by_head(x: Tensor, heads: int) -> Tensor:
    """As (batch, head, token, feature)."""
    require(len(x.shape) in (3, 4) and x.array.size, "an operand needs 3 or 4 axes, none empty")
    if len(x.shape) == 4:
        return x
    require(heads > 0 and x.shape[2] % heads == 0, "the number of heads must be given, and divide the features")
    return x.moved(x.array.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2))


def _like(y: Tensor, x: Tensor) -> Tensor:
    """Undoes `_by_head`."""
    return y if len(x.shape) == 4 else y.moved(y.array.swapaxes(1, 2).reshape(*x.shape[:2], -1))


def attention(
    b: Builder,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    past_keys: Tensor | None = None,
    past_values: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,
    qk_matmul_output_mode: int = 0,
    **window: int,
) -> list[Tensor]:
    """softmax(scale·QKᵀ + mask)·V. A query that may attend to no key gives zeros (lemma `float32-attention`)."""
    require(b.chains or not b.rounds, "in float32 it needs a claim about an optimizing runtime")
    require(softmax_precision in (1, 11) or not b.rounds, "float32 arithmetic does not cover its softmax_precision")
    q, k, v = _by_head(queries, q_num_heads), _by_head(keys, kv_num_heads), _by_head(values, kv_num_heads)
    one_cache = bool(past_keys) == bool(past_values) and not (past_keys and lengths)
    require(one_cache, "its cached inputs do not go together")
    new_keys = k.shape[2]
    if past_keys and past_values:
        k, v = b.call("Concat", past_keys, k, axis=2), b.call("Concat", past_values, v, axis=2)
    past = k.shape[2] - new_keys
    fitting = q.shape[0] == k.shape[0] and k.shape[:3] == v.shape[:3] and q.shape[1] % k.shape[1] == 0
    require(fitting and qk_matmul_output_mode in range(4) and softcap >= 0, "its operands or attributes do not fit")
    groups = Tensor(np.arange(q.shape[1]) // (q.shape[1] // k.shape[1]))
    all_keys, all_values = (b.call("Gather", x, groups, axis=1) for x in (k, v))

    with b.followed_by(SCALE_ROUNDINGS + MASK_ROUNDINGS):
        products = b.call("MatMul", q, all_keys.moved(all_keys.array.swapaxes(2, 3)))
    with b.followed_by(SCALE_ROUNDINGS):
        if scale is None:
            scaled = b.call("Div", products, b.call("Sqrt", floats(q.shape[3])))
        else:
            scaled = b.call("Mul", products, floats(scale))
    capped = scaled
    if softcap:
        capped = b.call("Mul", b.call("Tanh", b.call("Div", scaled, floats(softcap))), floats(softcap))
    biased = _masked(b, capped, mask, _allowed(capped.shape, past, lengths, **window))
    # A row with every score hidden gets the unmasked ones, so that its softmax is defined, and then weights of 0.
    alone = Tensor(np.asarray(biased.minus_infinities().all(axis=3, keepdims=True)))
    zero = b.filler(biased, 0)
    weights = b.call("Where", alone, zero, b.call("Softmax", b.call("Where", alone, capped, biased)))
    with b.followed_by(2):  # a runtime may divide by the sum of the exponentials last
        y = b.call("MatMul", weights, all_values)
    results = [_like(y, queries), k, v, (scaled, capped, biased, weights)[qk_matmul_output_mode]]
    return [each.typed(b.type_of(queries)) if each.node else each for each in results]


def _allowed(
    shape: tuple[int, ...],
    past: int,
    lengths: Tensor | None,
    is_causal: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> Array:
    """Which keys each query may attend to, by their positions alone."""
    batch, _, queries, keys = shape
    require(lengths is None or (lengths.is_integer() and lengths.shape == (batch,)), "the lengths must be constants")
    require(min(left_window_size, right_window_size) >= -1, "a window's size is negative")
    ends = lengths.array.reshape(-1, 1, 1, 1).clip(0, keys) if lengths else np.array(keys)
    ahead = np.arange(keys) - (np.arange(queries)[:, None] + (ends - queries if lengths else past))
    allowed = (np.arange(keys) < ends) & ((ahead <= 0) | (not is_causal))
    allowed &= (ahead <= right_window_size) | (right_window_size < 0)
    return allowed & ((-ahead <= left_window_size) | (left_window_size < 0))


def _masked(b: Builder, scores: Tensor, mask: Tensor | None, allowed: Array) -> Tensor:
    """A mask that is too short hides the keys beyond its end."""
    hidden = floats(-np.inf)
    if mask:
        missing = scores.shape[3] - mask.shape[-1] if mask.shape else -1
        require(missing >= 0, "the mask does not fit the keys")
        mask = b.call("Pad", mask, Tensor(np.array([0, missing])), None, Tensor(np.array([-1]))) if missing else mask
        require(broadcast(mask.shape, scores.shape) == scores.shape, "the mask does not fit the scores")
        allowed = allowed & (np.arange(scores.shape[3]) < scores.shape[3] - missing)
        if b.type_of(mask).kind == "b":
            require(mask.node is None, "a mask of truth values must be a constant")
            allowed = allowed & mask.array
        else:
            scores = b.call("Add", scores, mask)
    return b.call("Where", Tensor(np.asarray(allowed)), scores, hidden)


def rotary_embedding(
    b: Builder,
    x: Tensor,
    cosines: Tensor,
    sines: Tensor,
    positions: Tensor | None = None,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    """Turns pairs of features, each by its token's angle."""
    heads = _by_head(x, num_heads)
    turned = rotary_embedding_dim or heads.shape[3]
    half = turned // 2
    if positions:
        cosines, sines = b.call("Gather", cosines, positions), b.call("Gather", sines, positions)
    fitting = cosines.shape == sines.shape and cosines.shape[1:] == (heads.shape[2], half)
    require(fitting and 0 < turned == 2 * half <= heads.shape[3], "the tables of angles do not fit the input")
    cos, sin = (table.moved(table.array[:, None]) for table in (cosines, sines))
    places = np.arange(turned).reshape(half, 2).T if interleaved else np.arange(turned).reshape(2, half)
    real, imaginary = (heads.moved(heads.array[..., part]) for part in places)
    parts = [
        b.call("Sub", b.call("Mul", real, cos), b.call("Mul", imaginary, sin)),
        b.call("Add", b.call("Mul", real, sin), b.call("Mul", imaginary, cos)),
        heads.moved(heads.array[..., turned:]),
    ]
    y = b.call("Concat", *parts, axis=3)
    order = np.concatenate([np.argsort(places, axis=None), np.arange(turned, heads.shape[3])])
    return _like(y.moved(y.array[..., order]), x)


_INTEGERS = ("kv_num_heads", "left_window_size", "q_num_heads", "qk_matmul_output_mode", "right_window_size")
_ATTENTION = dict.fromkeys(_INTEGERS, INT) | {
    "softmax_precision": INT,
    "is_causal": FLAG,
    "scale": FLOAT,
    "softcap": FLOAT,
}
_ROTATION = {"interleaved": FLAG, "num_heads": INT, "rotary_embedding_dim": INT}

OPERATORS = {
    "Attention": Operator(attention, 3, 4, _ATTENTION, outputs=4),
    "RotaryEmbedding": Operator(rotary_embedding, 3, 1, _ROTATION),
}
