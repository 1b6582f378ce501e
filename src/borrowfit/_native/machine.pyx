"""What the processor and the OpenMP runtime offer."""

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define HAS_OPENMP 1
    #else
    #define HAS_OPENMP 0
    #define omp_get_max_threads() 1
    #endif
    #ifdef __x86_64__
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_V3 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))
    #define HAS_V4 (HAS_V3 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512cd") && HAS("avx512dq") \
                    && HAS("avx512vl"))
    """
    bint HAS_OPENMP, HAS_V3, HAS_V4
    int omp_get_max_threads()


def has_openmp():
    return HAS_OPENMP


def max_threads():
    return omp_get_max_threads()


def cpu_levels():
    return ("baseline", "v3", "v4")[:1 + <int>HAS_V3 + <int>HAS_V4]
