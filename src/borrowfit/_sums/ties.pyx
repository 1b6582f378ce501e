"""Find repeated rows by hashing."""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy


cdef inline uint64_t row_hash(const double* row, Py_ssize_t d) noexcept nogil:
    cdef uint64_t code = 0, bits
    cdef Py_ssize_t axis
    cdef double value
    for axis in range(d):
        value = row[axis] + 0.0  # so that −0 hashes like 0
        memcpy(&bits, &value, 8)
        # Whole numbers differ only in their top bits, which a product alone would not carry downwards.
        code = (code ^ bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL
        code ^= code >> 29
    return code >> 20


def number_rows(const double[:, ::1] points, int32_t[::1] table, double[:, ::1] distinct, int32_t[::1] numbers):
    """Copy each row to `distinct` when it first appears, and write its place there to `numbers`.

    Return how many there are, or −1 if they do not fit. `table` comes zeroed, its size a power of two above that.
    """
    cdef Py_ssize_t i, axis, count = 0, d = points.shape[1]
    cdef uint64_t slot, mask = table.shape[0] - 1
    cdef bint same
    with nogil:
        for i in range(points.shape[0]):
            slot = row_hash(&points[i, 0], d) & mask
            while table[slot]:
                same = True
                for axis in range(d):
                    same &= distinct[table[slot] - 1, axis] == points[i, axis]
                if same:
                    break
                slot = (slot + 1) & mask
            if not table[slot]:
                if count == distinct.shape[0]:
                    count = -1
                    break
                memcpy(&distinct[count, 0], &points[i, 0], d * sizeof(double))
                count += 1
                table[slot] = <int32_t>count
            numbers[i] = table[slot] - 1
    return count
