"""The integral of f(t) f(scale t + shift) for a piecewise polynomial f: both integrals in ρ(r) take this form."""

from cython.parallel cimport prange

from borrowfit._native.simd cimport LANES, load, splat, total, vec, vmax, vmin

# Chebyshev terms per piece, and Gauss nodes: enough to integrate a product of two pieces exactly. A multiple of LANES.
cdef enum:
    TERMS = 16

ORDER = TERMS


cdef inline vec piece_at(const double* edges, const double* series, Py_ssize_t piece, vec t) noexcept nogil:
    cdef vec u = (t - edges[piece]) * (2 / (edges[piece + 1] - edges[piece])) - 1
    # Rounding in t can fall far outside a piece that closes in on a jump.
    u = vmax(vmin(u, splat(1)), splat(-1))
    cdef vec last = splat(0), before = splat(0), current
    cdef int term
    for term in range(TERMS - 1, 0, -1):
        current = 2 * u * last + (series[piece * TERMS + term] - before)
        before = last
        last = current
    return u * last + (series[piece * TERMS] - before)


cdef double overlap(
    const double* edges, const double* series, Py_ssize_t pieces, const double* nodes, const double* weights,
    double scale, double shift,
) noexcept nogil:
    # Walk the two factors' pieces together, so that each interval holds one polynomial of each.
    cdef Py_ssize_t i = 0, j = 0, block
    cdef double start = max(edges[0], (edges[0] - shift) / scale), stop, half
    cdef vec t, product, result = splat(0)
    while i < pieces and j < pieces:
        stop = min(edges[i + 1], (edges[j + 1] - shift) / scale)
        if stop > start:
            half = (stop - start) / 2
            for block in range(TERMS // LANES):
                t = (load(nodes + block * LANES) + 1) * half + start
                product = piece_at(edges, series, i, t) * piece_at(edges, series, j, t * scale + shift)
                result = result + product * load(weights + block * LANES) * half
            start = stop
        if stop == edges[i + 1]:
            i += 1
        else:
            j += 1
    return total(result)


def overlaps(
    const double[::1] edges, const double[:, ::1] series, const double[::1] nodes, const double[::1] weights,
    const double[::1] scales, const double[::1] shifts, double[::1] out, int n_threads,
):
    """f is zero outside `edges`, with a row of `series` between each pair. Scales are positive."""
    cdef Py_ssize_t k
    for k in prange(out.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=16):
        out[k] = overlap(&edges[0], &series[0, 0], series.shape[0], &nodes[0], &weights[0], scales[k], shifts[k])
