"""Weights that let the rows without missing values stand for all the rows."""

from collections.abc import Iterable

import numpy as np

from borrowfit._data import Table
from borrowfit._data.columns import Labels
from borrowfit._linalg import unit_free_whitener
from borrowfit._models.glm import fit_glm, get_family, gram_of, mean_of, product

_LOGISTIC = get_family("binomial")


def inverse_chances(table: Table, names: Iterable[str], kept: np.ndarray) -> np.ndarray:
    """For each row that was `kept`, one over its chance of that, from a logistic model in the named columns."""
    columns = [column for name in dict.fromkeys(names) for column in _predictors(table, name, kept)]
    x = np.column_stack([np.ones(len(kept)), *columns])
    x = product(x, unit_free_whitener(gram_of(x)))
    # A few rows' worth of the overall rate keep the fit finite where some level is always complete.
    part = x.shape[1] / len(x)
    response = (kept + part * kept.mean()) / (1 + part)
    fit = fit_glm(x, response, _LOGISTIC, [str(j) for j in range(x.shape[1])])
    return 1 / mean_of(x, fit.coef, _LOGISTIC, None)[kept]


def _predictors(table: Table, name: str, kept: np.ndarray) -> list[np.ndarray]:
    """Centred, and 0 where missing. A column that most dropped rows lack says nothing of why they do."""
    column = table.column(name)
    known = column.codes >= 0 if isinstance(column, Labels) else np.isfinite(column)
    if known[~kept].mean() < 0.5:
        return []
    values = [column.codes == code for code in range(1, len(column.levels))] if isinstance(column, Labels) else [column]
    return [np.where(known, value - value[known].mean(), 0) for value in values]
