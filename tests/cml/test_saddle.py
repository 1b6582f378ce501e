import numpy as np
import pytest

from borrowfit._cml.saddle import Local, find_saddle, natural_scaling
from borrowfit._errors import ConvergenceError


def solve(constraint, slope, bend):
    """Maximise −b²/2 subject to constraint(b) = 0."""

    def lagrangian(point):
        b, multiplier = point
        gradient = np.array([-b + multiplier * slope(b), constraint(b)])
        hessian = np.array([[-1 + multiplier * bend(b), slope(b)], [slope(b), 0]])
        return Local(point, -b * b / 2 + multiplier * constraint(b), gradient, hessian)

    start = lagrangian(np.zeros(2))
    return find_saddle(lagrangian, start, natural_scaling(start.hessian, 1, 1))[0][0]


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_finds_a_root_that_newton_overshoots(unit):
    root = solve(
        lambda b: unit * np.arctan(b - 30),
        lambda b: unit / (1 + (b - 30) ** 2),
        lambda b: -2 * unit * (b - 30) / (1 + (b - 30) ** 2) ** 2,
    )
    assert root == pytest.approx(30, abs=1e-7)


def test_a_constraint_without_a_root_is_an_error():
    with pytest.raises(ConvergenceError):
        solve(lambda b: 2 + np.sin(b), np.cos, lambda b: -np.sin(b))
