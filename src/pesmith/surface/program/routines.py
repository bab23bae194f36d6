"""The loops that evaluate a program. Numba compiles them, and `formats.translation` turns them into C and Fortran.

So they keep to a small part of Python: flat arrays, `for` over `range`, `if`, arithmetic, `math`, `np.zeros`, and
one `return` at the end. `v` holds the value of each node of the tape, and `g` the energy's derivative by it.
"""

import math

import numpy as np

from pesmith.arrays import Array, Indices

GIVEN, ADD, SUBTRACT, MULTIPLY, DIVIDE, SQRT, LOG, SIN, ARCTAN2, ABS = range(10)
LINEAR, RBF, MATERN32, MATERN52, RQ, REMAINDER = range(6)
DIFFERENCE, WRAPPED, PRODUCT = range(3)
ELU, SELU, SIGMOID, RELU, SOFTPLUS = range(5)
TURN = 2 * math.pi


def run_tape(v: Array, size: int, operations: Indices, firsts: Indices, seconds: Indices) -> None:
    """Fill in every node that is not given."""
    for i in range(size):
        op = operations[i]
        a = v[firsts[i]]
        b = v[seconds[i]]
        if op == MULTIPLY:
            v[i] = a * b
        elif op == ADD:
            v[i] = a + b
        elif op == SUBTRACT:
            v[i] = a - b
        elif op == DIVIDE:
            v[i] = a / b
        elif op == SQRT:
            v[i] = math.sqrt(a)
        elif op == LOG:
            v[i] = math.log(a)
        elif op == SIN:
            v[i] = math.sin(a)
        elif op == ARCTAN2:
            v[i] = math.atan2(a, b)
        elif op == ABS:
            v[i] = math.fabs(a)


def reverse_tape(v: Array, g: Array, size: int, operations: Indices, firsts: Indices, seconds: Indices) -> None:
    """Pass the derivatives back to the inputs."""
    for step in range(size):
        i = size - 1 - step
        op = operations[i]
        j = firsts[i]
        k = seconds[i]
        w = g[i]
        if op == MULTIPLY:
            g[j] += w * v[k]
            g[k] += w * v[j]
        elif op == ADD:
            g[j] += w
            g[k] += w
        elif op == SUBTRACT:
            g[j] += w
            g[k] -= w
        elif op == DIVIDE:
            g[j] += w / v[k]
            g[k] -= w * v[i] / v[k]
        elif op == SQRT:
            g[j] += 0.5 * w / v[i]
        elif op == LOG:
            g[j] += w / v[j]
        elif op == SIN:
            g[j] += w * math.cos(v[j])
        elif op == ARCTAN2:
            w = w / (v[j] * v[j] + v[k] * v[k])
            g[j] += w * v[k]
            g[k] -= w * v[j]
        elif op == ABS:
            g[j] += w * math.copysign(1.0, v[j])


def kernel_sum(
    v: Array,
    g: Array,
    points: int,
    width: int,
    centres: Array,
    directions: Array,
    weights: Array,
    links: int,
    modes: Indices,
    left: Indices,
    right: Indices,
    leaves: int,
    shapes: Indices,
    exponents: Array,
    lowered: Indices,
    starts: Indices,
    entries: Indices,
    w: Array,
    terms: int,
    factors: Array,
    bounds: Indices,
    members: Indices,
) -> float:
    """The sum over centres of weight times kernel, plus the kernel's slope along the centre's direction.

    A link compares a node with a column of the centres. A leaf is a function of a weighted sum u over links, whose
    slope is s. The kernel is a sum of terms, each a product of leaves.
    """
    q = np.zeros(5 * links)  # a link's share of u and of s; the first one's derivative; the weights on both
    f = np.zeros(6 * leaves)  # a leaf's function with two derivatives; s; the weights on its value and its slope
    sums = np.zeros(2 * links + 2)  # by each link, then of the function; each with what rounding has lost
    for j in range(points):
        for m in range(links):
            x = v[left[m]]
            c = centres[j * width + right[m]]
            if modes[m] == PRODUCT:
                q[5 * m] = x * c
                q[5 * m + 2] = c
            else:
                x = x - c
                if modes[m] == WRAPPED:
                    x = x - TURN * math.floor(x / TURN + 0.5)
                q[5 * m] = -0.5 * x * x
                q[5 * m + 2] = -x
            q[5 * m + 1] = x * directions[j * width + right[m]]
            q[5 * m + 3] = 0.0
            q[5 * m + 4] = 0.0
        for i in range(leaves):
            u = 0.0
            s = 0.0
            for k in range(starts[i], starts[i + 1]):
                u += w[k] * q[5 * entries[k]]
                s += w[k] * q[5 * entries[k] + 1]
            f0 = u
            f1 = 1.0
            f2 = 0.0
            if shapes[i] >= RQ:
                f0 = -exponents[i] * math.log1p(-u / exponents[i])
                f1 = exponents[i] / (exponents[i] - u)
                f2 = f1 * (exponents[i] + 1.0) / (exponents[i] - u)
            elif shapes[i] == RBF:
                f2 = 1.0
            elif shapes[i] == MATERN32:
                r = math.sqrt(-6.0 * u)
                f0 = math.log1p(r) - r
                f1 = 3.0 / (1.0 + r)
                f2 = 3.0 * f1 / (r + 1e-100)
            elif shapes[i] == MATERN52:
                r = math.sqrt(-10.0 * u)
                f0 = math.log1p(r + r * r / 3.0) - r
                f1 = 5.0 * (1.0 + r) / (3.0 + 3.0 * r + r * r)
                f2 = 25.0 / (3.0 + 3.0 * r + r * r)
            if shapes[i] != LINEAR:
                # So far f0 is the logarithm of the function, and the derivatives are relative to it.
                f0 = math.expm1(f0)
                f1 = f1 * (f0 + 1.0)
                f2 = f2 * (f0 + 1.0)
                if shapes[i] == REMAINDER:
                    f1 = (exponents[i] * f0 + u) / (exponents[i] - u)
                    f0 -= u
                else:
                    f0 += 1 - lowered[i]
            f[6 * i] = f0
            f[6 * i + 1] = f1
            f[6 * i + 2] = f2
            f[6 * i + 3] = s
            f[6 * i + 4] = 0.0
            f[6 * i + 5] = 0.0
        part = 0.0
        for t in range(terms):
            # Leave out each leaf in turn; the last round, which leaves out none, gives the term itself.
            for absent in range(bounds[t], bounds[t + 1] + 1):
                value = factors[t]
                slope = 0.0
                for k in range(bounds[t], bounds[t + 1]):
                    if k != absent:
                        i = 6 * members[k]
                        slope = slope * f[i] + value * f[i + 1] * f[i + 3]
                        value = value * f[i]
                if absent < bounds[t + 1]:
                    f[6 * members[absent] + 4] += weights[j] * value + slope
                    f[6 * members[absent] + 5] += value
                else:
                    part += weights[j] * value + slope
        for i in range(leaves):
            u = f[6 * i + 4] * f[6 * i + 1] + f[6 * i + 5] * f[6 * i + 2] * f[6 * i + 3]
            s = f[6 * i + 5] * f[6 * i + 1]
            for k in range(starts[i], starts[i + 1]):
                q[5 * entries[k] + 3] += w[k] * u
                q[5 * entries[k] + 4] += w[k] * s
        # The centres' shares are huge and cancel, so the sums are compensated (Knuth's two-sum).
        for m in range(links + 1):
            x = part
            if m < links:
                x = q[5 * m + 3] * q[5 * m + 2] + q[5 * m + 4] * directions[j * width + right[m]]
            c = sums[2 * m] + x
            r = c - sums[2 * m]
            sums[2 * m + 1] += (sums[2 * m] - (c - r)) + (x - r)
            sums[2 * m] = c
    for m in range(links):
        g[left[m]] += sums[2 * m] + sums[2 * m + 1]
    return sums[2 * links] + sums[2 * links + 1]


def grid_sum(
    v: Array,
    g: Array,
    modes: int,
    inputs: Indices,
    size: int,
    nodes: Array,
    lengths: Array,
    vectors: Array,
    cuts: int,
    order: int,
    members: Indices,
    cells: int,
    places: Indices,
    weights: Array,
) -> float:
    """The bar potentials of one order: over each cut's cells, a weight times one function of each of its modes.

    Those are the pinned kernels at the mode's `size` nodes, turned by its `vectors`.
    """
    f = np.zeros(3 * modes * size)  # each function, its slope, and the weight on it
    for m in range(modes):
        a = v[inputs[m]] / lengths[m]
        for j in range(size):
            b = nodes[m * size + j] / lengths[m]
            apart = math.exp(-0.5 * (a - b) * (a - b))
            near = math.exp(-0.5 * (a * a + b * b))
            value = apart - near
            if math.fabs(a * b) < 1.0:
                value = near * math.expm1(a * b)
            for k in range(size):
                f[3 * (m * size + k)] += value * vectors[(m * size + j) * size + k]
                f[3 * (m * size + k) + 1] += (b * apart - a * value) / lengths[m] * vectors[(m * size + j) * size + k]
    total = 0.0
    for cut in range(cuts):
        for cell in range(cells):
            # Leave out each mode in turn; the last round, which leaves out none, gives the term itself.
            for absent in range(order + 1):
                value = weights[cut * cells + cell]
                for k in range(order):
                    if k != absent:
                        value = value * f[3 * (members[cut * order + k] * size + places[k * cells + cell])]
                if absent < order:
                    f[3 * (members[cut * order + absent] * size + places[absent * cells + cell]) + 2] += value
                else:
                    total += value
    for m in range(modes):
        for k in range(size):
            g[inputs[m]] += f[3 * (m * size + k) + 1] * f[3 * (m * size + k) + 2]
    return total


def network_sum(
    v: Array,
    g: Array,
    images: int,
    inputs: Indices,
    layers: int,
    offsets: Indices,
    parameters: Array,
    activation: int,
    factor: float,
) -> float:
    """`factor` times the sum of a network's output over the images of its inputs.

    Layer k maps the units from offsets[k] to those from offsets[k + 1]. Each unit has a bias, then its weights.
    """
    last = offsets[layers]
    h = np.zeros(last + 1)
    slopes = np.zeros(last + 1)
    back = np.zeros(last + 1)
    total = 0.0
    for image in range(images):
        for i in range(offsets[1]):
            h[i] = v[inputs[image * offsets[1] + i]]
            back[i] = 0.0
        at = 0
        for k in range(layers):
            for unit in range(offsets[k + 1], offsets[k + 2]):
                z = parameters[at]
                for i in range(offsets[k], offsets[k + 1]):
                    z += parameters[at + 1 + i - offsets[k]] * h[i]
                at += 1 + offsets[k + 1] - offsets[k]
                slope = 1.0
                if unit < last:
                    if activation == SIGMOID:
                        z = 0.5 + 0.5 * math.tanh(0.5 * z)
                        slope = z * (1.0 - z)
                    elif activation == SOFTPLUS:
                        slope = 0.5 + 0.5 * math.tanh(0.5 * z)
                        z = 0.5 * (z + math.fabs(z)) + math.log1p(math.exp(-math.fabs(z)))
                    elif z <= 0.0:
                        floor_at = 1.0
                        if activation == SELU:
                            floor_at = 1.6732632423543772
                        elif activation == RELU:
                            floor_at = 0.0
                        slope = floor_at * math.exp(z)
                        z = slope - floor_at
                    if activation == SELU:
                        z = 1.0507009873554805 * z
                        slope = 1.0507009873554805 * slope
                h[unit] = z
                slopes[unit] = slope
                back[unit] = 0.0
        total += factor * h[last]
        back[last] = factor
        for done in range(layers):
            k = layers - 1 - done
            for step in range(offsets[k + 2] - offsets[k + 1]):
                unit = offsets[k + 2] - 1 - step
                at -= 1 + offsets[k + 1] - offsets[k]
                for i in range(offsets[k], offsets[k + 1]):
                    back[i] += back[unit] * slopes[unit] * parameters[at + 1 + i - offsets[k]]
        for i in range(offsets[1]):
            g[inputs[image * offsets[1] + i]] += back[i]
    return total
