# Linear algebra on a tile: up to TILE rows, stored by column so that a vector holds LANES rows.

from borrowfit._native.simd cimport LANES, load, prefetch, splat, store, vec

cdef extern from *:
    """
    #ifdef __AVX2__
    #define held(v) __extension__({ vec held_ = (v); __asm__("" : "+v"(held_)); held_; })
    #else
    #define held(v) (v)
    #endif
    """
    # Keeps a vector in a register, which the compiler would otherwise load afresh for each use.
    vec held(vec v) noexcept nogil

cdef enum:
    TILE = 128  # rows: a kilobyte a column, so that a tile stays in cache, and whole runs of eight vectors
    NARROW = 8  # columns, up to which the next tile can be asked for all at once

# The next tile's columns that are still to be fetched, one during each block of cross-products.
cdef struct Ahead:
    const double** columns
    Py_ssize_t count

cdef struct Columns:
    const char* data
    Py_ssize_t row_stride, column_stride, width  # strides count bytes


cdef inline void copy_tile(
    const Columns* source, Py_ssize_t first, Py_ssize_t count, double* tile, Ahead* ahead
) noexcept nogil:
    """Copy `count` rows, and repeat the last one to fill its vector: zeros could lie outside a link's domain."""
    cdef Py_ssize_t i, j, stride = source.row_stride
    cdef const char* column
    for j in range(source.width):
        column = source.data + first * stride + j * source.column_stride
        if stride == sizeof(double) and count == TILE:
            for i in range(TILE // LANES):
                store(tile + i * LANES, load(<const double*>column + i * LANES))
            # The next tile arrives while this one is worked on.
            if ahead != NULL and source.width > NARROW:
                ahead.columns[ahead.count] = <const double*>column + TILE
                ahead.count += 1
            else:
                for i in range(TILE // 8):
                    prefetch(column + 8 * (TILE + 8 * i))
        elif stride == 0 and count == TILE:
            for i in range(TILE // LANES):
                store(tile + i * LANES, splat((<const double*>column)[0]))
        else:
            for i in range(count):
                tile[i] = (<const double*>(column + i * stride))[0]
                prefetch(column + (i + TILE) * stride)
        for i in range(count, (count + LANES - 1) // LANES * LANES):
            tile[i] = tile[count - 1]
        tile += TILE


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
    Ahead* ahead, int height, int width,
) noexcept nogil:
    # Inlined with a constant shape of at most 4 by 3, which fills AVX2's sixteen registers.
    cdef vec[4][3] block
    cdef vec[3] weighted
    cdef Py_ssize_t row = 0
    cdef vec factor
    cdef const double* coming = weight
    cdef int i, j
    if ahead.count:
        ahead.count -= 1
        coming = ahead.columns[ahead.count]
    for i in range(height):
        for j in range(width):
            block[i][j] = splat(0)
    while row < count:
        prefetch(coming + row)
        factor = held(load(weight + row))
        for j in range(width):
            weighted[j] = factor * load(b + j * TILE + row)
        for i in range(height):
            factor = held(load(a + i * TILE + row))
            for j in range(width):
                block[i][j] = block[i][j] + factor * weighted[j]
        row += LANES
    for i in range(height):
        for j in range(width):
            store(sums + (i * stride + j) * LANES, load(sums + (i * stride + j) * LANES) + block[i][j])


cdef inline void _add_strip(
    const double* a, const double* b, const double* weight, Py_ssize_t count, double* sums, Py_ssize_t stride,
    Ahead* ahead, int height, Py_ssize_t width,
) noexcept nogil:
    while width >= 3:
        _add_block(a, b, weight, count, sums, stride, ahead, height, 3)
        b, sums, width = b + 3 * TILE, sums + 3 * LANES, width - 3
    if width == 2:
        _add_block(a, b, weight, count, sums, stride, ahead, height, 2)
    elif width == 1:
        _add_block(a, b, weight, count, sums, stride, ahead, height, 1)


cdef inline void add_cross_products(
    const double* a, Py_ssize_t height, const double* b, Py_ssize_t width, const double* weight, Py_ssize_t count,
    double* sums, Py_ssize_t stride, Ahead* ahead,
) noexcept nogil:
    """Add a' diag(weight) b, lane by lane, to a matrix of vectors. Where a is b, only the lower triangle is sure."""
    cdef Py_ssize_t i = 0, step, reach
    while i < height:
        step = 4 if height - i >= 4 else 2 if height - i >= 2 else 1
        reach = i + step if a == b else width
        if step == 4:
            _add_strip(a + i * TILE, b, weight, count, sums + i * stride * LANES, stride, ahead, 4, reach)
        elif step == 2:
            _add_strip(a + i * TILE, b, weight, count, sums + i * stride * LANES, stride, ahead, 2, reach)
        else:
            _add_strip(a + i * TILE, b, weight, count, sums + i * stride * LANES, stride, ahead, 1, reach)
        i += step
