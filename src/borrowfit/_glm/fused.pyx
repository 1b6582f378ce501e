"""The objective of a GLM, with or without moment constraints, and its two derivatives, in one pass over the rows.

A row's term depends on the parameters through a few linear predictors: the model's own and, for each constraint, its
multipliers' and its coefficients'. So the gradient and Hessian are weighted cross-products of the predictors' designs,
and only the `_weigh` functions know any statistics. The same tiles serve the moments' sums, and the predictors' values.
"""

from cython.parallel cimport prange
from libc.math cimport NAN
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from borrowfit._glm.curves cimport GAUSSIAN, LOG_BINOMIAL, LOGIT, POISSON, Curve, curve, exponential
from borrowfit._glm.elementary cimport vlog
from borrowfit._glm.tiles cimport TILE, Ahead, Columns, add_cross_products, all_zero, copy_tile, write_product
from borrowfit._native.simd cimport LANES, load, splat, store, total, vec, vmax, where_less

# In the order of `_MODES` in passes.py.
cdef enum:
    OBSERVED, EXPECTED, OUTER, MOMENTS, MEANS, CURVES

cdef struct Predictor:
    Columns design, offset
    Py_ssize_t column  # where its design starts in the tile
    Py_ssize_t start  # where its coefficients start in the point
    int model
    bint owns_design
    bint weighted  # by the selection, if there is one

cdef struct Job:
    Predictor* predictors
    Py_ssize_t n_predictors, n_columns, size
    Columns y, weights, variance
    const double* point
    double precision, floor
    int mode

# Each holds TILE numbers per column, predictor or pair of predictors.
cdef struct Tile:
    double* columns
    double* y
    double* weights
    double* variance
    double* ones
    double* divisors  # of the likelihood, and of the rows' masses
    double* values
    double* exponentials
    double* first
    double* second
    Ahead* ahead


cdef inline Py_ssize_t _pair(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a * (a + 1) // 2 + b) * TILE


cdef inline void _add(double* p, vec v) noexcept nogil:
    store(p, load(p) + v)


cdef inline Curve _curve_at(const Tile* tile, int model, Py_ssize_t a, Py_ssize_t i, vec y) noexcept nogil:
    return curve(model, load(tile.values + a * TILE + i), load(tile.exponentials + a * TILE + i), y)


cdef inline int _model(const Job* job, Py_ssize_t a, bint logistic) noexcept nogil:
    return LOGIT if logistic else job.predictors[a].model


cdef inline void _cross(
    double* second, Py_ssize_t a, Py_ssize_t b, vec t, const Curve* other, vec cases, vec people
) noexcept nogil:
    """Set z's second derivatives in constraint a and in predictor b, in which cases and people have these slopes."""
    cdef vec gap = cases - people * other.mean
    store(second + _pair(a, b), other.weight * gap)
    store(second + _pair(a + 1, b), t * (other.weight_slope * gap - people * other.weight * other.slope))


cdef inline vec _weigh_constraints(
    const Job* job, const Tile* tile, Py_ssize_t i, const Curve* own, Py_ssize_t m, bint logistic, bint selected
) noexcept nogil:
    """Set the derivatives of -log(1 - z), where z sums multiplier × weight × (own mean - external mean).

    Where rows were `selected` on the outcome, predictors 1 and 2 are the logarithms of how many people a case and a
    control stand for. The gap between the means is then the row's cases less its people times the external mean,
    in the constraints that are `weighted`.
    """
    cdef double* first = tile.first + i
    cdef double* second = tile.second + i
    cdef Py_ssize_t a, b
    cdef vec z = splat(0), broken = splat(0), zero = splat(0)
    cdef vec pull = zero, case_pull = zero, control_pull = zero
    cdef vec t, gap, moved, safe, inverse, below, outer, inner, weight = load(tile.weights + i)
    cdef vec per_case = splat(1), per_control = splat(1), cases = zero, controls = zero, people
    cdef bint weighted
    cdef Curve other
    if selected:
        per_case, per_control = load(tile.exponentials + TILE + i), load(tile.exponentials + 2 * TILE + i)
        cases, controls = per_case * own.mean, per_control * (1.0 - own.mean)
    for a in range(1 + 2 * selected, m, 2):
        t = load(tile.values + a * TILE + i)
        other = _curve_at(tile, _model(job, a + 1, logistic), a + 1, i, zero)
        if _model(job, a + 1, logistic) == LOG_BINOMIAL:
            broken = where_less(other.mean, splat(1), broken, splat(NAN))
        weighted = selected and job.predictors[a].weighted
        people = cases + controls if weighted else splat(1)
        gap = (cases if weighted else own.mean) - people * other.mean
        moved = other.weight_slope * gap - people * other.weight * other.slope
        if job.mode == EXPECTED and not selected:
            moved = -other.weight * other.slope
        z = z + t * other.weight * gap
        store(first + a * TILE, other.weight * gap)
        store(first + (a + 1) * TILE, t * moved)
        for b in range(1, a + 1):
            store(second + _pair(a, b), zero)
            store(second + _pair(a + 1, b), zero)
        if weighted:
            case_pull = case_pull + t * other.weight * (1.0 - other.mean)
            control_pull = control_pull + t * other.weight * other.mean
            _cross(second, a, 0, t, &other, per_case * own.slope, (per_case - per_control) * own.slope)
            _cross(second, a, 1, t, &other, cases, cases)
            _cross(second, a, 2, t, &other, zero, controls)
        else:
            pull = pull + t * other.weight
            store(second + _pair(a, 0), other.weight * own.slope)
            store(second + _pair(a + 1, 0), t * other.weight_slope * own.slope)
        store(second + _pair(a + 1, a), moved)
        # The weight's second derivative, times t × gap, is left out: both factors are small at the solution.
        t = t * people
        store(second + _pair(a + 1, a + 1), -t * (2.0 * other.weight_slope * other.slope + other.weight * other.bend))
    if selected:
        store(first + TILE, cases * case_pull)
        store(first + 2 * TILE, -controls * control_pull)
        store(second + _pair(1, 0), per_case * case_pull * own.slope)
        store(second + _pair(1, 1), cases * case_pull)
        store(second + _pair(2, 0), per_control * control_pull * own.slope)
        store(second + _pair(2, 1), zero)
        store(second + _pair(2, 2), -controls * control_pull)
        pull = pull + per_case * case_pull + per_control * control_pull
    store(first, pull * own.slope)
    store(second, pull * own.bend)

    # Owen's pseudo-logarithm continues as a parabola below the floor, where no solution lies.
    safe = vmax(splat(job.floor), 1.0 - z)
    inverse = splat(1.0) / safe
    below = (safe - (1.0 - z)) * inverse
    inner = weight * inverse * (1.0 + below)
    outer = weight * inverse * inverse
    for a in range(m):
        for b in range(a + 1):
            t = outer * load(first + a * TILE) * load(first + b * TILE)
            store(second + _pair(a, b), t + inner * load(second + _pair(a, b)))
    for a in range(m):
        store(first + a * TILE, inner * load(first + a * TILE))
    store(tile.divisors + TILE + i, safe)
    return broken + weight * below * (1.0 + 0.5 * below)


cdef inline void _weigh_row(
    const Job* job, const Tile* tile, Py_ssize_t i, double* totals, Py_ssize_t m, bint logistic, bint selected
) noexcept nogil:
    """For the vector of rows at i, set the objective's derivatives in the m predictors and add to its totals."""
    cdef Curve own = _curve_at(tile, _model(job, 0, logistic), 0, i, load(tile.y + i))
    cdef vec weight = load(tile.weights + i)
    cdef vec bend = -own.weight * own.slope
    cdef Py_ssize_t a, b
    store(tile.divisors + i, own.divisor)
    if m > 1:
        _add(totals, _weigh_constraints(job, tile, i, &own, m, logistic, selected))
    else:
        store(tile.first + i, splat(0))
        store(tile.second + i, splat(0))
    if job.y.width:
        if job.mode == OBSERVED:
            bend = bend + own.weight_slope * own.residual
        _add(totals + LANES, weight * own.pearson)
        weight = weight * job.precision
        _add(totals, weight * own.loglik)
        _add(tile.first + i, weight * own.weight * own.residual)
        _add(tile.second + i, weight * bend)
    if job.mode == OUTER:
        for a in range(m):
            for b in range(a + 1):
                store(tile.second + _pair(a, b) + i, load(tile.first + a * TILE + i) * load(tile.first + b * TILE + i))


cdef inline vec _log_total(const Job* job, const Tile* tile, const double* values, Py_ssize_t count) noexcept nogil:
    """The weighted sum of logarithms. Where the weights are all 1, four vectors share one."""
    cdef vec result = splat(0), four
    cdef Py_ssize_t i = 0
    while not job.weights.width and i + 4 * LANES <= count:
        four = load(values + i) * load(values + i + LANES) * load(values + i + 2 * LANES) * load(values + i + 3 * LANES)
        result, i = result + vlog(four), i + 4 * LANES
    while i < count:
        result, i = result + load(tile.weights + i) * vlog(load(values + i)), i + LANES
    return result


cdef inline void _weigh_rows(
    const Job* job, const Tile* tile, Py_ssize_t count, double* totals, Py_ssize_t m, bint logistic, bint selected
) noexcept nogil:
    """Inlined with constants for the commonest models. `logistic` says that every curve is."""
    cdef Py_ssize_t i = 0
    while i < count:
        _weigh_row(job, tile, i, totals, m, logistic, selected)
        i += LANES
    if job.y.width and _model(job, 0, logistic) == LOGIT:
        _add(totals, -job.precision * _log_total(job, tile, tile.divisors, count))
    if m > 1:
        _add(totals, -_log_total(job, tile, tile.divisors + TILE, count))


cdef inline void _weigh_moments(const Job* job, const Tile* tile, Py_ssize_t i, Py_ssize_t m) noexcept nogil:
    """Weigh the products that `MomentSums` names, at the means y. The first predictor is their slope."""
    cdef vec weight = load(tile.weights + i), y = load(tile.y + i)
    cdef double* second = tile.second + i
    # Once read, a constraint's two predictors make room for its residual and its factor.
    cdef double* values = tile.values + i
    cdef Py_ssize_t a, b
    cdef Curve c
    for a in range(1, m, 2):
        c = _curve_at(tile, job.predictors[a + 1].model, a + 1, i, y)
        store(values + a * TILE, c.weight * c.residual)
        store(values + (a + 1) * TILE, c.weight)
        store(second + _pair(a, 0), weight * c.weight * load(values))
        store(second + _pair(a + 1, a), weight * (c.weight_slope * c.residual - c.weight * c.slope))
        for b in range(1, a + 1, 2):
            store(second + _pair(a, b), weight * c.weight * c.residual * load(values + b * TILE))
            store(
                second + _pair(a + 1, b + 1),
                weight * c.weight * load(tile.variance + i) * load(values + (b + 1) * TILE),
            )


cdef void _load_tile(const Job* job, const Tile* tile, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef const Predictor* p
    cdef Py_ssize_t a, i
    cdef double* values
    cdef double* exponentials
    cdef int model
    cdef Ahead* ahead = tile.ahead if job.mode < MEANS else NULL
    tile.ahead.count = 0
    for a in range(job.n_predictors):
        p, values = job.predictors + a, tile.values + a * TILE
        if p.owns_design:
            copy_tile(&p.design, first, count, tile.columns + p.column * TILE, ahead)
        copy_tile(&p.offset, first, count, values, NULL)
        write_product(
            tile.columns + p.column * TILE, job.point + p.start, p.design.width, count, values, p.offset.width
        )
        model, exponentials, i = p.model, tile.exponentials + a * TILE, 0
        while i < count and model != GAUSSIAN:
            store(exponentials + i, exponential(model, load(values + i)))
            i += LANES
    copy_tile(&job.y, first, count, tile.y, NULL)
    copy_tile(&job.variance, first, count, tile.variance, NULL)
    copy_tile(&job.weights, first, count, tile.weights, NULL)
    for i in range(count, TILE):
        tile.weights[i] = 0


cdef void _add_tile(const Job* job, const Tile* tile, Py_ssize_t count, double* sums) noexcept nogil:
    cdef Py_ssize_t a, b, i = 0, m = job.n_predictors
    cdef bint logistic = job.predictors[0].model == LOGIT and job.predictors[m - 1].model == LOGIT
    cdef const Predictor* p
    cdef const Predictor* q
    cdef double* hessian = sums + (2 + job.size) * LANES
    # A local copy cannot be aliased by the vector stores, so its fields stay in registers.
    cdef Job local_job = job[0]
    cdef Tile local_tile = tile[0]
    if job.mode == MOMENTS:
        while i < count:
            if m == 3:
                _weigh_moments(&local_job, &local_tile, i, 3)
            else:
                _weigh_moments(&local_job, &local_tile, i, m)
            i += LANES
    elif m == 1 and logistic:
        _weigh_rows(&local_job, &local_tile, count, sums, 1, True, False)
    elif m == 1:
        _weigh_rows(&local_job, &local_tile, count, sums, 1, False, False)
    elif m == 3 and logistic:
        _weigh_rows(&local_job, &local_tile, count, sums, 3, True, False)
    elif m == 3:
        _weigh_rows(&local_job, &local_tile, count, sums, 3, False, False)
    elif job.predictors[1].model == POISSON:
        _weigh_rows(&local_job, &local_tile, count, sums, m, False, True)
    else:
        _weigh_rows(&local_job, &local_tile, count, sums, m, False, False)
    for a in range(job.n_predictors):
        p = job.predictors + a
        if not all_zero(tile.first + a * TILE, count):
            add_cross_products(
                tile.columns + p.column * TILE, p.design.width, tile.ones, 1, tile.first + a * TILE, count,
                sums + (2 + p.start) * LANES, 1, tile.ahead,
            )
        for b in range(a + 1):
            q = job.predictors + b
            # Many pairs vanish where the multipliers are zero.
            if all_zero(tile.second + _pair(a, b), count):
                continue
            add_cross_products(
                tile.columns + p.column * TILE, p.design.width, tile.columns + q.column * TILE, q.design.width,
                tile.second + _pair(a, b), count, hessian + (p.start * job.size + q.start) * LANES, job.size,
                tile.ahead,
            )


cdef void _write_tile(
    const Job* job, const Tile* tile, Py_ssize_t count, double* out, Py_ssize_t stride
) noexcept nogil:
    """Write each predictor's mean as a column of `out`. For CURVES, the one predictor's slope and variance follow."""
    cdef Py_ssize_t a, i
    cdef double* values
    cdef int model
    cdef Curve c
    for a in range(job.n_predictors):
        values, model, i = tile.values + a * TILE, job.predictors[a].model, 0
        while i < count and (model != GAUSSIAN or job.mode == CURVES):
            c = _curve_at(tile, model, a, i, splat(0))
            store(values + i, c.mean)
            if job.mode == CURVES:
                store(tile.first + i, c.slope)
                store(tile.variance + i, c.slope / (c.weight * job.precision))
            i += LANES
        memcpy(out + a * stride, values, count * sizeof(double))
    if job.mode == CURVES:
        memcpy(out + stride, tile.first, count * sizeof(double))
        memcpy(out + 2 * stride, tile.variance, count * sizeof(double))


cdef void _collect(const Job* job, const double* sums, double* out) noexcept nogil:
    """Add up the lanes, and fill the Hessian from the triangles that were summed."""
    cdef Py_ssize_t a, b, i, j, row, column, size = job.size
    cdef const Predictor* p
    cdef const Predictor* q
    cdef double value
    for i in range(2 + size):
        out[i] = total(load(sums + i * LANES))
    sums, out = sums + (2 + size) * LANES, out + 2 + size
    for a in range(job.n_predictors):
        for b in range(a + 1):
            p, q = job.predictors + a, job.predictors + b
            for i in range(p.design.width):
                for j in range(q.design.width):
                    row, column = (j, i) if p.column == q.column and j > i else (i, j)
                    value = total(load(sums + ((p.start + row) * size + q.start + column) * LANES))
                    out[(p.start + i) * size + q.start + j] = value
                    out[(q.start + j) * size + p.start + i] = value


cdef int _run_chunk(const Job* job, Py_ssize_t first, Py_ssize_t stop, double* out, Py_ssize_t stride) noexcept nogil:
    """Return 1 if memory ran out."""
    cdef Py_ssize_t i, count, m = job.n_predictors
    cdef bint summing = job.mode < MEANS
    cdef Py_ssize_t tile_size = (job.n_columns + 6 + 3 * m) * TILE + summing * _pair(m, 0)
    cdef void* memory = calloc(tile_size + (1 + summing * (2 + job.size + job.size * job.size)) * LANES, sizeof(double))
    cdef Ahead ahead = Ahead(<const double**>calloc(job.n_columns + 1, sizeof(double*)), 0)
    cdef Tile tile
    if memory == NULL or ahead.columns == NULL:
        free(memory)
        free(ahead.columns)
        return 1
    tile.ahead = &ahead
    # Aligned, so that no vector straddles two cache lines.
    tile.columns = <double*>((<size_t>memory + 8 * LANES - 1) // (8 * LANES) * (8 * LANES))
    tile.y = tile.columns + job.n_columns * TILE
    tile.weights = tile.y + TILE
    tile.variance = tile.weights + TILE
    tile.ones = tile.variance + TILE
    tile.divisors = tile.ones + TILE
    tile.values = tile.divisors + 2 * TILE
    tile.exponentials = tile.values + m * TILE
    tile.first = tile.exponentials + m * TILE
    tile.second = tile.first + m * TILE
    for i in range(TILE):
        tile.ones[i] = tile.weights[i] = 1
    while first < stop:
        count = min(<Py_ssize_t>TILE, stop - first)
        _load_tile(job, &tile, first, count)
        if summing:
            _add_tile(job, &tile, count, tile.columns + tile_size)
        else:
            _write_tile(job, &tile, count, out + first, stride)
        first += count
    if summing:
        _collect(job, tile.columns + tile_size, out)
    free(memory)
    free(ahead.columns)
    return 0


cdef Columns _matrix(const double[:, :] array, Py_ssize_t n_rows) except *:
    if not array.shape[1]:
        return Columns(NULL, 0, 0, 0)
    if array.shape[0] < n_rows:
        raise ValueError(f"A column has {array.shape[0]} values for {n_rows} rows.")
    return Columns(<const char*>&array[0, 0], array.strides[0], array.strides[1], array.shape[1])


cdef Columns _vector(const double[:] array, Py_ssize_t n_rows) except *:
    return Columns(NULL, 0, 0, 0) if array is None else _matrix(array[:, None], n_rows)


def run_chunks(
    list predictors, const double[::1] point, const double[:] y, const double[:] weights, const double[:] variance,
    double precision, double floor, int mode, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t chunk, double[:, ::1] out,
    int n_threads,
):
    """Fill a row of `out` for each `chunk` rows: objective, Pearson's statistic, gradient, Hessian.

    For MEANS and CURVES, `out` has a column for each row of the data instead.
    A predictor is (design, offset, model, weighted), its design being None where it is the previous one's.
    """
    cdef Py_ssize_t a, c, m = len(predictors), n_chunks = (stop - first + chunk - 1) // chunk
    cdef int failures = 0
    cdef Predictor* p
    cdef Job job
    job.n_predictors, job.n_columns, job.size = m, 0, 0
    job.y, job.weights, job.variance = _vector(y, stop), _vector(weights, stop), _vector(variance, stop)
    job.point = &point[0] if point.shape[0] else NULL
    job.precision, job.floor, job.mode = precision, floor, mode
    job.predictors = <Predictor*>calloc(m, sizeof(Predictor))
    if job.predictors == NULL:
        raise MemoryError
    try:
        for a in range(m):
            p = job.predictors + a
            design, offset, p.model, p.weighted = predictors[a]
            p.owns_design, p.offset, p.start = design is not None, _vector(offset, stop), job.size
            if p.owns_design:
                p.design, p.column = _matrix(design, stop), job.n_columns
                job.n_columns += p.design.width
            else:
                p.design, p.column = (p - 1).design, (p - 1).column
            job.size += p.design.width
        if job.size != point.shape[0]:
            raise ValueError(f"The model has {job.size} parameters, not {point.shape[0]}.")
        for c in prange(n_chunks, nogil=True, num_threads=n_threads, schedule="guided"):
            failures += _run_chunk(
                &job, first + c * chunk, min(stop, first + (c + 1) * chunk), &out[c * (mode < MEANS), 0], out.shape[1]
            )
    finally:
        free(job.predictors)
    if failures:
        raise MemoryError(f"No memory for the derivatives of a model with {job.size} parameters.")
