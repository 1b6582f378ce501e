"""Single passes over columns, which NumPy would make several of, on one thread."""

from cython.parallel cimport prange
from libc.math cimport INFINITY, exp
from libc.stdint cimport int64_t, uint8_t

from borrowfit._native.simd cimport LANES, lane, load, splat, vec, vmax, vmin


cdef void summarise_rows(
    const double* data, Py_ssize_t n, Py_ssize_t d, const double* centre, const double* scale, double* out
) noexcept nogil:
    # LANES rows are d vectors, and in each of those a lane always holds the same column.
    cdef Py_ssize_t v, i, k, column, whole = n // LANES
    cdef vec low, high, first, second, x, shift, factor
    cdef double lanes[2][LANES]
    cdef double value
    for column in range(d):
        out[column], out[d + column], out[2 * d + column], out[3 * d + column] = INFINITY, -INFINITY, 0, 0
        for i in range(whole * LANES, n):
            value = data[i * d + column]
            out[column], out[d + column] = min(out[column], value), max(out[d + column], value)
            value = (value - centre[column]) * scale[column]
            out[2 * d + column] += value
            out[3 * d + column] += value * value
    for v in range(d):
        for k in range(LANES):
            lanes[0][k], lanes[1][k] = centre[(v * LANES + k) % d], scale[(v * LANES + k) % d]
        shift, factor = load(lanes[0]), load(lanes[1])
        low, high, first, second = splat(INFINITY), splat(-INFINITY), splat(0), splat(0)
        for i in range(whole):
            x = load(data + (i * d + v) * LANES)
            low, high = vmin(x, low), vmax(x, high)
            x = (x - shift) * factor
            first += x
            second += x * x
        for k in range(LANES):
            column = (v * LANES + k) % d
            out[column], out[d + column] = min(out[column], lane(low, k)), max(out[d + column], lane(high, k))
            out[2 * d + column] += lane(first, k)
            out[3 * d + column] += lane(second, k)


def summarise(
    const double[:, ::1] data, const double[::1] centre, const double[::1] scale, Py_ssize_t chunk,
    double[:, :, ::1] out, int threads,
):
    """For each chunk of rows: the minimum, maximum, and sums of (x − centre) * scale and its square, by column."""
    cdef Py_ssize_t i, n = data.shape[0]
    for i in prange(out.shape[0], nogil=True, num_threads=threads, schedule="static"):
        summarise_rows(
            &data[i * chunk, 0], min(chunk, n - i * chunk), data.shape[1], &centre[0], &scale[0], &out[i, 0, 0]
        )


cdef void unscale_rows(
    const double* values, Py_ssize_t stride, Py_ssize_t width, const double* error, const double* mass, double per_mass,
    const double* log_scale, Py_ssize_t count, double* out, uint8_t* kept,
) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(count):
        kept[i] = error[i] <= mass[i] * per_mass
    if width == 2:
        for i in range(count):
            out[2 * i], out[2 * i + 1] = values[i], values[stride + i]
    else:
        for k in range(width):
            for i in range(count):
                out[i * width + k] = values[k * stride + i]
    for i in range(count if log_scale != NULL else 0):
        if log_scale[i] != 0:
            for k in range(width):
                out[i * width + k] *= exp(log_scale[i])


def unscale(sums, double tol, Py_ssize_t constant, double size, double[:, ::1] out, uint8_t[::1] kept, int threads):
    """Write the sums by target, flagging those whose error is within `tol` of the mass.

    Where output `constant` is a column of weights all `size`, that gives the mass, to within the error.
    """
    cdef const double[:, ::1] values = sums.values
    cdef const double[::1] error = sums.error, log_scale = sums.log_scale
    cdef const double[::1] mass = sums.mass if constant < 0 else sums.values[constant]
    cdef double per_mass = tol / sums.output_error.max() / (1 if constant < 0 else size * (1 + tol))
    cdef Py_ssize_t i, m = out.shape[0], chunk = 512
    for i in prange(0, m, chunk, nogil=True, num_threads=threads, schedule="static"):
        unscale_rows(
            &values[0, i], m, out.shape[1], &error[i], &mass[i], per_mass,
            &log_scale[i] if log_scale is not None else NULL, min(chunk, m - i), &out[i, 0], &kept[i],
        )


def scatter(
    const double[:, :] results, const uint8_t[::1] kept, const int64_t[::1] rows, double[:, :] out,
    uint8_t[::1] done, int threads,
):
    """Move the kept results to their rows."""
    cdef Py_ssize_t i, k
    for i in prange(rows.shape[0], nogil=True, num_threads=threads, schedule="static"):
        if kept[i]:
            done[rows[i]] = 1
            for k in range(out.shape[1]):
                out[rows[i], k] = results[i, k]
