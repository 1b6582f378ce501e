"""`External`: what another study reported."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from .._data import DesignSpec, Table, as_table, complete_rows, parse_formula, read_sample
from .._glm.families import get_family
from .._glm.fit import fit_glm
from .arguments import by_term, read_covariance, read_mapping, read_number
from .equations import GLMKind, Kind
from .spelling import read_term
from .uncertainty import Report

ByTerm: TypeAlias = Mapping[str, float] | pd.Series


class External:
    """The coefficients of a model that another study fitted, and their uncertainty. Immutable.

    Parameters
    ----------
    formula : str
        The whole model that the study fitted, including any terms whose coefficients it did not report.
    coef : mapping or Series
        Values by term, on the linear predictor's scale, spelled as R, statsmodels, Stata or formulaic would.
    family, link : str
        The model's family, and its link if not the usual one.
    n, se, cov
        The study's size, standard errors by term, or the covariance (a labelled DataFrame, or an array in the order of
        `coef`). One is required; `cov` outranks `se`, which outranks `n`. `n=math.inf` declares the values exact.
    reference : frame, optional
        Covariates from the external population, where that differs from the internal one. For CML only.
    shared : int or "all"
        How many of the internal rows were also in this study. Needs `n`.
    heterogeneity : float or mapping
        A between-study standard deviation, added to the uncertainty.
    decimals : int or mapping, optional
        The places to which the values were rounded.
    name : str, optional
        What summaries, errors and `overlap` call this source.
    """

    def __init__(
        self,
        formula: str,
        coef: ByTerm,
        *,
        family: str = "gaussian",
        link: str | None = None,
        n: float | None = None,
        se: ByTerm | None = None,
        cov: Any = None,
        reference: Any = None,
        shared: int | str = 0,
        heterogeneity: float | ByTerm = 0.0,
        decimals: int | ByTerm | None = None,
        name: str | None = None,
    ) -> None:
        model, values = parse_formula(formula, external=True), read_mapping(coef, "coef")
        terms = tuple(values)
        for term in terms:
            read_term(term, model)
        if n is None and se is None and cov is None:
            raise ValueError("Give the study's uncertainty as n, se or cov. If the values are exact, pass n=math.inf.")
        if n is not None:
            read_number(n, "n", low=1, infinite=True)
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be text, not {name!r}.")
        errors = np.full(len(terms), np.nan)
        if se is not None:
            errors = by_term(read_mapping(se, "se"), terms, model, "se", default=np.nan, low=0)
        if cov is not None:
            cov = read_covariance(cov, terms, model)
            errors = np.sqrt(cov.diagonal())
        if n is None and np.isnan(errors).any():
            raise ValueError(f"se has no value for {terms[np.isnan(errors).argmax()]!r}. Add it, or give n as well.")
        extra = by_term(heterogeneity, terms, model, "heterogeneity", default=0.0, low=0) ** 2
        if decimals is not None:
            # A rounding error is uniform over one unit of the last place.
            extra += 100.0 ** -by_term(decimals, terms, model, "decimals", default=np.inf, low=-20) / 12
        if shared != "all":
            read_number(shared, "shared (a count of rows, or 'all')", low=0)
        if shared and (n is None or reference is not None):
            raise ValueError(
                "shared needs the study's size n, and rules out a reference sample from another population."
            )

        self._formula, self._model, self._terms, self._name, self._shared = formula, model, terms, name, shared
        self._kind: Kind = GLMKind(model, terms, get_family(family, link))
        self._report = Report(np.array(list(values.values())), n, errors, cov, extra)
        self._reference = None if reference is None else _own_copy(as_table(reference), model.variables)

    @classmethod
    def from_data(
        cls,
        formula: str,
        data: Any,
        *,
        family: str = "gaussian",
        link: str | None = None,
        missing: str = "raise",
        **options: Any,
    ) -> Self:
        """Fit the model to individual rows, and keep only its coefficients, their sandwich covariance and the count.

        `missing="drop"` leaves out incomplete rows. Other options, such as `shared` and `name`, go to `External`.
        """
        model, distribution = parse_formula(formula, external=True), get_family(family, link)
        if model.response is None:
            raise ValueError(f"The formula must name the response, as in 'y ~ {formula.lstrip('~ ')}'.")
        if fitted := sorted(options.keys() & {"coef", "n", "se", "cov"}):
            raise TypeError(f"from_data computes {fitted[0]} from the rows. Leave it out.")
        sample = read_sample(model, as_table(data), missing=missing)
        distribution.check_response(sample.y, model.response.name)
        spec = DesignSpec.learn(model, sample.table)
        fit = fit_glm(spec.matrix(sample.table, "F"), sample.y, distribution, spec.names, sandwich=True)
        coef = dict(zip(spec.names, fit.coef, strict=True))
        return cls(formula, coef, family=family, link=link, n=len(sample.y), cov=fit.cov, **options)

    @property
    def formula(self) -> str:
        return self._formula

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def n(self) -> float | None:
        return self._report.n

    @property
    def coef(self) -> pd.Series:
        return pd.Series(self._report.coef, self._terms, name="coef", copy=True)

    @property
    def se(self) -> pd.Series | None:
        """The reported standard errors: None if only `n` is known, and NaN for any term that relies on `n`."""
        return (
            None if np.isnan(self._report.se).all() else pd.Series(self._report.se, self._terms, name="se", copy=True)
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        facts = [repr(self.formula), str(self._kind)]
        facts += [f"name={self.name!r}"] * (self.name is not None)
        facts += ["exact" if self.n == math.inf and self.se is None else f"n={self.n}"] * (self.n is not None)
        facts += [f"shared={self._shared!r}"] * bool(self._shared)
        facts += [] if self._reference is None else [f"{len(self._reference)} reference rows"]
        table = pd.concat([self.coef, self.se], axis=1)
        if self._report.extra.any():
            table["added sd"] = np.sqrt(self._report.extra)
        return f"External({', '.join(facts)})\n{table.to_string()}"


def _own_copy(table: Table, needed: tuple[str, ...]) -> Table:
    complete_rows(table, needed, "raise")
    return Table(copy.deepcopy(table.source), table.names, table.named)
