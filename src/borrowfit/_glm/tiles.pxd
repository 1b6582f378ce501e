# Linear algebra on a tile: up to TILE rows, stored by column so that a vector holds LANES rows.

from borrowfit._native.simd cimport LANES, load, prefetch, splat, store, total, vabs, vec

cdef enum:
    TILE = 128

cdef struct Columns:
    const char* data
    Py_ssize_t row_stride, column_stride, width  # strides count bytes


cdef inline void copy_tile(const Columns* source, Py_ssize_t first, Py_ssize_t count, double* tile) noexcept nogil:
    """Copy `count` rows, and repeat the last one to fill its vector: zeros could lie outside a link's domain."""
    cdef Py_ssize_t i, j, stride = source.row_stride
    cdef const char* column
    for j in range(source.width):
        column = source.data + first * stride + j * source.column_stride
        if stride == sizeof(double) and count == TILE:
            for i in range(TILE // LANES):
                store(tile + i * LANES, load(<const double*>column + i * LANES))
            # The next tile arrives while this one is worked on.
            for i in range(TILE // 8):
                prefetch(column + 8 * (TILE + 8 * i))
        elif stride == 0 and count == TILE:
            for i in range(TILE // LANES):
                store(tile + i * LANES, splat((<const double*>column)[0]))
        else:
            for i in range(count):
                tile[i] = (<const double*>(column + i * stride))[0]
        for i in range(count, (count + LANES - 1) // LANES * LANES):
            tile[i] = tile[count - 1]
        tile += TILE


cdef inline bint all_zero(const double* values, Py_ssize_t count) noexcept nogil:
    cdef vec size = splat(0)
    cdef Py_ssize_t i = 0
    if values[0] != 0:
        return False
    while i < count:
        size = size + vabs(load(values + i))
        i += LANES
    return total(size) == 0


cdef inline void write_product(
    const double* tile, const double* coef, Py_ssize_t width, Py_ssize_t count, double* out, bint add
) noexcept nogil:
    """out = tile @ coef, or out += it. Eight vectors at a time keep the multipliers busy."""
    cdef Py_ssize_t j, i = 0
    cdef vec[8] values
    cdef int v
    while i < count:
        for v in range(8):
            values[v] = load(out + i + v * LANES) if add else splat(0)
        for j in range(width):
            for v in range(8):
                values[v] = values[v] + load(tile + j * TILE + i + v * LANES) * coef[j]
        for v in range(8):
            store(out + i + v * LANES, values[v])
        i += 8 * LANES


cdef inline void _add_block(
    const double* a, const double* b, const double* weight, Py_ssize_t count, double* sums, Py_ssize_t stride,
    int height, int width,
) noexcept nogil:
    # Inlined with a constant shape of at most 4 by 3, which fills AVX2's sixteen registers.
    cdef vec[4][3] block
    cdef vec[3] weighted
    cdef Py_ssize_t row = 0
    cdef int i, j
    for i in range(height):
        for j in range(width):
            block[i][j] = splat(0)
    while row < count:
        for j in range(width):
            weighted[j] = load(weight + row) * load(b + j * TILE + row)
        for i in range(height):
            for j in range(width):
                block[i][j] = block[i][j] + load(a + i * TILE + row) * weighted[j]
        row += LANES
    for i in range(height):
        for j in range(width):
            store(sums + (i * stride + j) * LANES, load(sums + (i * stride + j) * LANES) + block[i][j])


cdef inline void _add_strip(
    const double* a, const double* b, const double* weight, Py_ssize_t count, double* sums, Py_ssize_t stride,
    int height, Py_ssize_t width,
) noexcept nogil:
    while width >= 3:
        _add_block(a, b, weight, count, sums, stride, height, 3)
        b, sums, width = b + 3 * TILE, sums + 3 * LANES, width - 3
    if width == 2:
        _add_block(a, b, weight, count, sums, stride, height, 2)
    elif width == 1:
        _add_block(a, b, weight, count, sums, stride, height, 1)


cdef inline void add_cross_products(
    const double* a, Py_ssize_t height, const double* b, Py_ssize_t width, const double* weight, Py_ssize_t count,
    double* sums, Py_ssize_t stride,
) noexcept nogil:
    """Add a' diag(weight) b, lane by lane, to a matrix of vectors. Where a is b, only the lower triangle is sure."""
    cdef Py_ssize_t i = 0, step, reach
    while i < height:
        step = 4 if height - i >= 4 else 2 if height - i >= 2 else 1
        reach = i + step if a == b else width
        if step == 4:
            _add_strip(a + i * TILE, b, weight, count, sums + i * stride * LANES, stride, 4, reach)
        elif step == 2:
            _add_strip(a + i * TILE, b, weight, count, sums + i * stride * LANES, stride, 2, reach)
        else:
            _add_strip(a + i * TILE, b, weight, count, sums + i * stride * LANES, stride, 1, reach)
        i += step
