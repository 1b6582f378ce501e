"""The covariance of a saddle point."""

import numpy as np

from .saddle import Scaling


def model_noise(hessian: np.ndarray, n_parameters: int) -> np.ndarray:
    """The covariance of the gradient if the model is right, blockdiag(B, L), from the expected Hessian at λ = 0."""
    noise = np.zeros_like(hessian)
    noise[:n_parameters, :n_parameters] = -hessian[:n_parameters, :n_parameters]
    noise[n_parameters:, n_parameters:] = hessian[n_parameters:, n_parameters:]
    return noise


def saddle_inverse(hessian: np.ndarray, scaling: Scaling) -> np.ndarray:
    """H⁻¹. The β block of H⁻¹ `model_noise` H⁻¹ is the slides' (B + C L⁻¹ Cᵀ)⁻¹, but L may be singular."""
    axes = scaling.axes
    values, vectors = np.linalg.eigh(axes.T @ hessian @ axes)
    # Constraints that differ at the start can coincide at the solution.
    kept = np.abs(values) > 1e-10
    directions = axes @ vectors[:, kept]
    return (directions / values[kept]) @ directions.T
