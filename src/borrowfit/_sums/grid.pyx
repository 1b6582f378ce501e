"""Spread weights onto a grid with B-splines, and gather sums from it.

Two weight columns are interleaved, so a row of the stencil is a whole number of vectors at each spline order.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from borrowfit._native.simd cimport LANES, alternate, doubled, load, pair_totals, prefetch, splat, store, vec
from borrowfit._sums.lattice cimport Lattice, Place, bin_of, locate, node_of

cdef enum:
    MAX_ORDER = 16  # also the length of a row of a spline table
    MAX_VECTORS = 8  # that such a row takes, at two lanes
    MAX_POWERS = 5
    AHEAD = 8  # how many points ahead to prefetch when reading in sorted order
    CHUNK = 1024

cdef struct Job:
    Lattice lattice
    Py_ssize_t order, powers, terms, outputs
    const double* points
    const int64_t* rows  # the points to take, or NULL for all in turn
    const double* tables  # (axis, power of z, power of the phase, node)
    double* grid
    double* bins
    # spread
    const char* weights[2]
    Py_ssize_t weight_strides[2]
    Py_ssize_t first_plane, end_plane
    # gather
    const int32_t* exponents  # (term, 3 powers and the output row for each column, or −1)
    const double* lower_bins
    double* values
    double* error
    double* mass
    Py_ssize_t stride


cdef inline void spline(const double* table, double phase, vec* out, Py_ssize_t order) noexcept nogil:
    cdef Py_ssize_t v, k
    cdef vec value
    for v in range((order + LANES - 1) // LANES):
        value = load(table + (order - 1) * MAX_ORDER + v * LANES)
        for k in range(order - 2, -1, -1):
            value = value * phase + load(table + k * MAX_ORDER + v * LANES)
        out[v] = value


cdef inline Py_ssize_t row_at(const Job* job, Py_ssize_t i, Py_ssize_t stop) noexcept nogil:
    if job.rows == NULL:
        return i
    prefetch(job.points + job.rows[min(i + AHEAD, stop - 1)] * job.lattice.d)
    return job.rows[i]


cdef inline void add_row(double* into, const vec* row, double factor, Py_ssize_t order) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(2 * order // LANES):
        store(into + v * LANES, load(into + v * LANES) + row[v] * factor)


cdef inline void spread_points(
    const Job* job, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t order, Py_ssize_t p
) noexcept nogil:
    cdef Place at
    cdef vec splines[3][MAX_VECTORS]
    cdef vec row[MAX_ORDER]
    cdef vec weight
    cdef const double* outer = <double*>splines[0]
    cdef const double* middle = <double*>splines[1]
    cdef Py_ssize_t i, j, axis, v, x, y
    cdef double* corner
    for i in range(start, stop):
        j = row_at(job, i, stop)
        if job.rows != NULL:
            for v in range(2):
                prefetch(job.weights[v] + job.rows[min(i + AHEAD, stop - 1)] * job.weight_strides[v])
        if not locate(&job.lattice, job.points + j * job.lattice.d, p, &at):
            continue
        for axis in range(p):
            spline(job.tables, at.phase[axis], splines[axis], order)
        weight = alternate(
            (<const double*>(job.weights[0] + j * job.weight_strides[0]))[0],
            (<const double*>(job.weights[1] + j * job.weight_strides[1]))[0],
        )
        for v in range(2 * order // LANES):
            row[v] = doubled(splines[p - 1][v // 2], v % 2) * weight
        corner = job.grid + node_of(&job.lattice, &at, p)
        if at.cell[0] >= job.first_plane:
            job.bins[bin_of(&job.lattice, &at, p)] += 1
        if p == 1:
            add_row(corner, row, 1, order)
        elif p == 2 and job.first_plane <= at.cell[0] <= job.end_plane - order:
            for x in range(order):
                add_row(corner + x * job.lattice.strides[0], row, outer[x], order)
        else:
            for x in range(max(0, job.first_plane - at.cell[0]), min(order, job.end_plane - at.cell[0])):
                for y in range(order if p == 3 else 1):
                    add_row(
                        corner + x * job.lattice.strides[0] + y * job.lattice.strides[1], row,
                        outer[x] * middle[y] if p == 3 else outer[x], order,
                    )


cdef inline void contract(
    const double* rows, Py_ssize_t stride, const vec* weights, vec* out, Py_ssize_t order
) noexcept nogil:
    cdef vec sums[MAX_ORDER]
    cdef Py_ssize_t i, v
    for v in range(2 * order // LANES):
        sums[v] = load(rows + v * LANES) * (<const double*>weights)[0]
    for i in range(1, order):
        for v in range(2 * order // LANES):
            sums[v] += load(rows + i * stride + v * LANES) * (<const double*>weights)[i]
    for v in range(2 * order // LANES):
        out[v] = sums[v]


cdef inline void gather_points(
    const Job* job, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t order, Py_ssize_t p, bint single
) noexcept nogil:
    """Terms come sorted by their powers, so that each contraction is redone only when its power changes."""
    cdef Place at
    cdef vec splines[3][MAX_POWERS][MAX_VECTORS]
    cdef vec plane[MAX_ORDER * MAX_ORDER]
    cdef vec line[MAX_ORDER]
    cdef vec last
    cdef double pair[2]
    cdef Py_ssize_t i, axis, power, term, y, v, column, powers = 1 if single else job.powers
    cdef Py_ssize_t power_of[3]
    cdef const int32_t* exponents
    cdef const double* corner
    cdef bint new_plane
    for i in range(start, stop):
        if not locate(&job.lattice, job.points + row_at(job, i, stop) * job.lattice.d, p, &at):
            job.error[i], job.mass[i] = INFINITY, 0
            for term in range(job.outputs):
                job.values[term * job.stride + i] = 0
            continue
        job.error[i] = job.bins[bin_of(&job.lattice, &at, p)]
        if job.lower_bins != NULL:
            job.mass[i] = job.lower_bins[bin_of(&job.lattice, &at, p)]
        for axis in range(p):
            for power in range(powers):
                spline(
                    job.tables + (axis * powers + power) * MAX_ORDER * MAX_ORDER, at.phase[axis],
                    splines[axis][power], order,
                )
        corner = job.grid + node_of(&job.lattice, &at, p)
        for term in range(1 if single else job.terms):
            exponents = job.exponents + 5 * term
            for axis in range(p):
                power_of[axis] = 0 if single else exponents[axis]
            new_plane = term == 0 or exponents[0] != (exponents - 5)[0]
            if p == 1:
                for v in range(2 * order // LANES):
                    line[v] = load(corner + v * LANES)
            elif p == 2:
                if new_plane:
                    contract(corner, job.lattice.strides[0], splines[0][power_of[0]], line, order)
            else:
                if new_plane:
                    for y in range(order):
                        contract(
                            corner + y * job.lattice.strides[1], job.lattice.strides[0], splines[0][power_of[0]],
                            plane + y * (2 * order // LANES), order,
                        )
                if new_plane or exponents[1] != (exponents - 5)[1]:
                    contract(<double*>plane, 2 * order, splines[1][power_of[1]], line, order)
            last = splat(0)
            for v in range(2 * order // LANES):
                last += line[v] * doubled(splines[p - 1][power_of[p - 1]][v // 2], v % 2)
            pair_totals(last, pair)
            for column in range(2):
                if exponents[3 + column] >= 0:
                    job.values[exponents[3 + column] * job.stride + i] = pair[column]


cdef inline void run_fixed(Job job, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t order, Py_ssize_t p) noexcept nogil:
    # The job is a private copy, so that the compiler knows that stores to the grid leave it alone.
    if job.values == NULL:
        spread_points(&job, start, stop, order, p)
    elif job.terms == 1:
        gather_points(&job, start, stop, order, p, True)
    else:
        gather_points(&job, start, stop, order, p, False)


cdef inline void run_order(const Job* job, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t order) noexcept nogil:
    if job.lattice.p == 1:
        run_fixed(job[0], start, stop, order, 1)
    elif job.lattice.p == 2:
        run_fixed(job[0], start, stop, order, 2)
    else:
        run_fixed(job[0], start, stop, order, 3)


cdef void run(const Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    if job.order == 4:
        run_order(job, start, stop, 4)
    elif job.order == 8:
        run_order(job, start, stop, 8)
    elif job.order == 12:
        run_order(job, start, stop, 12)
    else:
        run_order(job, start, stop, 16)


cdef void spread_share(Job job, const int64_t* share, double* grid, double* bins) noexcept nogil:
    job.grid, job.bins, job.first_plane, job.end_plane = grid, bins, share[3], share[4]
    run(&job, share[0], share[1])


def spread(
    Lattice lattice, Py_ssize_t order, const double[:, ::1] table, const double[:, ::1] points,
    const int64_t[::1] rows, const double[:] first, const double[:] second, const int64_t[:, ::1] shares,
    double[:, ::1] grids, double[:, ::1] bins,
):
    """Add two weight columns to a grid, and count the points in its bins, with one thread for each share.

    A share is (first point, end point, copy of the grid, first plane, end plane). Threads that use the same copy write
    to separate planes of its first axis.
    """
    cdef Job job
    cdef Py_ssize_t i
    job.lattice, job.order, job.tables, job.points = lattice, order, &table[0, 0], &points[0, 0]
    job.rows, job.values = &rows[0] if rows is not None else NULL, NULL
    job.weights[0], job.weights[1] = <const char*>&first[0], <const char*>&second[0]
    job.weight_strides[0], job.weight_strides[1] = first.strides[0], second.strides[0]
    for i in prange(shares.shape[0], nogil=True, num_threads=shares.shape[0], schedule="static"):
        spread_share(job, &shares[i, 0], &grids[shares[i, 2], 0], &bins[shares[i, 2], 0])


def gather(
    Lattice lattice, Py_ssize_t order, const double[:, :, :, ::1] tables, const int32_t[:, ::1] exponents,
    const double[:, ::1] points, const int64_t[::1] rows, const double[::1] grid, const double[::1] upper_bins,
    const double[::1] lower_bins, sums, int threads,
):
    """Fill the rows of `sums.values` that `exponents` names, and read each point's bounds from its bin."""
    cdef double[:, ::1] values = sums.values
    cdef double[::1] error = sums.error, mass = sums.mass
    cdef Job job
    cdef Py_ssize_t start, m = values.shape[1], chunk = CHUNK
    job.lattice, job.order, job.tables, job.points = lattice, order, &tables[0, 0, 0, 0], &points[0, 0]
    job.rows = &rows[0] if rows is not None else NULL
    job.powers, job.terms, job.exponents = tables.shape[1], exponents.shape[0], &exponents[0, 0]
    job.grid, job.bins = <double*>&grid[0], <double*>&upper_bins[0]
    job.lower_bins = &lower_bins[0] if lower_bins is not None else NULL
    job.values, job.error, job.mass, job.stride = &values[0, 0], &error[0], &mass[0], m
    job.outputs = values.shape[0]
    for start in prange(0, m, chunk, nogil=True, num_threads=threads, schedule="guided"):
        run(&job, start, min(m, start + chunk))
