# Elementary functions on vectors, which compilers do not take from libm.

from borrowfit._native.simd cimport exp2, splat, vabs, vec, vmax, vmin, where_less

cdef extern from *:
    """
    /* Adding the bits of 1 less those of sqrt(1/2) moves the split into exponent and mantissa to sqrt(2). */
    #define SHIFTED(v) ((vec_bits)(v) + (0x3ff0000000000000ULL - 0x3fe6a09e667f3bcdULL))
    #define exponent_of(v) ((vec)((SHIFTED(v) >> 52) | 0x4330000000000000ULL) - (4503599627370496.0 + 1023))
    #define mantissa_of(v) ((vec)((SHIFTED(v) & 0x000fffffffffffffULL) + 0x3fe6a09e667f3bcdULL))
    """
    vec exponent_of(vec v) noexcept nogil
    vec mantissa_of(vec v) noexcept nogil


cdef inline vec vexp(vec x) noexcept nogil:
    """exp(x), held within 2**±500 so that products of two stay normal numbers."""
    return exp2(vmin(splat(500), vmax(splat(-500), x * 1.4426950408889634)))


cdef inline vec vlog(vec x) noexcept nogil:
    """log(x) for positive normal x, by the series of 2 atanh(s), where |s| < 0.172."""
    cdef vec m = mantissa_of(x)
    cdef vec s = (m - 1.0) / (m + 1.0)
    cdef vec q = s * s
    # Two chains, of even and odd powers, halve the wait.
    cdef vec even = splat(2.0 / 17), odd = splat(2.0 / 19)
    cdef int i
    for i in range(13, 0, -4):
        even, odd = even * (q * q) + 2.0 / i, odd * (q * q) + 2.0 / (i + 2)
    return exponent_of(x) * 0.6931471805599453 + s * (even + q * odd)


cdef inline vec one_less_decay(vec x, vec decay) noexcept nogil:
    """1 - exp(-x) given decay = exp(-x). A series serves where the difference would cancel."""
    cdef vec small = vmin(x, splat(0.0625))
    cdef vec series = splat(1)
    cdef int i
    for i in range(9, 1, -1):
        series = 1.0 - series * small * (1.0 / i)
    return where_less(vabs(x), splat(0.0625), small * series, 1.0 - decay)


cdef inline vec scaled_normal_tail(vec x) noexcept nogil:
    """Phi(-x) exp(x²/2) for x >= 0, to 2e-14: t times a Chebyshev interpolant in 2t - 1, where t = 5 / (5 + x)."""
    cdef vec t = splat(5.0) / (5.0 + x)
    cdef vec r = 2.0 * t - 1.0
    cdef vec s = r * 8.095354698005833e-10 + 4.220361550737192e-10
    s = (s * r - 1.0546985221197298e-08) * r - 5.7313937948074795e-09
    s = (s * r + 8.211570485801909e-08) * r + 6.424375276968921e-08
    s = (s * r - 5.494025900316757e-07) * r - 7.939259716948577e-07
    s = (s * r + 3.3335191639679665e-06) * r + 9.951477921993918e-06
    s = (s * r - 1.1874095629019777e-05) * r - 0.00010897947697045722
    s = (s * r - 0.0001595741290838075) * r + 0.0005986752906377976
    s = (s * r + 0.004159013394294537) * r + 0.013823727747882274
    s = (s * r + 0.033004073231657174) * r + 0.06270663133394569
    s = (s * r + 0.09906112319406224) * r + 0.1330765005780156
    return t * (s * r + 0.15383860995001228)
