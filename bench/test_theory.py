import numpy as np

import borrowfit as bf


def test_rho(compare):
    r = np.geomspace(1e-3, 1e3, 10_000)
    closed_form = 1 / np.sqrt(4 * np.pi * (1 + r**2))
    compare(
        "`theory.rho`, 10,000 ratios",
        lambda: bf.theory.rho(r),
        error=lambda values: np.abs(values / closed_form - 1).max(),
    )
