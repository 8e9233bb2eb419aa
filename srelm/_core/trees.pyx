"""Grow one tree of a boosted ensemble from histograms, best leaf first."""

import numpy as np

from libc.math cimport exp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

cdef enum:
    MAX_LEAVES = 64
    MAX_DEPTH = 8


cdef struct Pair:
    double descent
    double curvature


cdef struct Leaf:
    Py_ssize_t start[2]  # of its rows, among those that the tree sees and among the others
    Py_ssize_t stop[2]
    Pair *sums  # for each bin
    Pair seen
    double gain  # of its best cut, which follows the bin `last` of `column`
    Py_ssize_t column
    Py_ssize_t last
    Py_ssize_t depth
    Py_ssize_t n_conditions
    int32_t conditions[MAX_DEPTH]  # each 2 * (the last bin below the cut) + (whether it is above)


cdef class Grower:
    """Holds a binned matrix, and the memory in which trees are grown on it.

    `numbers` has a row of bins for each column, and `counts` the number of bins of each.
    """

    cdef const uint8_t[:, ::1] numbers
    cdef int64_t[::1] firsts, unlisted, starts
    cdef int32_t[::1] listed, rows, spare
    cdef double[:, ::1] values
    cdef double[:, :, ::1] sums
    cdef Py_ssize_t n_leaves, max_depth
    cdef double penalty, min_curvature

    def __init__(
        self,
        const uint8_t[:, ::1] numbers,
        const int64_t[::1] counts,
        Py_ssize_t n_leaves,
        Py_ssize_t max_depth,
        double penalty,
        double min_curvature,
    ):
        bins, firsts = np.asarray(numbers), np.r_[0, np.cumsum(counts)].astype(np.int64)
        if not 1 < n_leaves <= MAX_LEAVES or not 0 < max_depth <= MAX_DEPTH or not penalty > 0:
            raise ValueError("The tree is too large or too small, or it has no penalty.")
        if not 0 < bins.size < 2**30 or firsts[len(firsts) - 1] >= 2**30:
            raise ValueError("The matrix is empty, or too large.")
        if len(counts) != len(bins) or (bins.max(axis=1) >= counts).any():
            raise ValueError("A value lies outside its column's bins.")
        # A row does not list a column's commonest bin, so one-hot categories cost next to nothing.
        commonest = np.array([np.bincount(each[:2_000]).argmax() for each in bins], np.uint8)
        rows, columns = np.nonzero(commonest != bins.T)
        self.listed = np.r_[firsts[columns] + bins[columns, rows], 0].astype(np.int32)
        self.starts = np.searchsorted(rows, np.arange(bins.shape[1] + 1)).astype(np.int64)
        self.numbers, self.firsts = bins.copy(), firsts
        self.unlisted = firsts[: len(bins)] + commonest
        self.rows, self.spare = np.empty((2, bins.shape[1] + 1), np.int32)
        self.values = np.empty((bins.shape[1], 2))
        self.sums = np.empty((n_leaves, firsts[len(bins)], 2))
        self.n_leaves, self.max_depth = n_leaves, max_depth
        self.penalty, self.min_curvature = penalty, min_curvature

    def grow(
        self,
        double[::1] outputs,
        const double[::1] y,
        const double[::1] weights,
        bint are_signs,
        const uint8_t[::1] is_seen,
        const uint8_t[::1] may_cut,
        double rate,
    ):
        """Add a tree to `outputs`: a Newton step on squared error, or on 4 times the log loss.

        Its shape comes from the rows that it sees, and its values from all. `may_cut` says for each
        bin whether a cut may follow it. Each cut makes a box of its smaller side, which spans the
        other too. The boxes' conditions are returned, filled up with -1, and their cuts' gains.
        """
        cdef Leaf leaves[MAX_LEAVES]
        cdef Py_ssize_t n_rows = self.values.shape[0], n = 1, best, k
        if not n_rows == len(outputs) == len(y) == len(weights) == len(is_seen):
            raise ValueError("Each row needs an output, a target, a weight and a flag.")
        if len(may_cut) != self.sums.shape[1]:
            raise ValueError("Each bin needs a flag.")
        conditions = np.full((self.n_leaves, self.max_depth), -1, np.int32)
        gains = np.zeros(self.n_leaves)
        cdef int32_t[:, ::1] own_conditions = conditions
        cdef double[::1] own_gains = gains
        with nogil:
            self._differentiate(&outputs[0], &y[0], &weights[0], are_signs)
            self._make_root(leaves, &is_seen[0])
            self._find_cut(leaves, &may_cut[0])
            while n < self.n_leaves:
                best = 0
                for k in range(n):
                    best = k if leaves[k].gain > leaves[best].gain else best
                if not leaves[best].gain > 0:
                    break
                own_gains[n] = leaves[best].gain
                leaves[n].sums = <Pair *>&self.sums[n, 0, 0]
                self._split(&leaves[best], &leaves[n], n + 1 < self.n_leaves, &may_cut[0])
                for k in range(leaves[n].n_conditions):
                    own_conditions[n, k] = leaves[n].conditions[k]
                n += 1
            for k in range(n):
                self._step(&leaves[k], &outputs[0], rate)
        return conditions[1:n], gains[1:n]

    cdef void _differentiate(
        self, const double *outputs, const double *y, const double *weights, bint are_signs
    ) noexcept nogil:
        cdef Pair *values = <Pair *>&self.values[0, 0]
        cdef double p
        cdef Py_ssize_t i
        for i in range(self.values.shape[0]):
            if are_signs:
                p = 1 / (1 + exp(-outputs[i]))
                values[i] = Pair(4 * weights[i] * ((y[i] > 0) - p), 4 * weights[i] * p * (1 - p))
            else:
                values[i] = Pair(weights[i] * (y[i] - outputs[i]), weights[i])

    cdef void _make_root(self, Leaf *root, const uint8_t *is_seen) noexcept nogil:
        cdef Py_ssize_t i, n_seen = 0, n_rows = self.values.shape[0]
        cdef int32_t *rows = &self.rows[0]
        cdef int32_t *spare = &self.spare[0]
        for i in range(n_rows):
            rows[n_seen] = spare[i - n_seen] = <int32_t>i
            n_seen += is_seen[i] != 0
        memcpy(rows + n_seen, spare, (n_rows - n_seen) * sizeof(int32_t))
        root.start[0], root.stop[0], root.start[1], root.stop[1] = 0, n_seen, n_seen, n_rows
        root.sums, root.depth, root.n_conditions = <Pair *>&self.sums[0, 0, 0], 0, 0
        self._sum_bins(root)

    cdef void _sum_bins(self, Leaf *leaf) noexcept nogil:
        cdef const int32_t *listed = &self.listed[0]
        cdef const int64_t *starts = &self.starts[0]
        cdef const Pair *values = <Pair *>&self.values[0, 0]
        cdef Pair value, total = Pair(0, 0)
        cdef Pair *sums = leaf.sums
        cdef Py_ssize_t i, k, row
        memset(sums, 0, self.sums.shape[1] * sizeof(Pair))
        for i in range(leaf.start[0], leaf.stop[0]):
            row = self.rows[i]
            value = values[row]
            add(&total, value, 1)
            for k in range(starts[row], starts[row + 1]):
                add(&sums[listed[k]], value, 1)
        leaf.seen = total

    cdef void _find_cut(self, Leaf *leaf, const uint8_t *may_cut) noexcept nogil:
        """The gain is that in descent^2 / (curvature + penalty), summed over the two sides."""
        cdef double g, c, gain, best = 0, least = self.min_curvature, penalty = self.penalty
        cdef double descent = leaf.seen.descent, curvature = leaf.seen.curvature
        cdef double whole = descent * descent / (curvature + penalty), low, high
        cdef const Pair *sums = leaf.sums
        cdef Py_ssize_t j, b, step, stop
        for j in range(self.unlisted.shape[0] if leaf.depth < self.max_depth else 0):
            # Scan from each end towards the unlisted bin, so that its own sums are never needed.
            for step in range(-1, 2, 2):
                b, stop = self.firsts[j] if step > 0 else self.firsts[j + 1] - 1, self.unlisted[j]
                g = c = 0
                while b != stop:
                    g, c = g + sums[b].descent, c + sums[b].curvature
                    if may_cut[b - (step < 0)] and c >= least and curvature - c >= least:
                        low, high = c + penalty, curvature - c + penalty
                        gain = g * g * high + (descent - g) * (descent - g) * low
                        if gain > (best * (1 + 1e-9) + whole) * low * high:
                            best = gain / (low * high) - whole
                            leaf.column, leaf.last = j, b - (step < 0)
                    b += step
        leaf.gain = best

    cdef void _split(
        self, Leaf *leaf, Leaf *small, bint goes_on, const uint8_t *may_cut
    ) noexcept nogil:
        """The smaller side becomes `small`, and the leaf keeps the rest."""
        cdef Py_ssize_t middles[2]
        cdef Py_ssize_t k, last = leaf.last
        for k in range(2):
            middles[k] = self._partition(leaf, leaf.start[k], leaf.stop[k])
        cdef bint is_above = 2 * middles[0] > leaf.start[0] + leaf.stop[0]
        for k in range(2):
            if is_above:
                small.start[k], small.stop[k], leaf.stop[k] = middles[k], leaf.stop[k], middles[k]
            else:
                small.start[k], small.stop[k], leaf.start[k] = leaf.start[k], middles[k], middles[k]
        self._narrow(small, leaf, leaf.column, <int32_t>(2 * last + is_above))
        self._narrow(leaf, leaf, leaf.column, <int32_t>(2 * last + (not is_above)))
        if goes_on:
            self._sum_bins(small)
            add(&leaf.seen, small.seen, -1)
            for k in range(self.sums.shape[1]):
                add(&leaf.sums[k], small.sums[k], -1)
            self._find_cut(small, may_cut)
            self._find_cut(leaf, may_cut)

    cdef Py_ssize_t _partition(self, Leaf *leaf, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Put the rows below the cut first, keeping their order, and return where they end."""
        cdef const uint8_t *bins = &self.numbers[leaf.column, 0]
        cdef int32_t *rows = &self.rows[0]
        cdef int32_t *spare = &self.spare[0]
        cdef Py_ssize_t i, middle = start, last = leaf.last - self.firsts[leaf.column]
        cdef int32_t row
        for i in range(start, stop):  # Writing both spares a branch that is hard to predict.
            row = rows[i]
            rows[middle] = spare[i - middle] = row
            middle += bins[row] <= last
        memcpy(rows + middle, spare, (stop - middle) * sizeof(int32_t))
        return middle

    cdef void _narrow(self, Leaf *leaf, Leaf *parent, Py_ssize_t j, int32_t new) noexcept nogil:
        """A new condition is always stricter than one on the same side of the same column."""
        cdef Py_ssize_t k, n = 0
        cdef int32_t old
        for k in range(parent.n_conditions):
            old = parent.conditions[k]
            if old % 2 != new % 2 or not self.firsts[j] <= old // 2 < self.firsts[j + 1]:
                leaf.conditions[n] = old
                n += 1
        leaf.conditions[n], leaf.n_conditions, leaf.depth = new, n + 1, parent.depth + 1

    cdef void _step(self, Leaf *leaf, double *outputs, double rate) noexcept nogil:
        cdef const Pair *values = <Pair *>&self.values[0, 0]
        cdef const int32_t *rows = &self.rows[0]
        cdef Pair total = Pair(0, 0)
        cdef Py_ssize_t i, k
        for k in range(2):
            for i in range(leaf.start[k], leaf.stop[k]):
                add(&total, values[rows[i]], 1)
        cdef double step = rate * total.descent / (total.curvature + self.penalty)
        for k in range(2):
            for i in range(leaf.start[k], leaf.stop[k]):
                outputs[rows[i]] += step


cdef inline void add(Pair *total, Pair value, double sign) noexcept nogil:
    total.descent += sign * value.descent
    total.curvature += sign * value.curvature
