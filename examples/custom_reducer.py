"""A log-sum-exp over each node's neighbours, with native tensors. It needs no other library."""

import math

import tiga as tg


class LogSumExp(tg.Reducer):
    """The state is the largest message so far, and the sum of exponentials relative to it."""

    associative = True
    commutative = True

    def identity(self):
        return -math.inf, 0.0

    def lift(self, message):
        return message, 1.0

    def combine(self, left, right):
        top = tg.math.maximum(left[0], right[0])
        shift = tg.math.where(top == -math.inf, 0.0, top)
        return top, left[1] * (left[0] - shift).exp() + right[1] * (right[0] - shift).exp()

    def finalize(self, state):
        return state[0] + tg.math.log(state[1])


class SoftMaximum(tg.MessagePassing):
    reducer = LogSumExp()

    def edge(self, src, dst, edge):
        return src.x


graph = tg.Graph.from_csr(tg.tensor([0, 2, 3]), tg.tensor([0, 1, 2]))
x = tg.tensor([1000.0, 1000.0, -math.inf], dtype=tg.float64, requires_grad=True)
result = SoftMaximum()(graph=graph, src={"x": x}, dst={})

print(result.tolist())  # 1000 + log 2, and minus infinity
print(tg.autograd.grad(result[0], x).tolist())  # [0.5, 0.5, 0.0]
