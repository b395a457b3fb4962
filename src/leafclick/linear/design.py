"""The rows of a linear model as an operator: multiply by weights, or by residuals.

A *field* is a column of codes, and stands for as many one-hot columns as its width. Neighbouring
narrow fields are packed into one code, so three trees of 12 leaves cost one table look-up. Both
products cut their work so that every sum keeps its order, whatever the number of threads.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from leafclick.compute import parallel_map, threads
from leafclick.jit import njit
from leafclick.schema import Array
from leafclick.storage import chunks, scratch

TABLE = 2048  # entries in a packed field's table, which then fits the first-level cache
ROWS = 1 << 15
SMALL = 1 << 21  # cells; below this, starting threads costs more than it saves


@dataclass(frozen=True)
class Block:
    """Inputs of one kind: a (rows, fields) matrix of codes, or of numbers if `widths` is None."""

    values: Array
    widths: Array | None = None

    @property
    def size(self) -> int:
        """How many weights it needs."""
        return self.values.shape[1] if self.widths is None else int(self.widths.sum())

    def __getitem__(self, rows: slice | Array) -> "Block":
        if isinstance(rows, slice):
            return Block(self.values[rows], self.widths)
        columns = scratch((self.values.shape[1], len(rows)), self.values.dtype)
        for target, source in zip(columns, self.values.T, strict=True):
            target[:] = source[rows]
        return Block(columns.T, self.widths)

    def times(self, weights: Array) -> Array:
        """Each row's sum of weights. For many products with the same rows, see `Design`."""
        out = np.zeros(len(self.values))
        starts = None if self.widths is None else np.cumsum(self.widths) - self.widths
        for j, column in enumerate(self.values.T):
            out += column * weights[j] if starts is None else weights[starts[j] :].take(column)
        return out


class Design:
    """Concatenated blocks, laid out for repeated products. Weights follow the blocks' order."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.rows = len(blocks[0].values)
        is_number = np.repeat([b.widths is None for b in blocks], [b.size for b in blocks])
        self.size, self.numeric = len(is_number), np.flatnonzero(is_number)
        fields = [column for b in blocks if b.widths is not None for column in b.values.T]
        self.widths = np.array([w for b in blocks if b.widths is not None for w in b.widths], int)
        self.codes, self.starts, expand = _pack(fields, self.widths, self.rows)
        self.expand = (expand @ sparse.eye_array(self.size, format="csr")[~is_number]).tocsr()
        numbers = [column for b in blocks if b.widths is None for column in b.values.T]
        padded = numbers + [0] * (-len(numbers) % 4)  # the kernels take four columns at a time
        self.numbers = scratch((len(padded), self.rows), np.result_type(np.float32, *numbers))
        for target, source in zip(self.numbers, padded, strict=True):
            target[:] = source

    def times(self, weights: Array) -> Array:
        """X w: each row's sum of weights."""
        table, out = self.expand @ weights, np.zeros(self.rows)
        slopes = np.append(weights[self.numeric], np.zeros(3))

        def share(part: slice) -> None:
            _gather(
                self.codes, self.starts, table, self.numbers, slopes, out, part.start, part.stop
            )

        parallel_map(share, self._shares(self.rows, 64))
        return out

    def transposed_times(self, residuals: Array) -> Array:
        """X' r: each weight's sum of residuals."""
        table = np.zeros(self.starts[-1])

        def share(part: slice) -> None:
            _scatter(self.codes[part], self.starts[part], residuals, table)

        parallel_map(share, self._shares(len(self.codes), 4))
        out = self.expand.T @ table
        parts = self._shares(len(self.numbers), 4)
        sums = parallel_map(lambda part: _dot(self.numbers[part], residuals), parts)
        out[self.numeric] = np.concatenate([[], *sums])[: len(self.numeric)]
        return out

    def numbers_gram(self, weights: Array | None = None) -> Array:
        """X' W X, for the numeric columns alone."""
        n = len(self.numeric)
        gram = np.zeros((n, n))
        for part in chunks(self.rows, 4096) if n else []:
            numbers = self.numbers[:n, part].astype(np.float64)
            if weights is not None:
                numbers *= np.sqrt(weights[part])
            gram += numbers @ numbers.T
        return gram

    def _shares(self, n: int, multiple: int) -> list[slice]:
        parts = 1 if self.codes.size + self.numbers.size < SMALL else threads()
        return chunks(n, multiple * (n // (parts * multiple) + 1))


def _pack(fields: list[Array], widths: Array, rows: int) -> tuple[Array, Array, sparse.csr_array]:
    """Packed codes, where each one's table starts, and the map from weights to table entries."""
    groups: list[list[int]] = []
    for j, width in enumerate(widths):
        if not groups or widths[groups[-1]].prod() * width > min(TABLE, rows // 32):
            groups.append([])
        groups[-1].append(j)
    sizes = [int(widths[group].prod()) for group in groups]
    dtype = np.uint16 if max(sizes, default=0) < 1 << 16 else np.uint32
    codes = scratch((len(groups), rows), dtype)

    def fill(g: int) -> None:
        codes[g] = 0
        for j in groups[g]:
            codes[g] *= dtype(widths[j])
            np.add(codes[g], fields[j], out=codes[g], casting="unsafe")

    parallel_map(fill, range(len(groups)))
    first = np.cumsum(widths) - widths
    members = [np.indices(widths[g].tolist()).reshape(len(g), -1).T + first[g] for g in groups]
    indices = np.concatenate([np.empty(0, int), *(m.ravel() for m in members)])
    pointers = np.r_[0, np.repeat([len(group) for group in groups], sizes).cumsum()]
    shape = (sum(sizes), widths.sum())
    expand = sparse.csr_array((np.ones(len(indices)), indices, pointers), shape=shape)
    return codes, np.cumsum([0, *sizes]), expand


@njit(cache=True, nogil=True)
def _gather(
    codes: Array,
    starts: Array,
    table: Array,
    numbers: Array,
    slopes: Array,
    out: Array,
    first: int,
    last: int,
) -> None:
    whole = len(codes) - len(codes) % 4
    for lo in range(first, last, ROWS):
        z = out[lo : min(lo + ROWS, last)]
        for j in range(0, whole, 4):  # four fields at once, so that z is loaded a quarter as often
            a, b, c, d = codes[j, lo:], codes[j + 1, lo:], codes[j + 2, lo:], codes[j + 3, lo:]
            ta, tb = table[starts[j] :], table[starts[j + 1] :]
            tc, td = table[starts[j + 2] :], table[starts[j + 3] :]
            for i in range(len(z)):
                z[i] += (ta[a[i]] + tb[b[i]]) + (tc[c[i]] + td[d[i]])
        for j in range(whole, len(codes)):
            a, ta = codes[j, lo:], table[starts[j] :]
            for i in range(len(z)):
                z[i] += ta[a[i]]
        for j in range(0, len(numbers), 4):
            a, b = numbers[j, lo:], numbers[j + 1, lo:]
            c, d = numbers[j + 2, lo:], numbers[j + 3, lo:]
            wa, wb, wc, wd = slopes[j : j + 4]
            for i in range(len(z)):
                z[i] += (wa * a[i] + wb * b[i]) + (wc * c[i] + wd * d[i])


@njit(cache=True, nogil=True)
def _scatter(codes: Array, starts: Array, residuals: Array, table: Array) -> None:
    whole = len(codes) - len(codes) % 4
    for j in range(0, whole, 4):
        a, b, c, d = codes[j], codes[j + 1], codes[j + 2], codes[j + 3]
        ta, tb = table[starts[j] :], table[starts[j + 1] :]
        tc, td = table[starts[j + 2] :], table[starts[j + 3] :]
        for i in range(len(residuals)):
            r = residuals[i]
            ta[a[i]] += r
            tb[b[i]] += r
            tc[c[i]] += r
            td[d[i]] += r
    for j in range(whole, len(codes)):
        a, ta = codes[j], table[starts[j] :]
        for i in range(len(residuals)):
            ta[a[i]] += residuals[i]


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _dot(numbers: Array, residuals: Array) -> Array:
    out = np.zeros(len(numbers))
    for j in range(0, len(numbers), 4):
        a, b, c, d = numbers[j], numbers[j + 1], numbers[j + 2], numbers[j + 3]
        sa = sb = sc = sd = 0.0
        for i in range(len(residuals)):
            r = residuals[i]
            sa, sb, sc, sd = sa + a[i] * r, sb + b[i] * r, sc + c[i] * r, sd + d[i] * r
        out[j], out[j + 1], out[j + 2], out[j + 3] = sa, sb, sc, sd
    return out
