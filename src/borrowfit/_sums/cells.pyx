"""Sort points by their cell of a grid, so that successive stencils share cache lines."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t

from borrowfit._sums.lattice cimport Lattice, Place, locate


cdef inline int32_t key_of(
    const Lattice* g, const double* point, Py_ssize_t shift, Py_ssize_t keys_per_plane
) noexcept nogil:
    cdef Place at
    cdef Py_ssize_t axis, within
    if not locate(g, point, g.p, &at):
        return -1
    within = at.category * g.strides[0]
    for axis in range(1, g.p):
        within += at.cell[axis] * g.strides[axis]
    return <int32_t>(at.cell[0] * keys_per_plane + (within >> shift))


def sort_by_cell(
    Lattice lattice, const double[:, ::1] points, Py_ssize_t shift, Py_ssize_t keys_per_plane, int32_t[::1] keys,
    int32_t[::1] starts, int64_t[::1] rows, int threads,
):
    """A counting sort of the points inside the lattice's box, by plane and then by runs of 2**shift doubles.

    `starts` comes zeroed, two longer than the number of keys, and leaves with the first position of each key.
    """
    cdef Py_ssize_t i, n = points.shape[0]
    with nogil:
        for i in prange(n, num_threads=threads, schedule="static"):
            keys[i] = key_of(&lattice, &points[i, 0], shift, keys_per_plane)
        for i in range(n):
            starts[keys[i] + 2] += keys[i] >= 0
        for i in range(2, starts.shape[0]):
            starts[i] += starts[i - 1]
        for i in range(n):
            if keys[i] >= 0:
                rows[starts[keys[i] + 1]] = i
                starts[keys[i] + 1] += 1
