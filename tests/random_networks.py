"""Random ONNX graphs over the common operators. onnxruntime, not the checker, tracks their shapes."""

import numpy as np

from onnx_models import Net, run_onnxruntime


class RandomNetwork:
    def __init__(self, seed, values=None, steps=None):
        """`values(rng, shape)` draws the weights and the input."""
        self.rng = rng = np.random.default_rng(seed)
        self.values = lambda *shape: np.asarray((values or _normal)(rng, shape), np.float32)
        shape = [self.number(1, 2), *(self.number(1, 5) for _ in range(self.choose(0, 1, 2, 3, 3, 3)))]
        self.net = Net(self.choose(9, 10, 11, 13, 18, 19, 21), x=shape)
        self.x, self.shapes, last = self.values(*shape).ravel(), {"x": tuple(shape)}, "x"
        moves = [self.unary, self.binary, self.clip, self.matmul, self.gemm, self.reshape, self.transpose, self.squeeze]
        moves += [self.concat, self.slice, self.gather, self.pad, self.conv, self.conv, self.pool, self.normalize]
        while len(self.shapes) <= (steps or 2 + seed % 5):
            if name := self.choose(*moves)(last, self.shapes[last]):
                self.shapes[name], last = run_onnxruntime(self.net.proto(name), self.x)[0].shape, name
        self.proto = self.net.proto(*dict.fromkeys([last, self.choose(*list(self.shapes)[1:])]))

    def number(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def choose(self, *options):
        return options[self.number(0, len(options) - 1)]

    def axis(self, shape):
        return self.number(-len(shape) * (self.net.opset >= 11), len(shape) - 1)

    def versioned(self, op, x, since, **operands):
        """Operands are attributes before the opset `since`, and inputs from then on."""
        if self.net.opset < since:
            return self.net.add(op, x, **operands)
        values = list(operands.values())
        return self.net.add(op, x, *values[: -1 if values[-1] is None else None])

    def operand(self, shape):
        """Something that broadcasts to `shape`: an earlier tensor, or a constant."""
        earlier = [name for name, other in self.shapes.items() if other == tuple(shape)]
        if earlier and self.number(0, 1):
            return self.choose(*earlier)
        return self.values(*[self.choose(1, size, size) for size in shape[self.number(0, len(shape)) :]])

    def unary(self, x, shape):
        op = self.choose("Relu", "LeakyRelu", "Sigmoid", "Tanh", "Neg", "Identity", "Dropout")
        return self.net.add(op, x, alpha=self.choose(None, 0.3, -0.5, 2.0) if op == "LeakyRelu" else None)

    def binary(self, x, shape):
        op, operands = self.choose("Add", "Sub", "Mul", "Div"), [x, self.operand(shape)][:: self.choose(1, -1)]
        if op == "Div" and isinstance(operands[1], str):
            operands[1] = self.net.add("Add", self.net.add("Sigmoid", operands[1]), 0.5)
        elif op == "Div":
            operands[1] = np.where(operands[1] == 0, 1, operands[1])
        return self.net.add(op, *operands)

    def clip(self, x, shape):
        least, most = self.choose((0.0, 0.5), (-0.3, None), (None, 0.2), (-1.0, 1.0), (0.0, None))
        return self.versioned("Clip", x, 11, min=least, max=most)

    def matmul(self, x, shape):
        if not shape:
            return None
        n, batch = self.number(1, 4), self.choose((), (), (1,), shape[-3:-2])
        if len(shape) > 1 and self.number(0, 4) == 0:
            perm = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
            return self.net.add("MatMul", x, self.net.add("Transpose", x, perm=perm))
        if self.number(0, 1):
            y = self.net.add("MatMul", x, self.values(*self.choose((*batch, shape[-1], n), shape[-1:])))
        else:
            y = self.net.add("MatMul", self.values(*self.choose((*batch, n, shape[-2:][0]), shape[-2:][:1])), x)
        return self.choose(y, self.net.add(self.choose("Add", "Sub"), y, self.values()))

    def gemm(self, x, shape):
        axis, n = self.number(0, len(shape)), self.number(1, 4)
        rows, inner = int(np.prod(shape[:axis])), int(np.prod(shape[axis:]))
        transA, transB, x = self.number(0, 1), self.number(0, 1), self.net.add("Flatten", x, axis=axis)
        if self.number(0, 2):
            rows, inner = (inner, rows) if transA else (rows, inner)
            operands, result = [x, self.values(*(inner, n)[:: -1 if transB else 1])], (rows, n)
        else:
            rows, inner = (inner, rows) if transB else (rows, inner)
            operands, result = [self.values(*(n, rows)[:: -1 if transA else 1]), x], (n, inner)
        operands += [self.operand(result)] if self.net.opset < 11 or self.number(0, 3) else []
        alpha, beta = self.choose(None, None, 0.3, -7.0), self.choose(None, None, 0.0, -1.7)
        return self.net.add("Gemm", *operands, alpha=alpha, beta=beta, transA=transA, transB=transB)

    def reshape(self, x, shape):
        if not shape:
            return self.net.add("Reshape", x, [1, 1])
        first = self.net.add("Gather", self.net.add("Shape", x), [0])
        computed = self.net.add("Concat", self.net.add("Div", self.net.add("Mul", first, [3]), [3]), [-1], axis=0)
        return self.net.add("Reshape", x, self.choose([0, -1], [1, -1, shape[-1]], list(shape[::-1]), computed))

    def transpose(self, x, shape):
        return shape and self.net.add("Transpose", x, perm=self.choose(None, self.rng.permutation(len(shape)).tolist()))

    def squeeze(self, x, shape):
        if 1 in shape and self.number(0, 1):
            return self.versioned("Squeeze", x, 13, axes=self.choose(None, [shape.index(1)]))
        return len(shape) < 4 and self.versioned("Unsqueeze", x, 13, axes=[self.axis((*shape, 1))])

    def concat(self, x, shape):
        same = [name for name, other in self.shapes.items() if other == shape]
        parts = [x, self.choose(*same), self.values(*shape)][: self.number(1, 3)][:: self.choose(1, -1)]
        return shape and self.net.add("Concat", *parts, axis=self.axis(shape))

    def slice(self, x, shape):
        if not shape:
            return None
        axis, start, end = self.axis(shape), self.number(-7, 7), self.number(-7, 7)
        step = self.choose(1, 2, -1, -2) if self.net.opset >= 10 else 1
        if not range(shape[axis])[start:end:step]:
            return None
        steps = {"steps": [step]} if step != 1 else {}
        return self.versioned("Slice", x, 10, starts=[start], ends=[end], axes=[axis], **steps)

    def gather(self, x, shape):
        if not shape:
            return None
        axis = self.axis(shape)
        indices = self.rng.integers(-shape[axis], shape[axis], self.choose((), (3,), (2, 1)))
        return self.net.add("Gather", x, indices, axis=axis)

    def pad(self, x, shape):
        if not shape or np.prod(shape) > 200:
            return None
        mode = self.choose("constant", "constant", "edge", "reflect", "wrap" if self.net.opset >= 19 else "edge")
        least = -(mode == "constant")
        pads = [self.number(least * (size > 2), min(2, size - (mode == "reflect"))) for size in shape * 2]
        value = self.choose(None, 0.7)
        if self.net.opset < 11:
            return self.net.add("Pad", x, pads=pads, value=value, mode=mode)
        return self.net.add("Pad", x, pads, value, mode=mode)

    def window(self, image, dilate):
        kernel = [self.number(1, min(3, size)) for size in image]
        window = {"kernel_shape": kernel, "strides": [self.number(1, 2) for _ in image]}
        if self.number(0, 2) == 0:
            return window | {"auto_pad": self.choose("VALID", "SAME_UPPER", "SAME_LOWER")}
        if dilate:
            window["dilations"] = [self.number(1, 1 + (2 * k <= size)) for k, size in zip(kernel, image, strict=True)]
        return window | {"pads": [self.number(0, k - 1) for k in kernel * 2]}

    def conv(self, x, shape):
        if len(shape) not in (3, 4):
            return None
        group, window = self.choose(*(g for g in (1, 2, shape[1]) if shape[1] % g == 0)), self.window(shape[2:], True)
        given = group * self.number(1, 3)
        weights = self.values(given, shape[1] // group, *window["kernel_shape"])
        return self.net.add("Conv", x, weights, self.choose(None, self.values(given)), group=group, **window)

    def pool(self, x, shape):
        if len(shape) < 3:
            return None
        op = self.choose("MaxPool", "MaxPool", "AveragePool", "AveragePool", "GlobalAveragePool")
        if op == "GlobalAveragePool" or len(shape) > 5:
            return len(shape) <= 5 and self.net.add("GlobalAveragePool", x)
        window = self.window(shape[2:], self.net.opset >= (10 if op == "MaxPool" else 19))
        if "auto_pad" in window:  # onnxruntime refuses to pad a pool whose stride passes its kernel
            window["strides"] = list(map(min, window["strides"], window["kernel_shape"]))
        if "pads" in window and self.net.opset >= 10:
            window["ceil_mode"] = self.number(0, 1)
        return self.net.add(op, x, count_include_pad=self.number(0, 1) if op == "AveragePool" else None, **window)

    def normalize(self, x, shape):
        if len(shape) < 2:
            return None
        weight, bias, mean, variance = self.values(4, shape[1])
        return self.net.add("BatchNormalization", x, weight, bias, mean, abs(variance), epsilon=self.choose(None, 0.1))


def _normal(rng, shape):
    return rng.normal(size=shape)
