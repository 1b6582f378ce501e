"""Local polynomial fits from kernel moments, with a bound on how far the moments' errors move each fit.

With φ the powers of z, M = Σ K φφᵀ / Σ K and t = Σ K φ y / Σ K, the fit is vᵀt where M v = e₀. A lane holds one target.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport NAN
from libc.stdint cimport int32_t, uint8_t

from borrowfit._native.simd cimport LANES, lane, load, splat, store, vabs, vec, vmax, vmin, where_less

cdef enum:
    CHUNK = 512

cdef struct Problem:
    Py_ssize_t k, moments, responses, stride, width, results_stride
    const double* values
    const double* error
    const double* mass  # NULL where the path does not give it
    const double* log_scale
    const int32_t* products  # the moment that is each entry of M
    const double* floors
    const double* error_roots  # the error in M[a, b] is within error × error_roots[a] × error_roots[b]
    const double* middles  # each response is middle + span × its weight column, which lies within ±1/2
    const double* spans
    double max_inflation, tol


cdef inline vec fetch(const double* row, Py_ssize_t count) noexcept nogil:
    cdef double lanes[LANES]
    cdef Py_ssize_t i
    if count == LANES:
        return load(row)
    for i in range(LANES):
        lanes[i] = row[min(i, count - 1)]
    return load(lanes)


cdef inline void put(const Problem* s, double* results, Py_ssize_t column, vec value, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    if count == LANES:
        store(results + column * s.results_stride, value)
    else:
        for i in range(count):
            results[column * s.results_stride + i] = lane(value, i)


cdef inline vec apply_inverse(
    const Problem* s, Py_ssize_t k, const vec* rows, const vec* inverse_pivots, const vec* right, vec* out
) noexcept nogil:
    """Solve M out = right, and return the size of `out` in the units of the errors."""
    cdef Py_ssize_t a, b
    cdef vec part, size = splat(0)
    for a in range(k):
        part = right[a]
        for b in range(a):
            part += rows[a * k + b] * right[b]
        out[a] = part = part * inverse_pivots[a]
        for b in range(a):
            out[b] += rows[a * k + b] * part
    for a in range(k):
        size += vabs(out[a]) * s.error_roots[a]
    return size


cdef inline void solve_lanes(
    const Problem* s, Py_ssize_t k, Py_ssize_t at, Py_ssize_t count, vec* scratch, double* results, uint8_t* kept
) noexcept nogil:
    cdef vec* rows = scratch  # the unit lower triangle R with R M Rᵀ diagonal, and on its diagonal the ridge
    cdef vec* inverse_pivots = rows + k * k
    cdef vec* right = inverse_pivots + k
    cdef vec* v = right + k
    cdef vec* beta = v + k
    cdef vec total = fetch(s.values + at, count), per_total, error, pivot, floor, part, spread
    cdef vec second_order = splat(1), worst = splat(0), v_size, beta_size, blend, steepness, bound, fit
    cdef double root = s.error_roots[0]
    cdef Py_ssize_t a, b, c, response
    per_total = splat(1) / total
    if s.mass != NULL:
        per_total = where_less(fetch(s.mass + at, count) * 1e-13, vabs(total), per_total, splat(NAN))
    error = fetch(s.error + at, count) * vabs(per_total)

    inverse_pivots[0] = splat(1)
    for a in range(1, k):
        for b in range(a + 1):
            right[b] = fetch(s.values + s.products[a * k + b] * s.stride + at, count) * per_total
            rows[a * k + b] = splat(0)
        pivot = right[a]
        for b in range(a):
            part = right[b]
            for c in range(b):
                part += rows[b * k + c] * right[c]
            spread = part * inverse_pivots[b]
            pivot -= spread * part
            rows[a * k + b] -= spread
            for c in range(b):
                rows[a * k + c] -= spread * rows[b * k + c]
        # A direction in which the window holds no spread, as on tied values, gets a ridge and so drops out.
        floor = vmax(right[a] * 1e-9, splat(s.floors[a]))
        inverse_pivots[a] = splat(1) / vmax(pivot, floor)
        rows[a * k + a] = vmax(floor - pivot, splat(0))
        spread = splat(s.error_roots[a])
        for b in range(a):
            spread += vabs(rows[a * k + b]) * s.error_roots[b]
        spread = spread * spread * error
        second_order += spread / vmax(pivot - spread, floor)

    for a in range(k):
        right[a] = splat(a == 0)
    v_size = apply_inverse(s, k, rows, inverse_pivots, right, v)
    # v[0] is 1 plus the squared Mahalanobis distance from the window's centre of mass to the target.
    blend, steepness = splat(1), splat(0)
    if k > 1:
        part = splat(1) / v[0]
        blend = vmin(splat(1), part * s.max_inflation)
        blend = where_less(splat(0), blend, blend * blend, splat(0))
        steepness = where_less(part * s.max_inflation, splat(2), blend * part * 2.0, splat(0))

    for response in range(s.responses):
        for a in range(k):
            right[a] = fetch(s.values + (s.moments + response * k + a) * s.stride + at, count) * per_total
        beta_size = apply_inverse(s, k, rows, inverse_pivots, right, beta)
        part = where_less(splat(0), blend, beta[0] - right[0], splat(0))
        fit = right[0] + blend * part
        put(s, results, response, fit * s.spans[response] + s.middles[response], count)
        bound = blend * v_size * (beta_size + 0.5 * root) + (1.0 - blend) * (vabs(right[0]) + 0.5) * (root * root)
        bound += steepness * vabs(part) * v_size * (v_size + root)
        worst = vmax(worst, bound)
    # Dividing by the total's lower bound is only sound while that is positive.
    worst = where_less(error * (root * root), splat(0.1), worst * error * second_order * 1.2, splat(NAN))
    for a in range(count):
        kept[a] = lane(worst, a) <= s.tol

    if s.width > s.responses:
        results += s.responses * s.results_stride
        put(s, results, 0, total, count)
        put(s, results, 1, fetch(s.log_scale + at, count) if s.log_scale != NULL else splat(0), count)
        put(s, results, 2, where_less(splat(0), blend, blend * (v[0] - 1.0), splat(0)) + 1.0, count)
    if s.width > s.responses + 3:
        put(s, results, 3, blend, count)
        put(s, results, 4, right[0], count)
        part = v[0]
        for a in range(1, k):
            part -= rows[a * k + a] * v[a] * v[a]
        put(s, results, 5, where_less(splat(0), blend, part, splat(1)), count)
        for a in range(k):
            put(s, results, 6 + a, where_less(splat(0), blend, v[a], splat(a == 0)), count)
            if s.width > s.responses + 6 + k:
                put(s, results, 6 + k + a, where_less(splat(0), blend, beta[a], splat(0)), count)


cdef inline void solve_fixed(
    const Problem* s, Py_ssize_t k, Py_ssize_t start, Py_ssize_t stop, vec* scratch, double* results, uint8_t* kept
) noexcept nogil:
    while start + LANES <= stop:
        solve_lanes(s, k, start, LANES, scratch, results + start, kept + start)
        start += LANES
    if start < stop:
        solve_tail(s, start, stop - start, scratch, results + start, kept + start)


cdef void solve_tail(
    const Problem* s, Py_ssize_t at, Py_ssize_t count, vec* scratch, double* results, uint8_t* kept
) noexcept nogil:
    solve_lanes(s, s.k, at, count, scratch, results, kept)


cdef void solve_chunk(
    Problem s, Py_ssize_t start, Py_ssize_t stop, vec* scratch, double* results, uint8_t* kept
) noexcept nogil:
    # Small systems stay in registers.
    cdef vec small[21]
    if s.k == 1:
        solve_fixed(&s, 1, start, stop, small, results, kept)
    elif s.k == 3:
        solve_fixed(&s, 3, start, stop, small, results, kept)
    else:
        solve_fixed(&s, s.k, start, stop, scratch, results, kept)


def solve(
    sums, const int32_t[:, ::1] products, const double[::1] floors, const double[::1] error_roots,
    const double[::1] middles, const double[::1] spans, double max_inflation, double tol, double[:, ::1] scratch,
    double[:, :] results, uint8_t[::1] kept,
):
    """Write each response's fit, and flag the targets where all are within `tol`.

    `results` is stored by column. Any further ones get three, seven or all of the fields after `fits` in `Details`.
    `scratch` has 8 k (k + 4) doubles for each thread.
    """
    cdef const double[:, ::1] values = sums.values
    cdef const double[::1] error = sums.error, mass = sums.mass, log_scale = sums.log_scale
    cdef Py_ssize_t k = products.shape[0], responses = spans.shape[0], m = values.shape[1], start, chunk = CHUNK
    cdef int threads = scratch.shape[0]
    cdef Problem s = Problem(
        k=k, moments=values.shape[0] - responses * k, responses=responses, stride=m, width=results.shape[1],
        values=&values[0, 0], error=&error[0], mass=NULL, log_scale=NULL, products=&products[0, 0], floors=&floors[0],
        results_stride=results.strides[1] // 8,
        error_roots=&error_roots[0], middles=&middles[0], spans=&spans[0], max_inflation=max_inflation, tol=tol,
    )
    if log_scale is not None:
        s.mass, s.log_scale = &mass[0], &log_scale[0]
    for start in prange(0, m, chunk, nogil=True, num_threads=threads, schedule="static"):
        solve_chunk(s, start, min(m, start + chunk), <vec*>&scratch[threadid(), 0], &results[0, 0], &kept[0])
