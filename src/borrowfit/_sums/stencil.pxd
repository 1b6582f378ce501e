# The nodes around a point and their B-spline weights. Two weight columns are interleaved in the grid, so a row of the
# stencil is a whole number of vectors at each spline order.
#
# In one or two dimensions a point is quickest done at once, from registers. In three, and wherever a point has several
# stencils, a batch of stencils is stored first, and those with the same corner share one pass over the grid.

from borrowfit._native.simd cimport LANES, doubled, load, splat, vec
from borrowfit._sums.lattice cimport Batch

cdef enum:
    MAX_ORDER = 16  # also the length of a row of a spline table
    TABLE = 256
    MAX_VECTORS = 8  # in the weights of one axis, at two lanes
    MAX_ROW = 16  # vectors in a row of a stencil
    STENCIL = 72  # doubles in the largest stored stencil
    GROUP = 4  # the most stencils that share a pass


cdef inline Py_ssize_t axis_vectors(Py_ssize_t order) noexcept nogil:
    return (order + LANES - 1) // LANES


cdef inline Py_ssize_t row_vectors(Py_ssize_t order, Py_ssize_t p) noexcept nogil:
    """In three dimensions rows are padded to aligned vectors, which makes corners coincide more often too."""
    return 2 * order // LANES + (p == 3 and LANES > 2)


cdef inline Py_ssize_t stencil_vectors(Py_ssize_t order, Py_ssize_t p) noexcept nogil:
    return row_vectors(order, p) + (p - 1) * axis_vectors(order)


cdef inline double* outer_weights(const vec* stencil, Py_ssize_t axis, Py_ssize_t order, Py_ssize_t p) noexcept nogil:
    return <double*>(stencil + row_vectors(order, p) + axis * axis_vectors(order))


cdef inline vec* on_cache_line(double* memory) noexcept nogil:
    return <vec*>(memory + (-(<size_t>memory // 8) & 7))


cdef inline void hold(const double* table, vec* held, Py_ssize_t order) noexcept nogil:
    """Copy a table to a local array, which the compiler can keep in registers across stores to the grid."""
    cdef Py_ssize_t k, v
    for k in range(order):
        for v in range(axis_vectors(order)):
            held[k * (MAX_ORDER // LANES) + v] = load(table + k * MAX_ORDER + v * LANES)


cdef inline void spline(const vec* table, double phase, vec* out, Py_ssize_t order) noexcept nogil:
    # Even and odd powers apart, which halves the chain of dependent operations.
    cdef Py_ssize_t v, k, step = MAX_ORDER // LANES
    cdef vec even, odd, x = splat(phase), square = x * x
    for v in range(axis_vectors(order)):
        even, odd = table[(order - 2) * step + v], table[(order - 1) * step + v]
        for k in range(order - 4, -1, -2):
            even = even * square + table[k * step + v]
            odd = odd * square + table[(k + 1) * step + v]
        out[v] = odd * x + even


cdef inline void spline_row(const vec* table, double phase, vec weight, vec* row, Py_ssize_t order) noexcept nogil:
    """The last axis' weights, each twice."""
    cdef vec once[MAX_VECTORS]
    cdef Py_ssize_t v
    spline(table, phase, once, order)
    for v in range(2 * order // LANES):
        row[v] = doubled(once[v // 2], v % 2) * weight


cdef inline Py_ssize_t store_stencil(
    const Batch* at, Py_ssize_t i, const double* table, Py_ssize_t axis_step, vec weight, vec* out, Py_ssize_t order,
    Py_ssize_t p,
) noexcept nogil:
    """Write the last axis' row and then the other axes' weights, and return the offset of the stencil's corner."""
    cdef Py_ssize_t axis, shift = 0
    if row_vectors(order, p) > 2 * order // LANES:
        shift = at.nodes[i] & (LANES - 1)
        out[0] = out[2 * order // LANES] = splat(0)
    spline_row(<vec*>(table + (p - 1) * axis_step), at.phases[p - 1][i], weight, <vec*>(<double*>out + shift), order)
    for axis in range(p - 1):
        spline(<vec*>(table + axis * axis_step), at.phases[axis][i], <vec*>outer_weights(out, axis, order, p), order)
    return at.nodes[i] - shift


cdef inline Py_ssize_t run_length(const Py_ssize_t* corners, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t length = 1
    while length < min(count, <Py_ssize_t>GROUP) and corners[length] == corners[0]:
        length += 1
    return length
