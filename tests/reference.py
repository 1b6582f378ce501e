"""Dai and Shao's formulas, written densely and plainly. The fast routines are tested against these."""

import itertools

import numpy as np

SHAPES = {
    "gaussian": lambda z: np.ones_like(z),
    "gaussian4": lambda z: (3 - z**2) / 2,
    "epanechnikov": lambda z: np.maximum(1 - z**2, 0),
    "biweight": lambda z: np.maximum(1 - z**2, 0) ** 2,
}


def kernel_matrix(sources, targets, h, kernel="gaussian", ordered=(), shifted=True, leave_out=False):
    """K for each target and source, and z. The last len(ordered) columns are codes, with Li and Racine's kernels.

    `shifted` scales each row by a constant that keeps it from underflowing.
    """
    h, p = np.broadcast_to(h, sources.shape[1]), sources.shape[1] - len(ordered)
    z = (sources[None, :, :p] - targets[:, None, :p]) / h[:p]
    exponent = 0.5 * (z**2).sum(axis=2) * kernel.startswith("gaussian")
    if leave_out:
        np.fill_diagonal(exponent, np.inf)
    weights = np.exp(shifted * exponent.min(axis=1, keepdims=True) - exponent) * SHAPES[kernel](z).prod(axis=2)
    for axis, is_ordered in enumerate(ordered, p):
        distance = np.abs(sources[:, axis] - targets[:, None, axis])
        weights *= h[axis] ** (distance if is_ordered else distance > 0)
    return weights, z


def basis(z, degree):
    products = [c for k in range(degree + 1) for c in itertools.combinations_with_replacement(range(z.shape[-1]), k)]
    return np.stack([z[..., list(axes)].prod(axis=-1) for axes in products], axis=-1)


def smoother_matrix(sources, targets, h, degree=0, sample_weight=1.0, **options):
    """The weights on y of a weighted least-squares fit at each target; (2.2) at degree 0."""
    weights, z = kernel_matrix(sources, targets, h, **options)
    weights = weights * sample_weight
    if degree == 0:
        return weights / weights.sum(axis=1, keepdims=True)
    phi = basis(z, degree)
    weighted = phi * weights[:, :, None]
    return np.einsum("mk,mnk->mn", np.linalg.pinv(weighted.transpose(0, 2, 1) @ phi)[:, 0], weighted)


def well_conditioned(sources, targets, h, degree, **options):
    weights, z = kernel_matrix(sources, targets, h, **options)
    phi = basis(z, degree)
    return np.linalg.cond((phi * weights[:, :, None]).transpose(0, 2, 1) @ phi) < 400


def first_step(points, y, first, basis_g, fitted):
    """(2.6), where `fitted` is the external model's prediction for each row."""
    plain = smoother_matrix(points, points, first) @ y
    return plain + basis_g @ np.linalg.inv(basis_g.T @ basis_g) @ basis_g.T @ (fitted - plain)


def two_step(points, y, targets, first, second, basis_g, fitted):
    """(2.7)."""
    return smoother_matrix(points, targets, second) @ first_step(points, y, first, basis_g, fitted)


def first_step_objective(points, y, first, mu):
    """(2.4)."""
    return (smoother_matrix(points, points, first) * (y - mu[:, None]) ** 2).sum()


def undersmoothed_se(points, residuals, targets, b, c_b, r, variance_bandwidth=None):
    """Section 2.4 for the Gaussian kernel, with the factor 1 / (n bᵖ) that it omits, and Example 1's ρ."""
    n, p = points.shape
    density = kernel_matrix(points, targets, b, shifted=False)[0].sum(axis=1) / (n * (b * np.sqrt(2 * np.pi)) ** p)
    local = variance_bandwidth and smoother_matrix(points, targets, variance_bandwidth) @ residuals**2
    noise = np.mean(residuals**2) if variance_bandwidth is None else local
    return np.sqrt(noise / density * (2 * np.sqrt(np.pi * (1 + r**2))) ** -p / (n * (c_b * b) ** p))
