"""Kernel sums pair by pair, skipping the boxes of sources that are too far away to matter.

Vectors run across the sources of a leaf, so one target costs no more than its share. A tile of targets walks the tree
together, so that each leaf is read from memory once. A pair's cost is −2 log of its envelope: z² for the Gaussian.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, exp, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from borrowfit._native.simd cimport LANES, exp2, load, splat, store, total, vabs, vec, vmax, vmin, where_less
from borrowfit._sums.layout cimport FAN, LEAF

cdef extern from *:
    """
    #define VECTORS (LEAF / LANES)
    #define UNDERFLOW_COST 1200.0
    #define FAR_MASS 1e-40
    #define BITS_PER_COST 0.7213475204444817
    """
    enum: VECTORS
    const double UNDERFLOW_COST  # beyond it a kernel value counts as 0, so no product is subnormal
    const double FAR_MASS  # below it a target's sums are redone relative to its nearest source
    const double BITS_PER_COST  # log2(e) / 2

cdef enum:
    TILE = 16

TILE_SIZE = TILE

cdef enum Mode:
    PLAIN  # Gaussian, continuous covariates, no powers of z: the loop stays in registers
    MUTUAL  # as PLAIN where the targets are the sources: each pair is visited once, and serves both
    GENERAL
    ANCHORED  # as GENERAL, with costs relative to the target's anchor
    SEARCH  # only move the anchor to a nearer source

cdef struct Scene:
    Py_ssize_t n, p, d, columns, terms, outputs, shape_size
    bint compact, plain
    double cut  # a box is skipped where each source's cost exceeds that of the target's mass by this much
    const double* points
    const double* weights
    const double* boxes
    const int64_t* level_starts
    const double* scales
    const double* caps
    const double* shapes
    const int32_t* parents
    const int32_t* axes
    const int32_t* counts

cdef struct Probe:
    const double* at
    double* sums  # one vector for the mass, then one for each output
    Py_ssize_t own  # the position of the source to leave out, or −1
    double limit
    Py_ssize_t position  # among the sources, in mode MUTUAL
    double* returned  # what targets have added to later sources, laid out as the weights are
    # Far from the data z² swamps the differences between sources, so those are taken first.
    double* anchor
    double* offset  # the anchor's z
    double anchor_penalty
    Py_ssize_t nearest


cdef inline vec penalty(const Scene* s, const Probe* t, Py_ssize_t axis, vec code) noexcept nogil:
    return vmin(vabs(code - t.at[axis]), splat(s.caps[axis])) * s.scales[axis]


cdef inline vec add_cost(
    const Scene* s, const Probe* t, Py_ssize_t axis, vec x, vec cost, vec* z, Mode mode
) noexcept nogil:
    cdef vec step
    if mode >= ANCHORED:
        step = (x - t.anchor[axis]) * s.scales[axis]
        z[0] = step + t.offset[axis]
        return cost + step * (z[0] + t.offset[axis])
    z[0] = (x - t.at[axis]) * s.scales[axis]
    if mode == GENERAL and s.compact:
        return where_less(splat(1), vabs(z[0]), splat(INFINITY), cost)
    return cost + z[0] * z[0]


cdef inline vec nearest_in_box(const Probe* t, const double* box, Py_ssize_t axis) noexcept nogil:
    return vmin(vmax(splat(t.at[axis]), load(box + 2 * axis * FAN)), load(box + (2 * axis + 1) * FAN))


cdef inline void box_costs(const Scene* s, const Probe* t, const double* boxes, double* out, Mode mode) noexcept nogil:
    cdef Py_ssize_t v, axis
    cdef vec cost, z
    for v in range(FAN // LANES):
        cost = splat(0)
        for axis in range(s.p, s.d):
            cost += penalty(s, t, axis, nearest_in_box(t, boxes + v * LANES, axis))
        cost -= t.anchor_penalty
        for axis in range(s.p):
            cost = add_cost(s, t, axis, nearest_in_box(t, boxes + v * LANES, axis), cost, &z, mode)
        store(out + v * LANES, cost)


cdef inline void accumulate(double* into, const vec* values, const double* weights) noexcept nogil:
    cdef vec even = load(into), odd = splat(0)
    cdef Py_ssize_t v
    for v in range(VECTORS // 2):
        even += values[2 * v] * load(weights + 2 * v * LANES)
        odd += values[2 * v + 1] * load(weights + (2 * v + 1) * LANES)
    store(into, even + odd)


cdef inline void add_leaf(const Scene* s, Probe* t, Py_ssize_t leaf, vec* scratch, Mode mode) noexcept nogil:
    cdef const double* points = s.points + leaf * s.d * LEAF
    cdef const double* weights = s.weights + leaf * s.columns * LEAF
    cdef vec cost[VECTORS]
    cdef vec kernel[VECTORS]
    cdef double lanes[LEAF]
    cdef vec* z = scratch
    cdef vec* powers = scratch + s.p * VECTORS
    cdef vec unused, mass, factor
    cdef Py_ssize_t v, j, axis, column, term
    cdef double* into = t.sums + LANES
    cdef double* back

    for v in range(VECTORS):
        cost[v] = splat(0)
    if mode >= GENERAL:
        for axis in range(s.p, s.d):
            for v in range(VECTORS):
                cost[v] += penalty(s, t, axis, load(points + axis * LEAF + v * LANES))
    if mode >= ANCHORED:
        for v in range(VECTORS):
            cost[v] -= t.anchor_penalty
    if <size_t>(t.own - leaf * LEAF) < LEAF or (leaf + 1) * LEAF > s.n:
        for j in range(LEAF):
            lanes[j] = INFINITY if j == t.own - leaf * LEAF or j >= s.n - leaf * LEAF else 0
        for v in range(VECTORS):
            cost[v] += load(lanes + v * LANES)
    for axis in range(s.p):
        for v in range(VECTORS):
            cost[v] = add_cost(
                s, t, axis, load(points + axis * LEAF + v * LANES), cost[v],
                &unused if mode < GENERAL else z + axis * VECTORS + v, mode,
            )

    if mode == SEARCH:
        for v in range(VECTORS):
            store(lanes + v * LANES, cost[v])
        for j in range(LEAF):
            if lanes[j] < t.limit:
                t.limit, t.nearest = lanes[j], leaf * LEAF + j
        return

    mass = load(t.sums)
    for v in range(VECTORS):
        if mode == ANCHORED:
            # Rounding can leave a source that ties with the anchor looking nearer.
            cost[v] = vmax(splat(-100), cost[v])
        kernel[v] = where_less(cost[v], splat(UNDERFLOW_COST), exp2(cost[v] * -BITS_PER_COST), splat(0))
        mass += kernel[v]
    store(t.sums, mass)

    if mode < GENERAL:
        for column in range(s.columns):
            accumulate(into + column * LANES, kernel, weights + column * LEAF)
            if mode == MUTUAL and leaf != t.position // LEAF:
                factor = splat(s.weights[(t.position // LEAF * s.columns + column) * LEAF + t.position % LEAF])
                back = t.returned + (leaf * s.columns + column) * LEAF
                for v in range(VECTORS):
                    store(back + v * LANES, load(back + v * LANES) + kernel[v] * factor)
        return

    if s.shape_size > 1:
        for axis in range(s.p):
            for v in range(VECTORS):
                factor = splat(0)
                for j in range(s.shape_size - 1, -1, -1):
                    factor = factor * z[axis * VECTORS + v] + s.shapes[axis * s.shape_size + j]
                kernel[v] = where_less(splat(0), vabs(kernel[v]), kernel[v] * factor, splat(0))
    for v in range(VECTORS):
        powers[v] = kernel[v]
    for term in range(1, s.terms):
        j, axis = s.parents[term], s.axes[term]
        for v in range(VECTORS):
            powers[term * VECTORS + v] = powers[j * VECTORS + v] * z[axis * VECTORS + v]
    for column in range(s.columns):
        for term in range(s.counts[column]):
            accumulate(into, powers + term * VECTORS, weights + column * LEAF)
            into += LANES


cdef inline void tighten(const Scene* s, Probe* t) noexcept nogil:
    cdef double mass = total(load(t.sums))
    cdef int64_t bits
    # The exponent of the mass is a lower bound on its logarithm, at no cost.
    memcpy(&bits, &mass, 8)
    t.limit = min(t.limit, s.cut - ((bits >> 52) - 1023) / BITS_PER_COST)


cdef inline void add_leaf_to_tile(
    const Scene* s, Probe** tile, Py_ssize_t count, Py_ssize_t leaf, vec* scratch, Mode mode
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        add_leaf(s, tile[i], leaf, scratch, mode)
        if mode != SEARCH and mode != MUTUAL and tile[i].limit > s.cut + 4:
            tighten(s, tile[i])


cdef void visit(
    const Scene* s, Probe** tile, Py_ssize_t count, Py_ssize_t level, Py_ssize_t node, vec* scratch, Mode mode
) noexcept nogil:
    """Add everything below a node. The children of a node at level 0 are leaves."""
    cdef double costs[TILE][FAN]
    cdef Probe* near[TILE]
    cdef const double* boxes = s.boxes + (s.level_starts[level] + node) * s.d * 2 * FAN
    cdef Py_ssize_t below = s.level_starts[level] - s.level_starts[level - 1] if level else (s.n + LEAF - 1) // LEAF
    cdef Py_ssize_t children = min(<Py_ssize_t>FAN, below - node * FAN), first = 0, i, turn, child, kept
    cdef Py_ssize_t _level, span = LEAF  # the sources below a child
    for _level in range(level):
        span *= FAN
    for i in range(count):
        if mode >= ANCHORED:
            box_costs(s, tile[i], boxes, costs[i], ANCHORED)
        else:
            box_costs(s, tile[i], boxes, costs[i], GENERAL)
    # The nearest child goes first, as the mass it brings rules out others.
    for child in range(1, children):
        if costs[0][child] < costs[0][first]:
            first = child
    for turn in range(children):
        child = first if turn == 0 else turn - (turn <= first)
        if mode == MUTUAL and (node * FAN + child + 1) * span <= tile[0].position:
            continue
        kept = 0
        for i in range(count):
            near[kept] = tile[i]
            kept += costs[i][child] < tile[i].limit
        if kept == 0:
            continue
        if level:
            visit(s, near, kept, level - 1, node * FAN + child, scratch, mode)
        elif mode == PLAIN:
            add_leaf_to_tile(s, near, kept, node * FAN + child, scratch, PLAIN)
        elif mode == MUTUAL:
            add_leaf_to_tile(s, near, kept, node * FAN + child, scratch, MUTUAL)
        elif mode == GENERAL:
            add_leaf_to_tile(s, near, kept, node * FAN + child, scratch, GENERAL)
        elif mode == ANCHORED:
            add_leaf_to_tile(s, near, kept, node * FAN + child, scratch, ANCHORED)
        else:
            add_leaf_to_tile(s, near, kept, node * FAN + child, scratch, SEARCH)
    if mode != SEARCH and mode != MUTUAL:
        for i in range(count):
            tighten(s, tile[i])


cdef void restart(const Scene* s, Probe* t) noexcept nogil:
    memset(t.sums, 0, (1 + s.outputs) * LANES * sizeof(double))
    t.limit = UNDERFLOW_COST


cdef double anchor_at_nearest(const Scene* s, Probe* t, Py_ssize_t top, vec* scratch) noexcept nogil:
    """Return the cost of the nearest source. Each round finds it to 16 more digits of the distance."""
    cdef Py_ssize_t axis, _round
    cdef double cost = 0
    t.nearest = 1 if t.own == 0 else 0
    for _round in range(20):
        t.anchor_penalty = 0
        for axis in range(s.d):
            t.anchor[axis] = s.points[(t.nearest // LEAF * s.d + axis) * LEAF + t.nearest % LEAF]
            if axis < s.p:
                t.offset[axis] = max(-1e150, min(1e150, (t.anchor[axis] - t.at[axis]) * s.scales[axis]))
            else:
                t.anchor_penalty += total(penalty(s, t, axis, splat(t.anchor[axis]))) / LANES
        t.limit = -1
        visit(s, &t, 1, top, 0, scratch, SEARCH)
        if t.limit == -1:
            break
    for axis in range(s.p):
        cost += t.offset[axis] * t.offset[axis]
    return cost + t.anchor_penalty


def scratch_size(Py_ssize_t d, Py_ssize_t terms, Py_ssize_t outputs):
    """Doubles that each thread needs, a whole number of cache lines."""
    return (d + terms) * LEAF + TILE * (1 + outputs) * 8 + 16 * d


def direct_sums(
    tree, const double[:, :, ::1] weights, window, terms, const double[:, ::1] targets, const int64_t[::1] own,
    double cut, Py_ssize_t size, double[:, ::1] scratch, double[:, :, :, ::1] returned, Py_ssize_t position,
    sums,
):
    """Fill `sums` for the targets, in tiles of `size`, on as many threads as `scratch` has rows.

    If `returned` is given, the targets are the sources from `position` on, and earlier ones have been served. It holds
    what each thread's targets have added to later sources, which the caller must add to their sums.
    """
    cdef const double[:, :, ::1] points = tree.points
    cdef const double[:, :, :, ::1] boxes = tree.boxes
    cdef const int64_t[::1] level_starts = tree.level_starts
    cdef const double[::1] scales = window.scales, caps = window.caps
    cdef const double[:, ::1] shapes = window.shapes
    cdef const int32_t[::1] parents = terms.parents, axes = terms.axes, counts = terms.counts
    cdef double[:, ::1] values = sums.values
    cdef double[::1] error = sums.error, mass = sums.mass, log_scale = sums.log_scale
    cdef Scene s = Scene(
        n=tree.size, p=shapes.shape[0], d=targets.shape[1], columns=counts.shape[0], terms=parents.shape[0],
        outputs=values.shape[0], shape_size=shapes.shape[1], compact=window.compact, cut=cut,
        plain=window.plain and terms.degree == 0,
        points=&points[0, 0, 0], weights=&weights[0, 0, 0], boxes=&boxes[0, 0, 0, 0], level_starts=&level_starts[0],
        scales=&scales[0], caps=&caps[0], shapes=&shapes[0, 0], parents=&parents[0], axes=&axes[0], counts=&counts[0],
    )
    cdef Py_ssize_t m = targets.shape[0], top = level_starts.shape[0] - 1, start, degree = window.degree + terms.degree
    cdef int threads = scratch.shape[0]
    for start in prange(0, m, size, nogil=True, num_threads=threads, schedule="dynamic"):
        run_tile(
            &s, &targets[start, 0], &own[start] if own is not None else NULL, min(size, m - start), top, degree,
            &returned[threadid(), 0, 0, 0] if returned is not None else NULL, position + start,
            &scratch[threadid(), 0], &values[0, start], m, &error[start], &mass[start], &log_scale[start],
        )


cdef void run_tile(
    const Scene* s, const double* targets, const int64_t* own, Py_ssize_t count, Py_ssize_t top, Py_ssize_t degree,
    double* returned, Py_ssize_t position, double* scratch, double* values, Py_ssize_t stride, double* error,
    double* mass, double* log_scale,
) noexcept nogil:
    cdef Probe probes[TILE]
    cdef Probe* tile[TILE]
    cdef Probe* t
    cdef Py_ssize_t i, k, _power
    cdef double* sums = scratch + (s.d + s.terms) * LEAF
    cdef double* anchor = sums + TILE * (1 + s.outputs) * LANES
    cdef Mode mode = MUTUAL if returned != NULL else PLAIN if s.plain else GENERAL
    cdef double reach
    for i in range(count):
        t = tile[i] = &probes[i]
        t.at, t.sums, t.own = targets + i * s.d, sums + i * (1 + s.outputs) * LANES, own[i] if own else -1
        t.anchor, t.offset, t.anchor_penalty = anchor, anchor + s.d, 0
        t.position, t.returned = position + i, returned
        restart(s, t)
        if mode == MUTUAL:
            t.limit = s.cut
    visit(s, tile, count, top, 0, <vec*>scratch, mode)
    for i in range(count):
        t = tile[i]
        log_scale[i] = 0
        if total(load(t.sums)) < FAR_MASS and mode != MUTUAL and not s.compact and s.n > (t.own >= 0):
            log_scale[i] = -0.5 * anchor_at_nearest(s, t, top, <vec*>scratch)
            restart(s, t)
            visit(s, &t, 1, top, 0, <vec*>scratch, ANCHORED)
        mass[i] = total(load(t.sums))
        for k in range(s.outputs):
            values[k * stride + i] = total(load(t.sums + (1 + k) * LANES))
        # No skipped source weighs more than one at the limit, powers of z included.
        error[i] = s.n * exp(-0.5 * t.limit)
        reach = 1 if s.compact else sqrt(t.limit - 2 * log_scale[i])
        for _power in range(degree):
            error[i] *= reach
