# Where a point falls on a grid. The grid's axes are (category cell, up to three covariates, a pair of columns).

cdef struct Lattice:
    Py_ssize_t p, d, bin_shift
    double origin[3]
    double per_unit[3]  # cells per unit of each covariate
    double low[3]  # the box of points to take, in cells
    double high[3]
    Py_ssize_t strides[3]  # in doubles
    Py_ssize_t bin_strides[3]
    Py_ssize_t category_stride, category_bins
    Py_ssize_t category_steps[8]

cdef struct Place:
    Py_ssize_t cell[3]
    double phase[3]  # within the cell, from −1/2 to 1/2
    Py_ssize_t category


cdef inline bint locate(const Lattice* g, const double* point, Py_ssize_t p, Place* out) noexcept nogil:
    cdef Py_ssize_t axis
    cdef double x
    for axis in range(p):
        x = (point[axis] - g.origin[axis]) * g.per_unit[axis]
        if not g.low[axis] <= x < g.high[axis]:
            return False
        out.cell[axis] = <Py_ssize_t>x
        out.phase[axis] = x - out.cell[axis] - 0.5
    out.category = 0
    if g.d > p:
        for axis in range(p, g.d):
            out.category += <Py_ssize_t>point[axis] * g.category_steps[axis - p]
    return True


cdef inline Py_ssize_t node_of(const Lattice* g, const Place* at, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t axis, node = at.category * g.category_stride + 2 * at.cell[p - 1]
    for axis in range(p - 1):
        node += at.cell[axis] * g.strides[axis]
    return node


cdef inline Py_ssize_t bin_of(const Lattice* g, const Place* at, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t axis, index = at.category * g.category_bins + (at.cell[p - 1] >> g.bin_shift)
    for axis in range(p - 1):
        index += (at.cell[axis] >> g.bin_shift) * g.bin_strides[axis]
    return index
