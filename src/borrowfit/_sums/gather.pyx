"""Read sums and their bounds off a filtered grid. A target has one stencil for each power of z."""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from borrowfit._native.simd cimport LANES, load, pair_totals, splat, vec
from borrowfit._sums.lattice cimport BATCH, Batch, Lattice, locate
from borrowfit._sums.stencil cimport (
    GROUP, MAX_ORDER, MAX_ROW, MAX_VECTORS, STENCIL, TABLE, hold, on_cache_line, outer_weights, row_vectors,
    run_length, spline, spline_row, stencil_vectors, store_stencil,
)

cdef enum:
    MAX_POWERS = 5
    CHUNK = 1024

cdef struct Job:
    Lattice lattice
    Py_ssize_t order, powers, axis_step, outputs, stride
    bint simple  # one term, the same table on each axis, and one or two axes
    const double* tables  # (axis, power of z, power of the phase, node)
    const double* points
    const int64_t* rows  # the points to take, or NULL for all in turn
    const int32_t* exponents  # (term, three powers and then each column's row of `values`, or −1), in lexical order
    Py_ssize_t first_terms[MAX_POWERS + 1]  # with each power on the first axis
    const double* grid
    const double* upper_bins
    const double* lower_bins
    double* values
    double* error
    double* mass


cdef inline bint read_bounds(const Job* job, const Batch* at, Py_ssize_t i, Py_ssize_t target) noexcept nogil:
    """Say whether the target lies in the box."""
    cdef Py_ssize_t k
    if at.nodes[i] < 0:
        job.error[target], job.mass[target] = INFINITY, 0
        for k in range(job.outputs):
            job.values[k * job.stride + target] = 0
        return False
    job.error[target] = job.upper_bins[at.bins[i]]
    if job.lower_bins != NULL:
        job.mass[target] = job.lower_bins[at.bins[i]]
    return True


cdef inline void contract(
    const double* rows, Py_ssize_t stride, const double* weights, Py_ssize_t weights_step, Py_ssize_t group, vec* out,
    Py_ssize_t out_step, Py_ssize_t order, Py_ssize_t width,
) noexcept nogil:
    """Sum rows of `width` vectors along one axis, once with each of `group` sets of weights."""
    cdef vec sums[GROUP][MAX_ROW]
    cdef Py_ssize_t i, g, v
    for g in range(group):
        for v in range(width):
            sums[g][v] = load(rows + v * LANES) * weights[g * weights_step]
    for i in range(1, order):
        rows += stride
        for g in range(group):
            for v in range(width):
                sums[g][v] += load(rows + v * LANES) * weights[g * weights_step + i]
    for g in range(group):
        for v in range(width):
            out[g * out_step + v] = sums[g][v]


cdef inline void write_pair(
    const Job* job, const vec* line, const vec* row, Py_ssize_t width, const int32_t* outputs, Py_ssize_t target
) noexcept nogil:
    """Contract the last axis."""
    cdef vec product = line[0] * row[0]
    cdef double pair[2]
    cdef Py_ssize_t v
    for v in range(1, width):
        product += line[v] * row[v]
    pair_totals(product, pair)
    job.values[outputs[0] * job.stride + target] = pair[0]
    if outputs[1] >= 0:
        job.values[outputs[1] * job.stride + target] = pair[1]


cdef inline void gather_each(
    const Job* job, Py_ssize_t start, Py_ssize_t stop, vec* scratch, Py_ssize_t order, Py_ssize_t p
) noexcept nogil:
    cdef Batch at
    cdef vec table[MAX_ORDER * MAX_VECTORS]
    cdef vec row[MAX_ROW]
    cdef vec line[MAX_ROW]
    cdef int32_t outputs[2]
    cdef Py_ssize_t i, count, width = row_vectors(order, p)
    cdef const double* corner
    hold(job.tables, table, order)
    outputs[0], outputs[1] = job.exponents[3], job.exponents[4]
    while start < stop:
        count = min(stop - start, <Py_ssize_t>BATCH)
        locate(&job.lattice, job.points, job.rows, start, count, stop, p, &at)
        if p == 2:
            for i in range(BATCH):
                spline(table, at.phases[0][i], scratch + i * MAX_ORDER // LANES, order)
        for i in range(count):
            if not read_bounds(job, &at, i, start + i):
                continue
            corner = job.grid + at.nodes[i]
            spline_row(table, at.phases[p - 1][i], splat(1), row, order)
            if p == 1:
                write_pair(job, <vec*>corner, row, width, outputs, start + i)
            else:
                contract(corner, job.lattice.strides[0], <double*>scratch + i * MAX_ORDER, 0, 1, line, 0, order, width)
                write_pair(job, line, row, width, outputs, start + i)
        start += BATCH


cdef inline void contract_first(
    const Job* job, const double* corner, const vec* stencils, Py_ssize_t group, vec* planes, Py_ssize_t order,
    Py_ssize_t p,
) noexcept nogil:
    cdef Py_ssize_t y, rows = order if p == 3 else 1, width = row_vectors(order, p)
    for y in range(rows):
        contract(
            corner + y * job.lattice.strides[1], job.lattice.strides[0], outer_weights(stencils, 0, order, p),
            stencil_vectors(order, p) * LANES, group, planes + y * width, rows * width, order, width,
        )


cdef inline void finish_terms(
    const Job* job, const vec* plane, const vec* stencils, Py_ssize_t power, Py_ssize_t target, Py_ssize_t order,
    Py_ssize_t p,
) noexcept nogil:
    """Contract the other axes for the terms with this power on the first. `stencils` are the target's own."""
    cdef vec line[MAX_ROW]
    cdef const int32_t* exponents
    cdef Py_ssize_t term, middle = -1, size = stencil_vectors(order, p), width = row_vectors(order, p)
    for term in range(job.first_terms[power], job.first_terms[power + 1]):
        exponents = job.exponents + 5 * term
        if p == 3 and exponents[1] != middle:
            middle = exponents[1]
            contract(
                <double*>plane, width * LANES, outer_weights(stencils + middle * size, 1, order, p), 0, 1, line, 0,
                order, width,
            )
        write_pair(
            job, &line[0] if p == 3 else <vec*>plane, stencils + exponents[p - 1] * size, width, exponents + 3, target
        )


cdef inline void gather_batches(
    const Job* job, Py_ssize_t start, Py_ssize_t stop, vec* stencils, Py_ssize_t order, Py_ssize_t p
) noexcept nogil:
    cdef Batch at
    cdef Py_ssize_t corners[BATCH * MAX_POWERS]
    cdef Py_ssize_t targets[BATCH * MAX_POWERS]
    cdef Py_ssize_t powers[BATCH * MAX_POWERS]
    cdef vec planes[GROUP * MAX_ORDER * MAX_ROW]
    cdef Py_ssize_t i, k, g, power, count, group, size = stencil_vectors(order, p)
    cdef Py_ssize_t plane_size = row_vectors(order, p) * (order if p == 3 else 1)
    cdef const double* corner
    while start < stop:
        locate(&job.lattice, job.points, job.rows, start, min(stop - start, <Py_ssize_t>BATCH), stop, p, &at)
        count = 0
        for i in range(min(stop - start, <Py_ssize_t>BATCH)):
            for power in range(job.powers if read_bounds(job, &at, i, start + i) else 0):
                corners[count] = store_stencil(
                    &at, i, job.tables + power * TABLE, job.axis_step, splat(1), stencils + count * size, order, p
                )
                targets[count], powers[count] = start + i, power
                count += 1
        k = 0
        while k < count:
            corner, group = job.grid + corners[k], run_length(corners + k, count - k) if p > 1 else 1
            if p == 1:
                pass
            elif group == 1:
                contract_first(job, corner, stencils + k * size, 1, planes, order, p)
            elif group == 2:
                contract_first(job, corner, stencils + k * size, 2, planes, order, p)
            elif group == 3:
                contract_first(job, corner, stencils + k * size, 3, planes, order, p)
            else:
                contract_first(job, corner, stencils + k * size, 4, planes, order, p)
            for g in range(group):
                finish_terms(
                    job, &planes[g * plane_size] if p > 1 else <vec*>corner, stencils + (k - powers[k]) * size,
                    powers[k], targets[k], order, p,
                )
                k += 1
        start += BATCH


cdef inline void run_order(Job job, Py_ssize_t start, Py_ssize_t stop, vec* scratch, Py_ssize_t order) noexcept nogil:
    # The job is a private copy, so that the compiler knows that stores to the outputs leave it alone.
    if job.simple and job.lattice.p == 1:
        gather_each(&job, start, stop, scratch, order, 1)
    elif job.simple:
        gather_each(&job, start, stop, scratch, order, 2)
    elif job.lattice.p == 1:
        gather_batches(&job, start, stop, scratch, order, 1)
    elif job.lattice.p == 2:
        gather_batches(&job, start, stop, scratch, order, 2)
    else:
        gather_batches(&job, start, stop, scratch, order, 3)


cdef void run(const Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef double memory[BATCH * MAX_POWERS * STENCIL + 8]
    if job.order == 4:
        run_order(job[0], start, stop, on_cache_line(memory), 4)
    elif job.order == 8:
        run_order(job[0], start, stop, on_cache_line(memory), 8)
    elif job.order == 12:
        run_order(job[0], start, stop, on_cache_line(memory), 12)
    else:
        run_order(job[0], start, stop, on_cache_line(memory), 16)


def gather(
    Lattice lattice, Py_ssize_t order, const double[:, :, :, ::1] tables, bint same_tables,
    const int32_t[:, ::1] exponents, const double[:, ::1] points, const int64_t[::1] rows, const double[::1] grid,
    const double[::1] upper_bins, const double[::1] lower_bins, sums, int threads,
):
    """Fill the rows of `sums.values` that `exponents` names. The first column of the pair must have every term."""
    cdef double[:, ::1] values = sums.values
    cdef double[::1] error = sums.error, mass = sums.mass
    cdef Job job
    cdef Py_ssize_t start, power, term, m = values.shape[1], chunk = CHUNK
    job.lattice, job.order, job.tables, job.axis_step = lattice, order, &tables[0, 0, 0, 0], tables.shape[1] * TABLE
    job.powers = exponents[exponents.shape[0] - 1, 0] + 1
    job.simple = exponents.shape[0] == 1 and same_tables and lattice.p < 3
    job.points, job.rows = &points[0, 0], &rows[0] if rows is not None else NULL
    job.exponents, job.grid, job.upper_bins = &exponents[0, 0], &grid[0], &upper_bins[0]
    job.lower_bins = &lower_bins[0] if lower_bins is not None else NULL
    job.values, job.error, job.mass, job.stride, job.outputs = &values[0, 0], &error[0], &mass[0], m, values.shape[0]
    for power in range(job.powers + 1):
        job.first_terms[power] = 0
        for term in range(exponents.shape[0]):
            job.first_terms[power] += exponents[term, 0] < power
    for start in prange(0, m, chunk, nogil=True, num_threads=threads, schedule="dynamic"):
        run(&job, start, min(m, start + chunk))
