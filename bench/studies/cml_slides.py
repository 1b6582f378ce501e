"""The four tables of Yi-Hau Chen's 2016 slides on CML, each figure beside the printed one in brackets.

All but coverage, a percentage, are multiplied by 1,000. SE is the spread of the estimates, and ESE the mean estimated
standard error. As in the slides, the values are always used (on_conflict="keep"), with cov_type="model".
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import ndtri

import borrowfit as bf

from .runner import chosen, print_table, read_options, replicate

_METHODS = ("internal", "GR", "CML")
_FIGURES = ("bias", "SE", "ESE", "MSE", "coverage")
# A line for each figure; a column for each term and, within it, each method.
_MISSING_RANDOM = """
    -8.94 2.67 2.84   2.42 3.30 3.37   1.29 1.50 0.95   1.33 1.27 2.42
     91.4 32.5 32.4   96.8 39.0 38.9   94.3 94.4 94.3   89.4 89.4 89.5
     91.8 32.1 32.3   92.3 38.8 38.9   92.4 92.3 92.5   85.8 85.6 86.9
     8.42 1.06 1.06   9.38 1.53 1.53   8.89 8.91 8.89   7.98 7.99 8.01
     95.4 94.7 95.3   94.3 93.4 94.0   94.6 94.5 95.1   93.6 93.7 93.8"""
_MISSING_CASE_CONTROL = """
    - - 2.59   2.40 14.8 0.88   5.06 5.01 5.11   -1.51 -1.53 -1.57
    - - 22.7   75.7 25.1 26.8   72.2 72.3 72.2    72.9  72.9  72.8
    - - 22.8   73.3 26.1 27.9   73.1 73.2 73.2    71.4  71.4  71.6
    - - 0.52   5.73 0.85 0.72   5.24 5.24 5.24    5.31  5.31  5.30
    - - 94.7   94.2 91.3 96.2   95.4 95.6 95.4    94.7  94.4  94.5"""
_MISMEASURED_RANDOM = """
    -2.12 -3.73 0.20   0.80 1.23 1.13
     87.7  25.1 15.1   89.6 84.7 40.1
     87.1  23.9 15.2   86.3 82.5 38.7
     7.69  0.64 0.23   8.02 7.17 1.61
     95.9  92.6 94.1   94.2 94.0 94.1"""
_MISMEASURED_CASE_CONTROL = """
    - - 0.99   2.85 2.91 1.74
    - - 12.8   66.0 62.5 37.6
    - - 12.9   66.6 63.8 36.3
    - - 0.16   4.36 3.63 1.42
    - - 95.6   95.7 96.1 94.6"""
_TABLES = {
    "missing, random": (bf.datasets.make_missing_covariate, "random", _MISSING_RANDOM),
    "missing, case-control": (bf.datasets.make_missing_covariate, "case-control", _MISSING_CASE_CONTROL),
    "mismeasured, random": (bf.datasets.make_mismeasured_covariate, "random", _MISMEASURED_RANDOM),
    "mismeasured, case-control": (bf.datasets.make_mismeasured_covariate, "case-control", _MISMEASURED_CASE_CONTROL),
}


def _trial(rng: np.random.Generator, make: Callable[..., bf.datasets.SimulatedStudy], design: str) -> np.ndarray:
    """Errors and standard errors, by term and method."""
    study = make(design=design, random_state=rng)
    shared = {"family": "binomial", "design": design, "external": study.external}
    shared |= {"on_conflict": "keep", "cov_type": "model"}
    cml = bf.CMLRegressor(study.formula, proxies=study.proxies, **shared).fit(study.data).summary()
    gr = bf.CMLRegressor(study.formula, method="gr", **shared).fit(study.data).summary()
    estimates = np.column_stack([cml.internal_estimate, gr.estimate, cml.estimate])
    return np.array([estimates - study.coef.to_numpy()[:, None], np.column_stack([cml.internal_se, gr.se, cml.se])])


def _rows() -> Iterator[dict]:
    options = read_options(__doc__, replicates=1000, named=True)
    for name, (make, design, text) in chosen(_TABLES, options):
        error, se = replicate(_trial, options, make, design).swapaxes(0, 1)
        spreads = error.mean(axis=0), error.std(axis=0), se.mean(axis=0), (error**2).mean(axis=0)
        measured = np.array([*1000 * np.array(spreads), 100 * (np.abs(error) <= ndtri(0.975) * se).mean(axis=0)])
        printed = np.reshape(text.split(), measured.shape)
        for i, term in enumerate(make().coef.index):
            for j, method in enumerate(_METHODS):
                if np.isfinite(measured[0, i, j]):
                    cells = map("{:#.3g} ({})".format, measured[:, i, j], printed[:, i, j], strict=True)
                    yield {"table": name, "term": term, "method": method} | dict(zip(_FIGURES, cells, strict=True))


if __name__ == "__main__":
    print_table(_rows())
