"""Order points so that neighbours in space are neighbours in memory, and box them."""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from borrowfit._sums.layout cimport FAN, LEAF

LEAF_SIZE = LEAF
FAN_OUT = FAN

cdef enum:
    PROBES = 64  # points looked at to choose the axis of a split


cdef void select(uint64_t* keys, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    """Move the `rank` smallest of n distinct keys to the front. The partition has no branch to mispredict."""
    cdef Py_ssize_t i, below, at
    cdef uint64_t pivot, key, a, b, state = 88172645463325252ULL
    while 0 < rank < n:
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        at = <Py_ssize_t>(((state >> 32) * <uint64_t>n) >> 32)
        a, b = keys[n // 4], keys[3 * n // 4]
        if not min(a, b) <= keys[at] <= max(a, b):
            at = n // 4 if (keys[at] < a) == (a < b) else 3 * n // 4
        pivot = keys[at]
        keys[at] = keys[n - 1]
        below = 0
        for i in range(n - 1):
            key = keys[i]
            keys[i] = keys[below]
            keys[below] = key
            below += key < pivot
        keys[n - 1] = keys[below]
        keys[below] = pivot
        if rank <= below:
            n = below
        else:
            keys += below + 1
            n -= below + 1
            rank -= below + 1


cdef void split(
    const double* points, Py_ssize_t d, const double* scales, uint64_t* keys, Py_ssize_t n, Py_ssize_t rank
) noexcept nogil:
    cdef Py_ssize_t i, a, axis = 0, step = (n + PROBES - 1) // PROBES
    cdef double lo, hi, x, widest = -1, centre
    cdef float offset
    cdef uint32_t bits
    for a in range(d):
        lo, hi, i = INFINITY, -INFINITY, 0
        while i < n:
            x = points[<uint32_t>keys[i] * d + a]
            lo, hi, i = min(lo, x), max(hi, x), i + step
        if (hi - lo) * scales[a] > widest:
            widest, axis = (hi - lo) * scales[a], a
    centre = points[<uint32_t>keys[n // 2] * d + axis]
    for i in range(n):
        # A key is the coordinate, as a float that sorts like an integer, above the row number.
        offset = <float>((points[<uint32_t>keys[i] * d + axis] - centre) * scales[axis])
        memcpy(&bits, &offset, 4)
        bits ^= (0U - (bits >> 31)) | 0x80000000U
        keys[i] = (<uint64_t>bits << 32) | <uint32_t>keys[i]
    select(keys, n, rank)


def split_runs(
    const double[:, ::1] points, const double[::1] scales, int64_t[::1] order, Py_ssize_t width, int threads
):
    """One level of a k-d tree: halve each run of `width` entries of `order` along its widest axis."""
    cdef Py_ssize_t n = order.shape[0], run, i
    for run in prange((n + width - 1) // width, nogil=True, num_threads=threads, schedule="guided"):
        if n - run * width > width // 2:
            split(
                &points[0, 0], points.shape[1], &scales[0], <uint64_t*>&order[run * width],
                min(width, n - run * width), width // 2,
            )
            for i in range(run * width, min(n, (run + 1) * width)):
                order[i] = <uint32_t>order[i]


def pack(const double[:] column, const int64_t[::1] order, double[:, :, ::1] leaves, Py_ssize_t slot, int threads):
    """Copy one column into `leaves[:, slot]`, repeating its last entry to fill the last leaf."""
    cdef Py_ssize_t leaf, j, last = order.shape[0] - 1
    for leaf in prange(leaves.shape[0], nogil=True, num_threads=threads, schedule="static"):
        for j in range(LEAF):
            leaves[leaf, slot, j] = column[order[min(leaf * LEAF + j, last)]]


def enclose(const double[:, :, :] lows, const double[:, :, :] highs, double[:, :, :, ::1] boxes, int threads):
    """Box each node's contents, (node, axis, item), into its place in `boxes`, (parent, axis, low or high, child)."""
    cdef Py_ssize_t child, node, axis, j
    cdef double lo, hi
    for child in prange(boxes.shape[0] * FAN, nogil=True, num_threads=threads, schedule="static"):
        node = min(child, lows.shape[0] - 1)
        for axis in range(lows.shape[1]):
            lo, hi = INFINITY, -INFINITY
            for j in range(lows.shape[2]):
                lo = min(lo, lows[node, axis, j])
                hi = max(hi, highs[node, axis, j])
            boxes[child // FAN, axis, 0, child % FAN] = lo
            boxes[child // FAN, axis, 1, child % FAN] = hi


cdef inline uint64_t stride(Py_ssize_t axis) noexcept nogil:
    return 1 if axis == 0 else 509 if axis == 1 else 85237


cdef inline uint64_t cell_hash(const double* point, const double* scales, Py_ssize_t p) noexcept nogil:
    cdef uint64_t code = 0
    cdef Py_ssize_t axis
    cdef double x
    cdef int64_t cell
    for axis in range(p):
        x = max(-1e12, min(1e12, point[axis] * scales[axis]))
        cell = <int64_t>x
        code += <uint64_t>(cell - (x < cell)) * stride(axis)
    return code


def mark_near(
    const double[:, ::1] sources, const double[:, ::1] targets, const double[::1] scales, uint8_t[::1] table,
    uint8_t[::1] near, int threads,
):
    """Flag at least every source within 1 / scales of a target on each of up to three axes.

    `table` is zeroed scratch whose size is a power of two.
    """
    cdef Py_ssize_t i, axis, neighbour, digits, p = scales.shape[0], neighbours = 3 if p == 1 else 9 if p == 2 else 27
    cdef uint64_t centre, code, mask = table.shape[0] - 1
    with nogil:
        for i in range(targets.shape[0]):
            centre = cell_hash(&targets[i, 0], &scales[0], p)
            for neighbour in range(neighbours):
                code, digits = centre, neighbour
                for axis in range(p):
                    code += <uint64_t>(digits % 3 - 1) * stride(axis)
                    digits //= 3
                table[code & mask] = 1
        for i in prange(sources.shape[0], num_threads=threads, schedule="static"):
            near[i] = table[cell_hash(&sources[i, 0], &scales[0], p) & mask]
