# The shape of the source tree, shared by the loop that builds it and the loop that walks it.

cdef extern from *:
    """
    #define LEAF 64
    #define FAN 16
    """
    enum:
        LEAF  # points in a leaf
        FAN  # children of a node
