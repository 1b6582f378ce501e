"""Bilinear forms in a matrix of kernel moments that differs from target to target."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t

from borrowfit._native.simd cimport LANES, load, splat, store, vabs, vec, where_less


cdef inline void form_lanes(
    const double* values, const double* left, const double* right, Py_ssize_t m, const int32_t* products,
    const double* roots, Py_ssize_t k, double* forms, double* sizes,
) noexcept nogil:
    cdef vec form = splat(0), left_size = splat(0), right_size = splat(0), weight
    cdef Py_ssize_t a, b
    for a in range(k):
        left_size += vabs(load(left + a * m)) * roots[a]
        right_size += vabs(load(right + a * m)) * roots[a]
        for b in range(k):
            weight = load(left + a * m) * load(right + b * m)
            # Far from the data the higher moments overflow, and have no weight.
            form += where_less(splat(0), vabs(weight), weight * load(values + products[a * k + b] * m), splat(0))
    store(forms, form)
    store(sizes, left_size * right_size)


def bilinear(
    const double[:, ::1] values, const int32_t[:, ::1] products, const double[::1] roots, const double[:, ::1] left,
    const double[:, ::1] right, double[::1] forms, double[::1] sizes, int threads,
):
    """Write Σ left[a] right[b] values[products[a, b]], and the same with |left|, |right| and roots[a] roots[b].

    Each column is one target, and there are at least 8.
    """
    cdef Py_ssize_t m = values.shape[1], k = products.shape[0], start, lanes = LANES
    for start in prange(0, m - lanes, lanes, nogil=True, num_threads=threads, schedule="static"):
        form_lanes(
            &values[0, start], &left[0, start], &right[0, start], m, &products[0, 0], &roots[0], k, &forms[start],
            &sizes[start],
        )
    start = m - lanes
    form_lanes(
        &values[0, start], &left[0, start], &right[0, start], m, &products[0, 0], &roots[0], k, &forms[start],
        &sizes[start],
    )
