"""RNN, GRU and LSTM, unrolled. A gate's argument is one dot product, so float32 covers its terms in any order."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from outward.claims.networks.float32 import LARGEST, gamma, plus, size_of
from outward.claims.networks.float32_chains import SUM_ROUNDINGS
from outward.claims.networks.operators.signature import FLAG, INT, TEXT, TEXTS, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, row_major
from outward.errors import require
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.nodes import Node

ACTIVATIONS = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh"}  # runtimes take the names in any case
DIRECTIONS = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}
TYPICAL_STEP = 3  # from here on each step is as large as the last, so a sequence that cannot fit is refused at once

States = Sequence[Tensor]  # the hidden state, and an LSTM's cell state; each is (batch, hidden)
Step = Callable[[Tensor, States], States]


class Weights(NamedTuple):
    """Of one direction. The first axis of each array runs over the gates."""

    of_input: Array  # (gates, hidden, inputs)
    of_state: Array  # (gates, hidden, hidden)
    input_bias: Array  # (gates, hidden, 1)
    state_bias: Array
    activations: Sequence[str]
    direction: int  # its number, in tensors that hold all the directions

    def dense(self, b: Builder, batch: int, gate: int, x: bool = True, state: bool = True) -> Callable[..., Tensor]:
        """The sum of one gate's products with the input, the state or both. Each bias is the weight of a 1."""
        weights = [self.of_input[gate]] * x + [self.of_state[gate]] * state
        biases = [self.input_bias[gate]] * x + [self.state_bias[gate]] * state
        matrix, ones = Matrix(np.hstack(weights + biases).T, batch), Tensor(np.ones((batch, len(biases)), b.dtype))

        def product(*operands: Tensor) -> Tensor:
            rows = b.flat(b.call("Concat", *operands, ones, axis=1))
            return Tensor(row_major((batch, matrix.fan_out)), b.linear(rows, matrix))

        return product


def _simple_step(b: Builder, batch: int, weights: Weights) -> Step:
    total = weights.dense(b, batch, 0)
    return lambda x, states: [b.call(weights.activations[0], total(x, states[0]))]


def _gru_step(linear_before_reset: int, b: Builder, batch: int, weights: Weights) -> Step:
    gate, squash = weights.activations
    to_update, to_reset, to_candidate = (weights.dense(b, batch, number) for number in range(3))
    from_input, from_state = weights.dense(b, batch, 2, state=False), weights.dense(b, batch, 2, x=False)

    def step(x: Tensor, states: States) -> States:
        [h] = states
        update, reset = b.call(gate, to_update(x, h)), b.call(gate, to_reset(x, h))
        if linear_before_reset:
            with b.followed_by(SUM_ROUNDINGS):
                candidate = b.call("Add", from_input(x), b.call("Mul", reset, from_state(h)))
        else:
            candidate = to_candidate(x, b.call("Mul", reset, h))
        return [b.each(partial(_mixture, b), b.call(squash, candidate), h, update)]

    return step


def _mixture(b: Builder, new: Node, old: Node, update: Node) -> Node:
    """(1 − z)·new + z·old. torch computes (old − new)·z + new, whose terms are as large as (1 + |z|)·|value|."""
    graph = b.graph
    exact = graph.multiply(1 - update, new) + graph.multiply(update, old)
    if not b.rounds:
        return exact
    values = size_of(new, LARGEST) + size_of(old, LARGEST) + Fraction(2**-90)  # the last covers all slips
    sizes = graph.multiply(values, size_of(update, 2.0**20) + 1)
    return plus(exact, graph.noise(sizes, gamma(4), 0.0, LARGEST))


def _lstm_step(peepholes: Tensor | None, b: Builder, batch: int, weights: Weights) -> Step:
    """The gates are stored in the order input, output, forget, cell; the first three may read the cell state."""
    gate, squash, squash_output = weights.activations
    totals = [weights.dense(b, batch, number) for number in range(4)]

    def opened(number: int, x: Tensor, h: Tensor, cell: Tensor) -> Tensor:
        if peepholes is None:
            return b.call(gate, totals[number](x, h))
        peephole = peepholes.moved(peepholes.array[weights.direction].reshape(3, -1)[number])
        with b.followed_by(SUM_ROUNDINGS):
            total = b.call("Add", totals[number](x, h), b.call("Mul", cell, peephole))
        return b.call(gate, total)

    def step(x: Tensor, states: States) -> States:
        h, cell = states
        kept = b.call("Mul", opened(2, x, h, cell), cell)
        cell = b.call("Add", kept, b.call("Mul", opened(0, x, h, cell), b.call(squash, totals[3](x, h))))
        return [b.call("Mul", opened(1, x, h, cell), b.call(squash_output, cell)), cell]

    return step


def _unrolled(
    b: Builder,
    make_step: Callable[[Builder, int, Weights], Step],
    gates: int,
    default_activations: list[str],
    operands: Sequence[Any],
    initial_states: Sequence[Tensor | None],
    activations: list[str] | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> list[Tensor]:
    """All hidden states, then the last of each kind of state."""
    x, of_input, of_state, biases, lengths = operands
    require(direction in DIRECTIONS, f"the direction {direction!r} is unknown")
    require(len(x.shape) == len(of_state.shape) == 3 and x.array.size, "X and R need three axes, none empty")
    x = x.moved(x.array.swapaxes(0, 1)) if layout else x
    (steps, batch, inputs), hidden, directions = x.shape, of_state.shape[2], len(DIRECTIONS[direction])
    require(hidden_size in (None, hidden), "hidden_size is not that of R")
    require(of_input.shape == (directions, gates * hidden, inputs), "W has the wrong shape")
    require(of_state.shape == (directions, gates * hidden, hidden), "R has the wrong shape")
    require(biases is None or biases.shape == (directions, 2 * gates * hidden), "B has the wrong shape")
    require(lengths is None or (lengths.is_integer() and (lengths.array == steps).all()), "a sequence is not full")
    names = [ACTIVATIONS.get(name.lower(), "") for name in activations or default_activations * directions]
    require(all(names), "only the activations Relu, Sigmoid and Tanh are supported")
    each = len(default_activations)
    require(len(names) >= each * directions, "there are too few activations")

    b.reserve((directions, batch, hidden))
    starts = [_initial(b, state, (directions, batch, hidden), layout) for state in initial_states]
    bias_values = b.weights(biases, "B") if biases else np.zeros((directions, 2 * gates * hidden))
    outputs, finals = [], []
    for number, order in enumerate(DIRECTIONS[direction]):
        w, r = (b.weights(m, "W or R")[number].reshape(gates, hidden, -1) for m in (of_input, of_state))
        input_bias, state_bias = bias_values[number].reshape(2, gates, hidden, 1)
        step = make_step(b, batch, Weights(w, r, input_bias, state_bias, names[number * each :][:each], number))
        states: States = [start.moved(start.array[number]) for start in starts]
        history = []
        for row in x.array[::order]:
            before = b.graph.extent()
            states = step(x.moved(row), states)
            history.append(states[0])
            if len(history) == TYPICAL_STEP:
                left = steps * (directions - number) - TYPICAL_STEP
                b.graph.require_room(*(left * (now - then) for now, then in zip(b.graph.extent(), before, strict=True)))
        outputs.append(_stacked(b, history[::order], 0))
        finals.append(states)
    y = _stacked(b, outputs, 1)
    last = [_stacked(b, kind, layout) for kind in zip(*finals, strict=True)]
    return [y.moved(y.array.transpose(2, 0, 1, 3)) if layout else y, *last]


def _initial(b: Builder, state: Tensor | None, shape: tuple[int, int, int], layout: int) -> Tensor:
    if state is None:
        return Tensor(np.zeros(shape, b.dtype))
    require(len(state.shape) == 3, "an initial state needs three axes")
    state = state.moved(state.array.swapaxes(0, 1)) if layout else state
    require(state.shape == shape, "an initial state has the wrong shape")
    return state


def _stacked(b: Builder, parts: Sequence[Tensor], axis: int) -> Tensor:
    return b.call("Concat", *(x.moved(np.expand_dims(x.array, axis)) for x in parts), axis=axis)


def _padded(operands: Sequence[Tensor | None], count: int) -> list[Tensor | None]:
    return [*operands, *[None] * (count - len(operands))]


def rnn(b: Builder, *operands: Tensor | None, **attributes: Any) -> list[Tensor]:
    given = _padded(operands, 6)
    return _unrolled(b, _simple_step, 1, ["Tanh"], given[:5], given[5:], **attributes)


def gru(b: Builder, *operands: Tensor | None, linear_before_reset: int = 0, **attributes: Any) -> list[Tensor]:
    given, make_step = _padded(operands, 6), partial(_gru_step, linear_before_reset)
    return _unrolled(b, make_step, 3, ["Sigmoid", "Tanh"], given[:5], given[5:], **attributes)


def lstm(b: Builder, *operands: Tensor | None, input_forget: int = 0, **attributes: Any) -> list[Tensor]:
    require(not input_forget, "coupled input and forget gates are not supported")
    given: list[Any] = _padded(operands, 8)
    of_state, peepholes = given[2], given[7]
    if peepholes:
        fitting = len(of_state.shape) == 3 and peepholes.shape == (of_state.shape[0], 3 * of_state.shape[2])
        require(fitting, "P has the wrong shape")
    make_step = partial(_lstm_step, peepholes)
    return _unrolled(b, make_step, 4, ["Sigmoid", "Tanh", "Tanh"], given[:5], given[5:7], **attributes)


_COMMON = {"activations": TEXTS, "direction": TEXT, "hidden_size": INT, "layout": FLAG}

OPERATORS = {
    "GRU": Operator(gru, 3, 3, _COMMON | {"linear_before_reset": FLAG}, outputs=2),
    "LSTM": Operator(lstm, 3, 5, _COMMON | {"input_forget": FLAG}, outputs=3),
    "RNN": Operator(rnn, 3, 3, _COMMON, outputs=2),
}
