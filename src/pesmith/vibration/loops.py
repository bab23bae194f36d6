"""The compiled loops of the configuration interaction. They use no NumPy functions, which keeps compilation short.

A configuration is known by its key, the sum of a random 64-bit number for each mode's modal. A table is an array
whose size is a power of two, holding places in a list of keys, or -1.
"""

import numpy as np
from numba import njit

from pesmith.arrays import Array

Whole = np.ndarray
_compiled = njit(cache=True, nogil=True)


@_compiled
def _slot(table: Whole, keys: Whole, key: int) -> int:
    """Where `key` is in `table`, or would go."""
    mask = len(table) - 1
    slot = (key >> 20) & mask
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@_compiled
def enter(table: Whole, keys: Whole, count: int) -> None:
    for i in range(count):
        table[_slot(table, keys, keys[i])] = i


@_compiled
def group(configurations: Whole, modes: Whole, codes: Whole, table: Whole, keys: Whole, groups: Whole) -> None:
    """Set `groups[i]` to the first configuration that agrees with configuration i on `modes`."""
    for i in range(len(configurations)):
        key = 0
        for mode in modes:
            key += codes[mode, configurations[i, mode]]
        slot = _slot(table, keys, key)
        if table[slot] < 0:
            table[slot], keys[i] = i, key
        groups[i] = table[slot]


@_compiled
def columns(
    configurations: Whole,
    least: Array,
    groups: Whole,
    modes: Whole,
    factors: Whole,
    matrices: Array,
    peaks: Array,
    counts: Whole,
    partial: Array,
    tails: Array,
    bra: Whole,
    spans: Whole,
    values: Array,
    bras: Whole,
    used: int,
) -> int:
    """The elements above `least[i]` that the terms on one set of modes give each group's first configuration i.

    They go into `values`, largest first, from `used` on; their modals into `bras`, a byte a mode; and the limits of
    each column into `spans`. Returns the new `used`, or -1 if there is no room. `partial[0]` holds the coefficients.
    The search sets one mode's modal at a time, and leaves a branch once a bound on all it holds is too small.
    """
    depth, terms = factors.shape
    for i in range(len(configurations)):
        if groups[i] != i:
            continue
        ket, start = configurations[i], used
        for j in range(depth - 1, 0, -1):
            for t in range(terms):
                tails[j - 1, t] = tails[j, t] * peaks[modes[j], ket[modes[j]], factors[j, t]]
        j, bra[0] = 0, -1
        while j >= 0:
            bra[j] += 1
            if bra[j] == counts[modes[j]]:
                j -= 1
                continue
            row = matrices[modes[j], ket[modes[j]], bra[j]]
            total = bound = 0.0
            for t in range(terms):
                product = partial[j, t] * row[factors[j, t]]
                partial[j + 1, t] = product
                total += product
                bound += abs(product) * tails[j, t]
            if j < depth - 1:
                if bound > least[i]:
                    j += 1
                    bra[j] = -1
            elif abs(total) > least[i]:
                if used == len(values):
                    return -1
                values[used], bras[used] = total, 0
                for k in range(depth):
                    bras[used] += bra[k] << (8 * k)
                used += 1
        gap = used - start
        while gap > 1:  # Shell's sort
            gap = (gap + 1) // 3
            for a in range(start + gap, used):
                value, packed, b = values[a], bras[a], a
                while b - gap >= start and abs(values[b - gap]) < abs(value):
                    values[b], bras[b] = values[b - gap], bras[b - gap]
                    b -= gap
                values[b], bras[b] = value, packed
        spans[i, 0], spans[i, 1] = start, used
    return used


@_compiled
def link(
    configurations: Whole,
    least: Array,
    groups: Whole,
    modes: Whole,
    codes: Whole,
    spans: Whole,
    values: Array,
    bras: Whole,
    jumps: Whole,
    links: Whole,
) -> int:
    """List each configuration with the part of its column that is above `least`, and return the length of the list.

    Also fills `jumps`, what each element adds to a key.
    """
    count = 0
    for i in range(len(configurations)):
        start, end = spans[groups[i], 0], spans[groups[i], 1]
        if groups[i] == i:
            for e in range(start, end):
                jumps[e] = 0
                for k in range(len(modes)):
                    mode = modes[k]
                    jumps[e] += codes[mode, (bras[e] >> (8 * k)) & 255] - codes[mode, configurations[i, mode]]
        stop = start
        while stop < end and abs(values[stop]) > least[i]:
            stop += 1
        if stop > start:
            links[count, 0], links[count, 1], links[count, 2] = i, start, stop
            count += 1
    return count


@_compiled
def triangle(links: Whole, values: Array, jumps: Whole, table: Whole, keys: Whole, where: Whole, out: Array) -> int:
    """The elements between the configurations of `table`, each from the earlier of the two; -1 if there is no room."""
    count = 0
    for n in range(len(links)):
        i = links[n, 0]
        for e in range(links[n, 1], links[n, 2]):
            j = table[_slot(table, keys, keys[i] + jumps[e])]
            if j >= i:
                if count == len(out):
                    return -1
                where[0, count], where[1, count], out[count] = i, j, values[e]
                count += 1
    return count


@_compiled
def spread(
    links: Whole,
    values: Array,
    jumps: Whole,
    vector: Array,
    least: float,
    table: Whole,
    keys: Whole,
    count: int,
    sums: Array,
    origins: Whole,
) -> int:
    """Add the operator times `vector` to `sums`, from the products above `least`.

    Configurations that `table` lacks are appended, with the configuration and element that first reached them.
    Returns their new `count`, or -1 if there is no room.
    """
    for n in range(len(links)):
        i = links[n, 0]
        for e in range(links[n, 1], links[n, 2]):
            product = values[e] * vector[i]
            if abs(product) <= least:
                break
            key = keys[i] + jumps[e]
            slot = _slot(table, keys, key)
            if table[slot] < 0:
                if count == len(keys):
                    return -1
                table[slot], keys[count], origins[count, 0], origins[count, 1] = count, key, i, e
                count += 1
            sums[table[slot]] += product
    return count
