"""Random graphs with every kind of node, and their values by a route that shares no arithmetic with the checker."""

from fractions import Fraction
from itertools import product

import numpy as np

from oracle import DOMAINS, EXACT, hostile, mp, reals
from outward.arithmetic.convolution import Convolution
from outward.arithmetic.interval import Interval
from outward.arithmetic.linear_maps import Matrix
from outward.graph import nodes as kinds
from outward.graph.builder import Graph
from outward.graph.functions import FUNCTIONS, Power


def dense_convolution(weights, image, strides, dilations, pads, blocks):
    groups, rows, columns, taken, given = weights.shape
    reach = [(k - 1) * d + 1 for k, d in zip((rows, columns), dilations, strict=True)]
    out = [(image[i] + pads[i] + pads[i + 2] - reach[i]) // strides[i] + 1 for i in (0, 1)]
    dense = np.zeros((*image, groups, taken, *out, groups, given))
    for g, r, c, i, j in product(*map(range, (groups, rows, columns, *out))):
        y, x = i * strides[0] + r * dilations[0] - pads[0], j * strides[1] + c * dilations[1] - pads[1]
        if 0 <= y < image[0] and 0 <= x < image[1]:
            dense[y, x, g, :, i, j, g] = weights[g, r, c]
    return np.kron(np.eye(blocks), dense.reshape(np.prod(dense.shape[:4]), -1))


def random_convolution(rng, numbers):
    """The map, and its dense matrix."""
    shape, strides, dilations = (tuple(rng.integers(1, 3, n).tolist()) for n in (5, 2, 2))
    image, pads = tuple(rng.integers(3, 5, 2).tolist()), tuple(rng.integers(0, 3, 4).tolist())
    layout = (numbers(*shape), image, strides, dilations, pads, int(rng.integers(1, 3)))
    return Convolution(*layout), dense_convolution(*layout)


class RandomGraph:
    """`wild` graphs have hostile scales; the others are defined and of moderate size on their boxes."""

    def __init__(self, rng, wild=True, noise=True, functions=(*FUNCTIONS, "relu", "relu", "tanh")):
        self.rng, self.wild, self.functions, self.dense = rng, wild, functions, {}
        self.graph = Graph(int(rng.integers(1, 4)))
        self.made = [self.graph.input]
        makers = [self.linear, self.linear, self.apply, self.apply, self.apply, self.power, self.sum, self.multiply]
        makers += [self.maximum, self.convolve, self.concat, self.constant, *[self.noise] * noise]
        for _ in range(rng.integers(2, 9)):
            self.made.append(makers[rng.integers(len(makers))](self.made[-1]))
        self.output = self.made[-1]
        self.nodes = kinds.ancestors([self.output])

    def numbers(self, *shape):
        return hostile(self.rng, *shape) if self.wild and self.rng.random() < 0.4 else self.rng.normal(size=shape) / 2

    def other(self, size):
        node = self.made[self.rng.integers(len(self.made))]
        return self.graph.gather(node, self.rng.integers(node.size, size=size))

    def layer(self, x, map, dense):
        self.dense[map] = dense
        return self.graph.linear(x, map, self.numbers(map.outputs) if self.rng.random() < 0.7 else None)

    def linear(self, x):
        weights = self.numbers(x.size, self.rng.integers(1, 5))
        return self.layer(x, Matrix(weights), weights)

    def convolve(self, x):
        layout = (self.numbers(1, 2, 2, 1, 1), (2, 2), (1, 2), (1, 1), (1, 0, 0, 1), 1)
        image = self.graph.gather(x, self.rng.integers(x.size, size=4))
        return self.layer(image, Convolution(*layout), dense_convolution(*layout))

    def apply(self, x):
        name = self.functions[self.rng.integers(len(self.functions))]
        if name in DOMAINS and not (self.wild and self.rng.random() < 0.3):
            x = x**2 + Fraction(1, 3)
        return self.graph.apply(name, x)

    def power(self, x):
        return self.graph.apply(Power(int(self.rng.integers(2, 4))), x)

    def sum(self, x):
        return self.graph.sum([x, self.other(x.size), self.other(1)], self.rng.choice([1, -1], 3).tolist())

    def multiply(self, x):
        return self.graph.multiply(x, self.other(x.size))

    def maximum(self, x):
        return self.graph.maximum(x, self.other(x.size)) if "relu" in self.functions else -x

    def concat(self, x):
        return self.graph.concat([self.other(2), x, self.graph.pi()])

    def constant(self, x):
        return self.graph.multiply(x, self.graph.constant(self.numbers(x.size))) + Fraction(1, 10)

    def noise(self, x):
        weights = self.numbers(x.size, x.size)
        map = Matrix(weights) if self.rng.random() < 0.5 else None
        self.dense[map] = weights
        return self.graph.sum([x, self.graph.noise(x, 2.0**-10, 2.0**-20, 1e30, map, 0.5)], [1, 1])

    def boxes(self, count=2):
        centre = self.numbers(count, self.graph.input.size)
        radius = np.abs(self.numbers(*centre.shape)) * self.rng.choice([0, 1e-9, 0.1, 1, 1])
        return Interval(centre - radius, centre + radius)

    def point_in(self, box):
        share = self.rng.choice([0, 1, self.rng.random()], box.lo.shape)
        return np.clip(box.lo * (1 - share) + box.hi * share, box.lo, box.hi)

    def values(self, point):
        return evaluate(self.nodes, point, self.dense, self.rng)


def evaluate(nodes, point, dense=None, rng=None):
    """Each node's value, in mpmath; or None if one is undefined or astronomic. Noise takes an extreme at random."""
    values = {}
    for node in nodes:
        args = [values[arg] for arg in node.args]
        match node:
            case kinds.Input():
                value = reals(np.array(point, object))
            case kinds.Pi():
                value = [+mp.pi]
            case kinds.Constant():
                value = reals(node.values)
            case kinds.Linear():
                value = args[0] @ reals(dense[node.map]) + (0 if node.bias is None else reals(node.bias))
            case kinds.Gather():
                value = args[0][node.indices]
            case kinds.Concat():
                value = np.concatenate(args)
            case kinds.Sum():
                value = sum(sign * arg for sign, arg in zip(node.signs, args, strict=True))
            case kinds.Product():
                value = args[0] * args[1]
            case kinds.Maximum():
                value = list(map(max, args[0], args[1]))
            case kinds.Apply():
                if not all(map(DOMAINS.get(node.function.name, lambda x: True), args[0])):
                    return None
                value = list(map(EXACT[node.function.name], args[0]))
            case kinds.Noise():
                scale = abs(args[0]) @ reals(abs(dense[node.map])) + node.offset if node.map else abs(args[0])
                value = (scale * node.relative + node.absolute) * int(rng.choice([-1, 1]))
        values[node] = np.array(value, object)
        if any(v and abs(mp.mag(v)) > 10**4 for v in values[node]):
            return None
    return values
