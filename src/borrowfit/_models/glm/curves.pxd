# Each family and link of families.py on vectors.

from libc.math cimport INFINITY

from borrowfit._models.glm.elementary cimport one_less_decay, scaled_normal_tail, vexp, vlog
from borrowfit._native.simd cimport splat, vabs, vec, vmax, vmin, where_less

cdef enum:
    GAUSSIAN, LOGIT, PROBIT, CLOGLOG, LOG_BINOMIAL, POISSON, LOG_GAMMA, INVERSE_GAMMA

cdef struct Curve:
    vec mean
    vec slope  # of the mean in eta
    vec bend  # its second derivative
    vec weight  # slope / V(mean), so that the score for eta is weight * residual
    vec weight_slope
    vec residual  # y - mean
    vec divisor  # of the likelihood: its logarithm is left for the caller to take from `loglik`
    vec loglik  # up to a constant, at unit dispersion; -inf where eta is outside the link's domain
    vec pearson  # residual² / V(mean), for the families with a dispersion


cdef inline int model_of(family) except -1:
    return {
        ("gaussian", "identity"): GAUSSIAN,
        ("binomial", "logit"): LOGIT,
        ("binomial", "probit"): PROBIT,
        ("binomial", "cloglog"): CLOGLOG,
        ("binomial", "log"): LOG_BINOMIAL,
        ("poisson", "log"): POISSON,
        ("gamma", "log"): LOG_GAMMA,
        ("gamma", "inverse"): INVERSE_GAMMA,
    }[family.name, family.link.name]


cdef inline vec inside_domain(int model) noexcept nogil:
    """An eta at which the whole curve is finite."""
    return splat(-1 if model == LOG_BINOMIAL else 1)


cdef inline vec exponential(int model, vec eta) noexcept nogil:
    """The exponential that a curve starts from. In a short loop of its own, the processor overlaps several."""
    return vexp(-vabs(eta) if model == LOGIT else -0.5 * eta * eta if model == PROBIT else eta)


cdef inline Curve curve(int model, vec eta, vec e, vec y) noexcept nogil:
    """`e` is the `exponential`. Inlining drops whatever the caller does not read."""
    cdef Curve c
    cdef vec zero = splat(0), one = splat(1)
    cdef vec near, far, rest, tail
    c.weight, c.weight_slope, c.pearson, c.divisor = one, zero, zero, one
    if model == GAUSSIAN:
        c.mean, c.slope, c.bend, c.residual = eta, one, zero, y - eta
        c.pearson = c.residual * c.residual
        c.loglik = -0.5 * c.pearson
        return c
    if model in (POISSON, LOG_GAMMA, INVERSE_GAMMA):
        if model == INVERSE_GAMMA:
            c.mean = splat(1.0) / eta
            c.slope = -c.mean * c.mean
            c.bend = -2.0 * c.slope * c.mean
            c.weight = -one
            c.loglik = where_less(zero, eta, vlog(eta) - y * eta, splat(-INFINITY))
            e = eta
        else:
            c.mean = e
            c.slope, c.bend = c.mean, c.mean
            c.loglik = y * eta - c.mean
            e = zero
        if model == LOG_GAMMA:
            e = splat(1.0) / c.mean
            c.weight, c.weight_slope, c.loglik = e, -e, -y * e - eta
        c.residual = y - c.mean
        c.pearson = (c.residual * e) * (c.residual * e)
        return c

    # The binomial links form 1 - mean directly, as `rest`, to keep its digits where the mean is near 1.
    if model == LOGIT:
        near = splat(1.0) / (1.0 + e)
        far = e * near
        c.mean, rest = where_less(eta, zero, far, near), where_less(eta, zero, near, far)
        c.slope = near * far
        c.bend = c.slope * (rest - c.mean)
        c.loglik, c.divisor = y * eta - vmax(eta, zero), 1.0 + e
    elif model == PROBIT:
        tail = scaled_normal_tail(vabs(eta))
        far = tail * e
        near = 1.0 - far
        c.mean, rest = where_less(eta, zero, far, near), where_less(eta, zero, near, far)
        c.slope = 0.3989422804014327 * e
        c.bend = -eta * c.slope
        c.weight = splat(0.3989422804014327) / (tail * near)
        c.weight_slope = c.weight * (-eta - c.weight * (rest - c.mean))
        e = where_less(eta, zero, y, 1.0 - y)
        c.loglik = e * (vlog(tail) - 0.5 * eta * eta) + (1.0 - e) * vlog(near)
    elif model == CLOGLOG:
        # vexp's floor would be multiplied by e, which can be as large as its inverse.
        rest = where_less(e, splat(300), vexp(-e), zero)
        c.mean = one_less_decay(e, rest)
        c.slope = e * rest
        c.bend = c.slope * (1.0 - e)
        c.weight = e / c.mean
        c.weight_slope = c.weight * (1.0 - c.slope / c.mean)
        c.loglik = y * where_less(eta, splat(-40), eta, vlog(c.mean)) - (1.0 - y) * e
    else:
        c.mean = e
        rest = one_less_decay(-eta, c.mean)
        c.slope, c.bend = c.mean, c.mean
        c.weight = splat(1.0) / rest
        c.weight_slope = c.mean * c.weight * c.weight
        c.loglik = where_less(eta, zero, y * eta + (1.0 - y) * vlog(rest), splat(-INFINITY))
    c.residual = y * rest - (1.0 - y) * c.mean
    return c
