"""What every fitted model with coefficients reports: a summary, contrasts and tests, by term."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from borrowfit._data import DesignSpec, read_names, read_number
from borrowfit._estimator import interval_quantile
from borrowfit._printing import as_pvalue
from borrowfit._summary import Summary, coefficient_layout, size_note
from borrowfit._wald import WaldTest

from .borrower import Borrower
from .coefficients import Coefficients, standard_errors, wald_columns
from .labelled import Labelled, is_curve


class Reports(ABC):
    """For one fit or a pool of them. A subclass sets `_design`, and calls `_record`."""

    _design: DesignSpec

    @property
    @abstractmethod
    def borrowed_(self) -> pd.Series | None: ...

    @abstractmethod
    def _require_fit(self) -> None: ...

    @abstractmethod
    def _notes(self) -> list[str]:
        """On the model, its rows and its sources."""

    def _further_columns(self) -> dict[str, np.ndarray]:
        return {}

    def _freedom_note(self) -> str | None:
        freedom = self._coefficients.freedom
        return f"Tests and intervals use Student's t on {freedom:g} degrees of freedom." if freedom < np.inf else None

    def _check_ratios(self) -> None:  # noqa: B027
        """Raise unless the coefficients are logarithms of ratios."""

    def _ratio_name(self) -> str:
        """What the exponential of a coefficient is."""
        return "ratio"

    def _why_withheld(self, terms: list[str]) -> str:
        return f"The data do not identify {terms}."

    def _record(self, final: Coefficients, internal: Coefficients) -> None:
        self._coefficients, self._internal = final, internal
        (coef, cov), terms = final.by_term(), pd.Index(final.names)
        self._withheld = [final.names[j] for j in np.flatnonzero(final.withheld)]
        self.params_, self.cov_ = pd.Series(coef, index=terms), pd.DataFrame(cov, index=terms, columns=terms)
        self.coef_ = coef[self._design.intercept :].copy()
        self.intercept_ = float(coef[0]) if self._design.intercept else 0.0

    def _require_scale(self, exponentiate: bool) -> None:
        self._require_fit()
        if exponentiate:
            self._check_ratios()

    def summary(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """Return each term's estimate, Wald test and interval, beside those from the study alone.

        It prints the main columns, rounded, with the numbers of rows and events and notes on the sources.

        Parameters
        ----------
        level : float
            Of the intervals.
        exponentiate : bool
            Give estimates and limits as odds, risk, rate or hazard ratios. Standard errors stay on the log scale.

        Returns
        -------
        DataFrame
            `estimate, se, z, pvalue, lower, upper`; the study's own `internal_estimate, internal_se, internal_lower,
            internal_upper`; and `variance_ratio`, which is `(se / internal_se)²`. Each `s()` and `ridge()` has a row at
            the end, with its effective degrees of freedom, `edf`, and its `pvalue`.

        Examples
        --------
        >>> import borrowfit as bf
        >>> model = bf.CMLRegressor("diabetes ~ age + sex", family="binomial").fit(bf.datasets.load_nhanes())
        >>> ratios = model.summary(exponentiate=True)[["estimate", "lower", "upper"]]
        """
        self._require_scale(exponentiate)
        freedom = self._coefficients.freedom_of(np.eye(len(self.params_)))
        fits = (self._coefficients.by_term(), self._internal.by_term())
        columns, alone = (wald_columns(coef, standard_errors(cov), level, exponentiate, freedom) for coef, cov in fits)
        columns |= {"internal_estimate": alone["estimate"], "internal_se": alone["se"]}
        with np.errstate(divide="ignore", invalid="ignore"):
            columns["variance_ratio"] = (columns["se"] / alone["se"]) ** 2
        columns |= {"internal_lower": alone["lower"], "internal_upper": alone["upper"]}
        notes, further = self._notes(), self._further_columns()
        ratio = self._ratio_letters()
        shown = coefficient_layout(level, ratio if exponentiate else "estimate", self.borrowed_ is not None, [*further])
        if withheld := [term for term in self._withheld if term not in self._basis_columns]:
            notes.append(self._why_withheld(withheld))
        notes += filter(None, [*self._curve_notes(), self._freedom_note()])
        if exponentiate:
            notes.append(f"{ratio} is the {self._ratio_name()}. Standard errors are on the log scale.")
        columns |= further
        if not self._coefficients.shrunk:
            return Summary.of(columns, self.params_.index, notes, shown)
        notes.append("edf is the effective degrees of freedom of a whole term, and its pvalue tests for no effect.")
        table = self._with_shrunk_rows(pd.DataFrame(columns, self.params_.index))
        return Summary.of({name: table[name].to_numpy() for name in table.columns}, table.index, notes, shown)

    def table(
        self,
        terms: str | Sequence[str] | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        units: Mapping[str, float | tuple[float, str]] | None = None,
        exponentiate: bool = False,
        level: float = 0.95,
        intercept: bool = False,
        internal: bool = True,
        decimals: int | None = None,
    ) -> pd.DataFrame:
        """Return the rows of a forest plot as a table of text for a paper, with cells such as "1.48 (0.90, 2.43)".

        Parameters
        ----------
        terms : str or list of str
            Those to show, in this order. A factor's name stands for all its levels. By default all but the columns of
            splines and polynomials.
        labels : mapping
            Text in place of a term's or a factor's name, as in ``{"sbp": "Systolic pressure"}``.
        units : mapping
            The change in a term that its estimate is for: ``{"age": 10}``, or ``{"age": (10, "years")}``.
        exponentiate : bool
            Give odds, risk, rate or hazard ratios.
        level : float
            Of the intervals.
        intercept, internal : bool
            Whether to show the intercept, and a column for the study alone.
        decimals : int
            By default, as few as suit all the rows.

        Examples
        --------
        >>> import borrowfit as bf
        >>> model = bf.CMLRegressor("diabetes ~ age + sex", family="binomial").fit(bf.datasets.load_nhanes())
        >>> table = model.table(labels={"sex": "Sex"}, units={"age": (10, "years")}, exponentiate=True)
        """
        shown = Labelled.of(
            self,
            terms,
            labels=labels,
            units=units,
            exponentiate=exponentiate,
            level=level,
            intercept=intercept,
            internal=internal,
            decimals=decimals,
        )
        header = f"{self._ratio_letters() if exponentiate else 'Estimate'} ({100 * level:g}% CI)"
        columns = {header: shown.texts[0], "p": [as_pvalue(p) if np.isfinite(p) else "" for p in shown.pvalues]}
        return pd.DataFrame(columns | {f"{header}, study alone": texts for texts in shown.texts[1:]}, shown.names)

    def _ratio_letters(self) -> str:
        return "".join(word[0] for word in self._ratio_name().upper().split())

    def _curve_notes(self) -> list[str]:
        """A test of each spline or polynomial with all its interactions, since no row of the table says much."""
        design, fit, notes = self._design, self._coefficients, []
        for factor in (factor for factor in design.codings if is_curve(design, factor)):
            at = fit.positions([name for p, names in design.terms.items() if factor in dict(p) for name in names])
            if len(at) > 1 and not fit.untestable(at):
                test = fit.test(at)
                notes.append(f"The {len(at)} columns with {factor.name}, tested together: p = {test.pvalue:.2g}.")
        return notes

    @property
    def _basis_columns(self) -> list[str]:
        """Those of the smooths, which mean nothing one by one."""
        return [self._design.names[j] for term in self._design.penalties if term.smooth for j in term.columns]

    def _with_shrunk_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        fit, rows = self._coefficients, {}
        for term, edf, *_ in fit.shrunk:
            at = term.columns.tolist()
            rows[term.name] = {"pvalue": np.nan if fit.untestable(at) else fit.test(at).pvalue, "edf": edf}
        return pd.concat([table.drop(index=self._basis_columns), pd.DataFrame.from_dict(rows, orient="index")])

    def contrast(self, weights: Mapping[str, float], level: float = 0.95, exponentiate: bool = False) -> pd.Series:
        """Return `estimate, se, z, pvalue, lower, upper` for a weighted sum of coefficients.

        `weights` is by term, as in `{"age": 10}`, and `level` is the interval's. `exponentiate` gives a ratio.
        """
        self._require_scale(exponentiate)
        if not isinstance(weights, Mapping | pd.Series):
            raise TypeError("weights must map terms to numbers, as in {'age': 10}.")
        values = {term: read_number(weight, f"weights[{term!r}]") for term, weight in weights.items()}
        values = {term: weight for term, weight in values.items() if weight}
        row = np.zeros((1, len(self.params_)))
        row[0, self._positions(list(values))] = list(values.values())
        fit = self._coefficients
        columns = wald_columns(
            row @ fit.to_terms @ fit.coef, fit.errors_of(row), level, exponentiate, fit.freedom_of(row)
        )
        return pd.Series({name: column[0] for name, column in columns.items()})

    def wald_test(self, terms: str | Sequence[str]) -> WaldTest:
        """Return the χ² `statistic`, `df` and `pvalue` for the coefficients of `terms` all being zero.

        A factor or interaction, such as `"race"`, stands for all its levels. A whole `s()` or `ridge()` has the
        summary's test.
        """
        self._require_fit()
        names = [name for term in read_names(terms, "terms") for name in self._design.columns_of(term) or [term]]
        positions = self._coefficients.positions(list(dict.fromkeys(names)))
        if withheld := self._coefficients.untestable(positions):
            raise ValueError(self._why_withheld(withheld))
        return self._coefficients.test(positions)

    def _positions(self, terms: list[str]) -> list[int]:
        positions = self._coefficients.positions(terms)
        if withheld := [term for term in terms if term in self._withheld]:
            raise ValueError(self._why_withheld(withheld))
        return positions


class Results(Borrower, Reports):
    """A subclass's `_fit` sets `_design`, and ends with `_record`."""

    @abstractmethod
    def _describe(self) -> str:
        """The model, in a few words."""

    def _heading(self, *others: Results) -> list[str]:
        """`others` are fits to other imputations of the same rows."""
        size = size_note(self._rows_note, [fit._n_events for fit in (self, *others)])
        return [f"{self._describe()}, on {size}.", *filter(None, [self._event_note])]

    def _notes(self) -> list[str]:
        return self._heading() + self._borrowing_notes()

    def _design_freedom(self) -> float:
        return self._coefficients.freedom

    def _quantile(self, level: float, exponentiate: bool) -> float:
        self._require_scale(exponentiate)
        return interval_quantile(level, self._coefficients.freedom)
