"""The loops of `arrays`."""

from cython.parallel cimport prange

cdef enum:
    CHUNK = 4096
    WAYS = 16  # separate sums, which the compiler turns into vectors


cdef double chunk_total(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double sums[WAYS]
    cdef double total = 0
    cdef Py_ssize_t i, k
    for k in range(WAYS):
        sums[k] = 0
    for i in range(count // WAYS):
        for k in range(WAYS):
            sums[k] += values[i * WAYS + k]
    for i in range(count // WAYS * WAYS, count):
        total += values[i]
    for k in range(WAYS):
        total += sums[k]
    return total


def total(const double[::1] values, int threads):
    cdef Py_ssize_t start, n = values.shape[0], chunk = CHUNK
    cdef double result = 0
    for start in prange(0, n, chunk, nogil=True, num_threads=threads, schedule="static"):
        result += chunk_total(&values[start], min(chunk, n - start))
    return result


cdef void copy_chunk(
    const double* values, Py_ssize_t step, double* out, Py_ssize_t out_step, Py_ssize_t count, double centre,
    double scale,
) noexcept nogil:
    cdef Py_ssize_t i
    if step == 1 and out_step == 1:
        for i in range(count):
            out[i] = (values[i] - centre) * scale
    else:
        for i in range(count):
            out[i * out_step] = (values[i * step] - centre) * scale


def copy(const double[:] values, double[:] out, double centre, double scale, int threads):
    cdef Py_ssize_t start, n = values.shape[0], chunk = CHUNK
    cdef Py_ssize_t step = values.strides[0] // 8, out_step = out.strides[0] // 8
    for start in prange(0, n, chunk, nogil=True, num_threads=threads, schedule="static"):
        copy_chunk(&values[start], step, &out[start], out_step, min(chunk, n - start), centre, scale)
