"""The loops of `arrays`."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cython.parallel cimport prange

from borrowfit._native.simd cimport prefetch

cdef enum:
    CHUNK = 4096
    WAYS = 16  # separate sums, which the compiler turns into vectors
    AHEAD = 24  # rows, about the time that memory takes to answer

cdef struct Column:
    const double* values
    Py_ssize_t step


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
            prefetch(values + (i + count) * step)


def copy(list columns, double[:, :] out, const double[::1] centres, const double[::1] scales, int threads):
    """All columns of a chunk in turn, so that rows which are stored together are written while in cache."""
    cdef Py_ssize_t start, j, n = out.shape[0], width = out.shape[1], out_step = out.strides[0] // 8
    cdef Py_ssize_t chunk = max(128, CHUNK // width)
    cdef const double[:] column
    cdef Column* sources = <Column*>PyMem_Malloc(width * sizeof(Column))
    if sources == NULL:
        raise MemoryError
    try:
        for j in range(width):
            column = columns[j]
            sources[j] = Column(&column[0], column.strides[0] // 8)
        for start in prange(0, n, chunk, nogil=True, num_threads=threads, schedule="static"):
            for j in range(width):
                copy_chunk(
                    sources[j].values + start * sources[j].step, sources[j].step, &out[start, j], out_step,
                    min(chunk, n - start), centres[j], scales[j],
                )
    finally:
        PyMem_Free(sources)


def add_by_group(const Py_ssize_t[::1] groups, const double[:, :] rows, double[:, ::1] totals):
    cdef Py_ssize_t i, j, n = rows.shape[0], width = rows.shape[1], step = rows.strides[1] // 8
    cdef double* total
    cdef const double* row
    with nogil:
        for i in range(n):
            total, row = &totals[groups[min(i + AHEAD, n - 1)], 0], &rows[i, 0]
            prefetch(total)
            prefetch(total + width - 1)
            total = &totals[groups[i], 0]
            for j in range(width):
                total[j] += row[j * step]
