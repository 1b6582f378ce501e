"""Spread weights onto a grid with B-splines, and gather sums from it.

Two weight columns are interleaved, so a row of the stencil is a whole number of vectors at each spline order.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from borrowfit._native.simd cimport LANES, alternate, doubled, load, pair_totals, prefetch, splat, store, vec
from borrowfit._sums.lattice cimport BATCH, Batch, Lattice, locate

cdef enum:
    MAX_ORDER = 16  # also the length of a row of a spline table
    MAX_VECTORS = 8  # that such a row takes, at two lanes
    MAX_ROW = 16  # vectors in a row of a stencil
    MAX_POWERS = 5
    TABLE = 256
    GROUP = 4
    SCRATCH = 11528  # doubles in a batch of the largest stencils at every power, and a cache line to align them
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
    Py_ssize_t first_terms[MAX_POWERS + 1]  # of each power on the first axis
    const double* lower_bins
    double* values
    double* error
    double* mass
    Py_ssize_t stride


cdef inline void spline(const double* table, double phase, vec* out, Py_ssize_t order) noexcept nogil:
    # Even and odd powers apart, which halves the chain of dependent operations.
    cdef Py_ssize_t v, k
    cdef vec even, odd, x = splat(phase), square = x * x
    for v in range((order + LANES - 1) // LANES):
        even = load(table + (order - 2) * MAX_ORDER + v * LANES)
        odd = load(table + (order - 1) * MAX_ORDER + v * LANES)
        for k in range(order - 4, -1, -2):
            even = even * square + load(table + k * MAX_ORDER + v * LANES)
            odd = odd * square + load(table + (k + 1) * MAX_ORDER + v * LANES)
        out[v] = odd * x + even


cdef inline Py_ssize_t row_vectors(Py_ssize_t order, Py_ssize_t p) noexcept nogil:
    """Where a stencil has many rows, they are padded to aligned vectors, which load and store far faster."""
    return 2 * order // LANES + (p > 1 and LANES > 2)


cdef inline Py_ssize_t prepare(
    const Batch* at, Py_ssize_t i, const double* table, Py_ssize_t axis_step, vec weight, vec* out, Py_ssize_t order,
    Py_ssize_t p,
) noexcept nogil:
    """Write a stencil, the last axis' row and then the other axes' splines, and return the offset of its corner."""
    cdef vec last[MAX_VECTORS]
    cdef Py_ssize_t v, axis, node = at.nodes[i], shift = 0
    if row_vectors(order, p) > 2 * order // LANES:
        shift = node & (LANES - 1)
        out[0] = out[2 * order // LANES] = splat(0)
    spline(table + (p - 1) * axis_step, at.phases[p - 1][i], last, order)
    for v in range(2 * order // LANES):
        store(<double*>out + shift + v * LANES, doubled(last[v // 2], v % 2) * weight)
    for axis in range(p - 1):
        spline(table + axis * axis_step, at.phases[axis][i], <vec*>outer_spline(out, axis, order, p), order)
    return node - shift


cdef inline const double* outer_spline(
    const vec* stencil, Py_ssize_t axis, Py_ssize_t order, Py_ssize_t p
) noexcept nogil:
    return <const double*>(stencil + row_vectors(order, p) + axis * ((order + LANES - 1) // LANES))


cdef inline Py_ssize_t stencil_vectors(Py_ssize_t order, Py_ssize_t p) noexcept nogil:
    return row_vectors(order, p) + (p - 1) * ((order + LANES - 1) // LANES)


cdef inline Py_ssize_t run_length(const Py_ssize_t* corners, Py_ssize_t count) noexcept nogil:
    """Stencils with the same corner share one pass over the grid."""
    cdef Py_ssize_t length = 1
    while length < min(count, <Py_ssize_t>GROUP) and corners[length] == corners[0]:
        length += 1
    return length


cdef inline void add_stencils(
    const Job* job, double* corner, const vec* stencils, Py_ssize_t group, Py_ssize_t first, Py_ssize_t end,
    Py_ssize_t order, Py_ssize_t p,
) noexcept nogil:
    cdef vec rows[GROUP][MAX_ROW]
    cdef vec sums[MAX_ROW]
    cdef Py_ssize_t x, y, g, v, size = stencil_vectors(order, p)
    cdef double* into
    cdef double factor
    for x in range(first, end):
        for g in range(group):
            factor = outer_spline(stencils + g * size, 0, order, p)[x] if p > 1 else 1
            for v in range(row_vectors(order, p)):
                rows[g][v] = stencils[g * size + v] * factor
        for y in range(order if p == 3 else 1):
            into = corner + x * job.lattice.strides[0] + y * job.lattice.strides[1]
            for v in range(row_vectors(order, p)):
                sums[v] = load(into + v * LANES)
            for g in range(group):
                for v in range(row_vectors(order, p)):
                    sums[v] += rows[g][v] * (outer_spline(stencils + g * size, 1, order, p)[y] if p == 3 else 1)
            for v in range(row_vectors(order, p)):
                store(into + v * LANES, sums[v])


cdef inline void spread_points(
    const Job* job, Py_ssize_t start, Py_ssize_t stop, vec* stencils, Py_ssize_t order, Py_ssize_t p
) noexcept nogil:
    cdef Batch at
    cdef Py_ssize_t corners[BATCH]
    cdef Py_ssize_t planes[BATCH]
    cdef Py_ssize_t i, j, k, count, group, first, end, size = stencil_vectors(order, p)
    cdef vec weight
    while start < stop:
        locate(&job.lattice, job.points, job.rows, start, min(stop - start, <Py_ssize_t>BATCH), stop, p, &at)
        # A batch of stencils is made before any is used, so that they have left the store queue by then.
        count = 0
        for i in range(min(stop - start, <Py_ssize_t>BATCH)):
            if at.nodes[i] < 0:
                continue
            j = start + i
            if p > 1 and job.rows != NULL:
                for k in range(2):
                    prefetch(job.weights[k] + job.rows[min(j + BATCH, stop - 1)] * job.weight_strides[k])
                j = job.rows[j]
            elif i % 4 == 0:
                prefetch(job.weights[1] + (j + 2 * BATCH) * job.weight_strides[1])
            weight = alternate(
                (<const double*>(job.weights[0] + j * job.weight_strides[0]))[0],
                (<const double*>(job.weights[1] + j * job.weight_strides[1]))[0],
            )
            prefetch(job.bins + at.bins[i])
            k = prepare(&at, i, job.tables, 0, weight, stencils + count * size, order, p)
            if p == 1:
                add_stencils(job, job.grid + k, stencils, 1, 0, 1, order, p)
            else:
                corners[count], planes[count] = k, at.planes[i]
                count += 1
        for i in range(min(stop - start, <Py_ssize_t>BATCH)):
            if at.nodes[i] >= 0 and (p == 1 or at.planes[i] >= job.first_plane):
                job.bins[at.bins[i]] += 1
        start += BATCH
        k = 0
        while k < count:
            first, end = 0, order
            if job.rows != NULL:
                first, end = max(0, job.first_plane - planes[k]), min(order, job.end_plane - planes[k])
            group = run_length(corners + k, count - k) if p == 3 else 1
            if p == 2 and end - first == order:
                add_stencils(job, job.grid + corners[k], stencils + k * size, 1, 0, order, order, p)
            elif group == 1:
                add_stencils(job, job.grid + corners[k], stencils + k * size, 1, first, end, order, p)
            elif group == 2:
                add_stencils(job, job.grid + corners[k], stencils + k * size, 2, first, end, order, p)
            elif group == 3:
                add_stencils(job, job.grid + corners[k], stencils + k * size, 3, first, end, order, p)
            else:
                add_stencils(job, job.grid + corners[k], stencils + k * size, 4, first, end, order, p)
            k += group


cdef inline void contract(
    const double* rows, Py_ssize_t stride, const vec* stencils, Py_ssize_t axis, Py_ssize_t group, vec* out,
    Py_ssize_t out_step, Py_ssize_t order, Py_ssize_t p,
) noexcept nogil:
    """Sum rows along one axis, with the splines of each of `group` stencils."""
    cdef vec sums[GROUP][MAX_ROW]
    cdef Py_ssize_t i, g, v
    cdef double weight
    for g in range(group):
        for v in range(row_vectors(order, p)):
            sums[g][v] = splat(0)
    for i in range(order):
        for g in range(group):
            weight = outer_spline(stencils + g * stencil_vectors(order, p), axis, order, p)[i]
            for v in range(row_vectors(order, p)):
                sums[g][v] += load(rows + i * stride + v * LANES) * weight
    for g in range(group):
        for v in range(row_vectors(order, p)):
            out[g * out_step + v] = sums[g][v]


cdef inline void contract_first(
    const Job* job, const double* corner, const vec* stencils, Py_ssize_t group, vec* planes, Py_ssize_t order,
    Py_ssize_t p,
) noexcept nogil:
    cdef Py_ssize_t y, rows = order if p == 3 else 1, width = row_vectors(order, p)
    for y in range(rows):
        contract(
            corner + y * job.lattice.strides[1], job.lattice.strides[0], stencils, 0, group, planes + y * width,
            rows * width, order, p,
        )


cdef inline void finish_terms(
    const Job* job, const vec* plane, const vec* stencils, Py_ssize_t size, Py_ssize_t first, Py_ssize_t end,
    Py_ssize_t target, Py_ssize_t order, Py_ssize_t p,
) noexcept nogil:
    """Contract the other axes for terms with one first power. Stencils of successive powers lie `size` apart."""
    cdef vec line[MAX_ROW]
    cdef vec last
    cdef double pair[2]
    cdef const int32_t* exponents
    cdef Py_ssize_t term, v, column, width = row_vectors(order, p)
    for term in range(first, end):
        exponents = job.exponents + 5 * term
        if p == 3 and (term == first or exponents[1] != (exponents - 5)[1]):
            contract(<const double*>plane, width * LANES, stencils + exponents[1] * size, 1, 1, line, 0, order, p)
        last = splat(0)
        for v in range(width):
            last += (line[v] if p == 3 else plane[v]) * stencils[exponents[p - 1] * size + v]
        pair_totals(last, pair)
        for column in range(2):
            if exponents[3 + column] >= 0:
                job.values[exponents[3 + column] * job.stride + target] = pair[column]


cdef inline void gather_points(
    const Job* job, Py_ssize_t start, Py_ssize_t stop, vec* stencils, Py_ssize_t order, Py_ssize_t p, bint single
) noexcept nogil:
    """A target has a stencil for each power of z. Terms come sorted by their powers."""
    cdef Batch at
    cdef Py_ssize_t corners[BATCH * MAX_POWERS]
    cdef Py_ssize_t targets[BATCH * MAX_POWERS]
    cdef Py_ssize_t power_of[BATCH * MAX_POWERS]
    cdef Py_ssize_t i, k, g, power, count, group, powers = 1 if single else job.powers
    cdef Py_ssize_t size = stencil_vectors(order, p), plane_size = row_vectors(order, p) * (order if p == 3 else 1)
    cdef vec planes[GROUP * MAX_ORDER * MAX_ROW]
    cdef const double* corner
    while start < stop:
        locate(&job.lattice, job.points, job.rows, start, min(stop - start, <Py_ssize_t>BATCH), stop, p, &at)
        count = 0
        for i in range(min(stop - start, <Py_ssize_t>BATCH)):
            if at.nodes[i] < 0:
                job.error[start + i], job.mass[start + i] = INFINITY, 0
                for k in range(job.outputs):
                    job.values[k * job.stride + start + i] = 0
                continue
            job.error[start + i] = job.bins[at.bins[i]]
            if job.lower_bins != NULL:
                job.mass[start + i] = job.lower_bins[at.bins[i]]
            for power in range(powers):
                k = prepare(
                    &at, i, job.tables + power * TABLE, powers * TABLE, splat(1), stencils + count * size, order, p
                )
                if p == 1:
                    finish_terms(job, <vec*>(job.grid + k), stencils, 0, power, power + 1, start + i, order, p)
                else:
                    corners[count], targets[count], power_of[count] = k, start + i, power
                    count += 1
        start += BATCH
        k = 0
        while k < count:
            corner = job.grid + corners[k]
            group = 1 if p == 2 and single else run_length(corners + k, count - k)
            if group == 1:
                contract_first(job, corner, stencils + k * size, 1, planes, order, p)
            elif group == 2:
                contract_first(job, corner, stencils + k * size, 2, planes, order, p)
            elif group == 3:
                contract_first(job, corner, stencils + k * size, 3, planes, order, p)
            else:
                contract_first(job, corner, stencils + k * size, 4, planes, order, p)
            for g in range(group):
                power = 0 if single else power_of[k + g]
                finish_terms(
                    job, planes + g * plane_size, stencils + (k + g - power) * size, 0 if single else size,
                    0 if single else job.first_terms[power], 1 if single else job.first_terms[power + 1],
                    targets[k + g], order, p,
                )
            k += group


cdef inline void run_fixed(Job job, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t order, Py_ssize_t p) noexcept nogil:
    # The job is a private copy, so that the compiler knows that stores to the grid leave it alone.
    cdef double memory[SCRATCH]
    cdef vec* stencils = <vec*>(memory + (-(<size_t>memory // 8) & 7))
    if job.values == NULL:
        spread_points(&job, start, stop, stencils, order, p)
    elif job.terms == 1:
        gather_points(&job, start, stop, stencils, order, p, True)
    else:
        gather_points(&job, start, stop, stencils, order, p, False)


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
    cdef Py_ssize_t start, power, term, m = values.shape[1], chunk = CHUNK
    job.lattice, job.order, job.tables, job.points = lattice, order, &tables[0, 0, 0, 0], &points[0, 0]
    job.rows = &rows[0] if rows is not None else NULL
    job.powers, job.terms, job.exponents = tables.shape[1], exponents.shape[0], &exponents[0, 0]
    job.grid, job.bins = <double*>&grid[0], <double*>&upper_bins[0]
    job.lower_bins = &lower_bins[0] if lower_bins is not None else NULL
    job.values, job.error, job.mass, job.stride = &values[0, 0], &error[0], &mass[0], m
    job.outputs = values.shape[0]
    for power in range(job.powers + 1):
        job.first_terms[power] = 0
        for term in range(job.terms):
            job.first_terms[power] += exponents[term, 0] < power
    for start in prange(0, m, chunk, nogil=True, num_threads=threads, schedule="guided"):
        run(&job, start, min(m, start + chunk))
