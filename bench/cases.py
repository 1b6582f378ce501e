"""The peers and the error measure that cases on a `Sample` share, in the form that ``compare`` takes."""

import numpy as np

from bench import peers


def finufft(data):
    return "FINUFFT", lambda: peers.finufft_pass(data.x, data.y, data.x, data.bandwidth)


def numba(data):
    return "numba loop", lambda: peers.numba_loop(data.x, data.y, data.x, data.bandwidth)


def smoothing_error(data, estimates, bandwidth=None):
    """The worst error of Nadaraya-Watson estimates at the sample's own rows, over the range of y.

    Checking every row would be quadratic. This takes 32 arbitrary ones and the 32 most remote, where grids do worst.
    """
    remoteness = np.square(data.x - np.median(data.x, axis=0)).sum(axis=1)
    rows = np.r_[:32, np.argpartition(remoteness, -32)[-32:]]
    exact = peers.exact(data.x, data.y, data.x[rows], data.bandwidth if bandwidth is None else bandwidth)
    return np.abs(estimates[rows] - exact).max() / np.ptp(data.y)
