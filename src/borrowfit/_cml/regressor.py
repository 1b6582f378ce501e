"""The estimator: options and names around the array routines."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from .._borrower import Borrower
from .._data import DesignSpec, Sample, Table, complete_rows
from .._data.columns import as_numbers, listing
from .._estimator import normal_quantile
from .._external import bind
from .._glm.basis import stable_basis
from .._glm.families import get_family
from .._glm.fit import fit_sample
from .._glm.row_sums import Observations
from .._native.threads import thread_count
from .conflict import compare
from .estimate import fit_cml
from .inference import bounded_mean, coefficient_table, mean_interval
from .summary import Summary


class CMLRegressor(Borrower):
    """A generalised linear model, constrained to agree with models that other studies published.

    Parameters
    ----------
    formula : str, optional
        Such as ``"diabetes ~ age + sex + waist"``. Without one, all columns but `offset` and `proxies` are used.
    family : {"gaussian", "binomial", "poisson", "gamma"}
    link : str, optional
        ``"logit"``, ``"probit"``, ``"cloglog"`` or ``"log"`` for the binomial; ``"log"`` or ``"inverse"`` for the
        gamma. The first is the default.
    external : External or list of External, optional
        Without it the fit is an ordinary GLM.
    overlap : mapping, optional
        The people that two named sources share, as in ``{("a", "b"): 1500}``.
    on_conflict : {"release", "raise", "keep"}
        Where your data reject the external values: treat the fewest terms that restore agreement as unreported, with a
        `ConflictWarning`; raise `ConflictError`; or use them regardless.
    conflict_level : float
        The level of that test.
    proxies : sequence of str
        External variables that this model leaves out, because given its covariates they say nothing of the response.
    offset : str, optional
        A column added to the linear predictor.
    cov_type : {"model", "sandwich"}
    missing : {"raise", "drop"}
    n_threads : int, optional

    Attributes
    ----------
    params_ : Series
    cov_ : DataFrame
    coef_ : ndarray
        `params_` without the intercept.
    intercept_ : float
    multipliers_ : ndarray
        The Lagrange multipliers, one for each external term.
    compatibility_ : Compatibility or None
        The test of the external values: `statistic`, `df`, `pvalue` and a `table` by term.
    released_ : list of (source name, term)
    dispersion_ : float
    n_iter_ : int
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str = "gaussian",
        link: str | None = None,
        external: Any = None,
        overlap: Mapping[tuple[str, str], float] | None = None,
        on_conflict: str = "release",
        conflict_level: float = 0.01,
        proxies: Sequence[str] = (),
        offset: str | None = None,
        cov_type: str = "model",
        missing: str = "raise",
        n_threads: int | None = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.link = link
        self.external = external
        self.overlap = overlap
        self.on_conflict = on_conflict
        self.conflict_level = conflict_level
        self.proxies = proxies
        self.offset = offset
        self.cov_type = cov_type
        self.missing = missing
        self.n_threads = n_threads

    def _reserved_columns(self) -> tuple[str, ...]:
        if self.offset is not None and not isinstance(self.offset, str):
            raise TypeError("offset is the name of a column. Add the values to the data, and pass their name.")
        return self._proxies() + (() if self.offset is None else (self.offset,))

    def _proxies(self) -> tuple[str, ...]:
        return (self.proxies,) if isinstance(self.proxies, str) else tuple(self.proxies or ())

    def _check_proxies(self, covariates: tuple[str, ...]) -> None:
        proxies, external = self._proxies(), self._fit_columns()
        if both := [name for name in proxies if name in covariates]:
            raise ValueError(f"proxies lists {listing(both)}, which is also in the model. Remove it from one of them.")
        if unused := [name for name in proxies if name not in external]:
            raise ValueError(f"proxies lists {listing(unused)}, which no external model uses. Remove it.")
        if omitted := [name for name in external if name not in (*covariates, *proxies)]:
            raise ValueError(
                f"An external model uses {listing(omitted)}, which this model leaves out. Add it to the formula or, if "
                "it says nothing more about the response once the covariates are known, list it in proxies."
            )

    def _predict_columns(self) -> tuple[str, ...]:
        return () if self._offset is None else (self._offset,)

    def _fit(self, sample: Sample) -> None:
        if self.cov_type not in ("model", "sandwich"):
            raise ValueError(f"cov_type must be 'model' or 'sandwich', not {self.cov_type!r}.")
        sandwich, n_threads = self.cov_type == "sandwich", thread_count(self.n_threads)
        self._family, self._offset = get_family(self.family, self.link), self.offset
        self._family.check_response(sample.y, sample.formula.response.name if sample.formula.response else "y")
        self._design = DesignSpec.learn(sample.formula, sample.table)
        terms = pd.Index(self._design.names)
        basis = stable_basis(self._design.matrix(sample.table, "F"), self._design.names)
        rows = Observations(basis.columns, sample.y, self._family, self._offset_values(sample.table))
        moments = bind(self.external, sample, self.overlap)
        if moments is not None and self.offset is not None:
            raise ValueError(
                "An External does not say whether its model had this offset, and a wrong guess would bias the fit. "
                "Omit offset, or pass external=None."
            )
        self._check_proxies(sample.formula.variables)
        fit = internal = fit_sample(rows, basis, self._design.names, sandwich, n_threads)
        reference = None
        if moments is not None and moments.reference is not None:
            table = complete_rows(moments.reference, sample.formula.variables, "raise").table
            reference = Observations(self._design.matrix(table, "F") @ basis.to_terms, None, self._family)
        moments = self._reconciled(moments, lambda kept: compare(rows, reference, internal, kept, sandwich))
        self.multipliers_ = np.empty(0)
        if moments is not None:
            fit = fit_cml(rows, reference, internal, moments, sandwich, n_threads)
            self.multipliers_ = fit.multipliers

        # Predictions stay in the basis, where a variance does not cancel.
        self._to_terms, self._fit_in_basis = basis.to_terms, fit
        self._internal = basis.to_terms @ internal.coef, basis.covariance(internal.cov)
        coef = basis.to_terms @ fit.coef
        self.params_ = pd.Series(coef, index=terms)
        self.cov_ = pd.DataFrame(basis.covariance(fit.cov), index=terms, columns=terms)
        self.coef_ = coef[self._design.intercept :].copy()
        self.intercept_ = float(coef[0]) if self._design.intercept else 0.0
        self.dispersion_, self.n_iter_ = float(fit.dispersion), fit.n_iter

    def _offset_values(self, table: Table) -> np.ndarray | None:
        return None if self._offset is None else as_numbers(table.column(self._offset), self._offset)

    def _linear_predictor(self, table: Table, x: np.ndarray) -> np.ndarray:
        eta, offset = x @ self.params_.to_numpy(), self._offset_values(table)
        return eta if offset is None else eta + offset

    def _predict(self, table: Table) -> np.ndarray:
        return bounded_mean(self._family, self._linear_predictor(table, self._design.matrix(table, "F")))

    @available_if(lambda self: self.family == "binomial")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities of 0 and of 1, in two columns."""
        risk = self.predict(X)
        return np.column_stack([1 - risk, risk])

    def predict_ci(self, X: Any, level: float = 0.95) -> pd.DataFrame:
        """Return the mean at each row of X, with its standard error and confidence limits."""
        quantile = normal_quantile(level)

        def interval(table: Table) -> tuple[np.ndarray, ...]:
            x = self._design.matrix(table, "F")
            columns = x @ self._to_terms
            variance = np.einsum("ij,ij->i", columns @ self._fit_in_basis.cov, columns)
            return mean_interval(self._family, self._linear_predictor(table, x), np.sqrt(variance.clip(0)), quantile)

        return self._interval_frame(X, interval)

    def summary(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """Return each term's estimate, Wald test and interval, beside the fit to the internal data alone.

        With `exponentiate`, estimates and limits are odds, risk or rate ratios; standard errors stay on the log scale.
        """
        self._require_fit()
        link = self._family.link.name
        if exponentiate and link not in ("logit", "log", "cloglog"):
            raise ValueError(f"With the {link} link, coefficients are not logarithms of ratios. Omit exponentiate.")
        coef, cov = self.params_.to_numpy(), self.cov_.to_numpy()
        columns = coefficient_table(coef, cov, *self._internal, normal_quantile(level), exponentiate)
        return Summary.of(columns, self.params_.index, self._borrowing_notes())
