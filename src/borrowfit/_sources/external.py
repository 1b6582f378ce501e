"""`External`: what another study reported."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from borrowfit._data import parse_formula, read_number
from borrowfit._printing import Column, as_call
from borrowfit._sampling.scheme import Scheme

from .arguments import read_design, read_family, read_mapping
from .from_fit import summarise_fit
from .from_rows import summarise_rows
from .kinds import coefficients, means
from .kinds.callables import read_columns
from .kinds.case_control import CaseControlKind
from .kinds.coefficients import GLMKind
from .kinds.estimating import EquationKind, in_order
from .kinds.kind import Kind
from .kinds.means import read_means
from .kinds.predictor import PredictorKind
from .stored import read_json, write_json
from .study import Study, same_rows
from .survival import hazard_ratios, rates, registry
from .survival.curves import read_time
from .survival.hazard_ratios import HazardRatioKind
from .survival.risk_score import RiskScoreKind
from .tables import read_table
from .terms.spelling import read_baseline, read_term

type ByTerm = Mapping[str, float] | pd.Series

# The kinds that JSON can hold.
_FORMS = {
    "coefficients": coefficients.FORM,
    "means": means.FORM,
    "hazard ratios": hazard_ratios.FORM,
    "survival": registry.FORM,
    "rates": rates.FORM,
}
_FITTED = ("coef", "n", "se", "cov", "cases", "controls", "events")
_MODEL = ("family", "link", "design", "cases", "controls", "baseline", "baseline_survival", "centre")
_TIMED = ("events", "follow_up")


class External:
    """The coefficients of a model that another study fitted, and their uncertainty. Immutable.

    Parameters
    ----------
    formula : str
        The whole model that the study fitted, including any terms whose coefficients it did not report.
    coef : mapping or Series
        Values by term, on the linear predictor's scale, spelled as R, statsmodels, Stata or formulaic would.
    family, link : str
        The model's family, and its link if not the usual one. With `"cox"`, `coef` holds log hazard ratios.
    n, se, cov
        The study's size, standard errors by term, or the covariance (a labelled DataFrame, or an array in the order of
        `coef`). One is required; `cov` outranks `se`, which outranks `n`. `n=math.inf` declares the values exact.
    design, cases, controls
        `"case-control"` and its two counts, if the study sampled on the outcome. Their sum is `n`.
    events, follow_up : float, optional
        Of a Cox model: its number of events, which can stand in for `se`, and the time at which it stopped following
        people, in your unit. Without `follow_up`, that is taken to be like yours.
    baseline_survival, centre : optional
        Of a Cox model: survival by time, as in ``{10: 0.89}``, for a person whose linear predictor is `centre`, or 0.
    reference : frame, optional
        Covariates from the external population, where that differs from the internal one. The source's own are enough.
    covariates : mapping, optional
        The study's Table 1: by column a mean, a (mean, sd) or shares of levels, as in ``{"sex": {"male": 0.48}}``.
    subset : str, optional
        The only people whom the study describes, such as ``"trt == 0"``. The text is never run as code.
    same_population : bool
        Whether both studies are known to have sampled one population, as two halves of a cohort do. Otherwise the fit
        allows for a difference between them, and borrows less. ``shared="all"`` implies it.
    shared : int or "all"
        How many of the internal rows were also in this study. Needs `n`.
    heterogeneity : float or mapping
        A between-study standard deviation, added to the uncertainty.
    decimals : int or mapping, optional
        The places to which the values were rounded.
    baseline : sequence of str
        The terms of the study's reference levels, such as `"race[white]"`, where the formula does not name them.
    event : optional
        The label whose chance the study modelled. A fit then refuses data in which the other label is the event.
    name : str, optional
        What summaries, errors and `overlap` call this source.

    Examples
    --------
    >>> import borrowfit as bf
    >>> people = bf.datasets.load_nhanes()
    >>> paper = bf.External("diabetes ~ age + sex", {"age": 0.05, "sexmale": 0.35}, family="binomial", n=12000)
    >>> model = bf.CMLRegressor("diabetes ~ age + sex + waist", family="binomial", external=paper).fit(people[:400])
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
        design: str = "random",
        cases: float | None = None,
        controls: float | None = None,
        events: float | None = None,
        follow_up: float | None = None,
        baseline_survival: Mapping[float, float] | None = None,
        centre: float | None = None,
        reference: Any = None,
        covariates: Mapping[str, Any] | None = None,
        subset: str | None = None,
        same_population: bool = False,
        shared: int | str = 0,
        heterogeneity: float | ByTerm = 0.0,
        decimals: int | ByTerm | None = None,
        baseline: Sequence[str] = (),
        event: Any = None,
        name: str | None = None,
    ) -> None:
        model, values = parse_formula(formula, external=True), read_mapping(coef, "coef")
        distribution = read_family(family, link, model)
        for term in values:
            read_term(term, model)
        fitted = (formula, model, read_baseline(baseline, model))
        counts = read_design(design, cases, controls, n, family)
        self._kind: Kind
        if distribution is None:
            self._kind = HazardRatioKind.read(*fitted, values, baseline_survival, centre)
        elif any(value is not None for value in (events, follow_up, baseline_survival, centre)):
            raise ValueError("events, follow_up, baseline_survival and centre apply to family='cox' only.")
        else:
            self._kind = CaseControlKind(*fitted, distribution, *counts) if counts else GLMKind(*fitted, distribution)
        errors = {"n": sum(counts) if counts else n, "se": se, "cov": cov, "decimals": decimals}
        people = {"heterogeneity": heterogeneity, "shared": shared, "reference": reference}
        people |= {"covariates": covariates, "subset": subset, "events": events, "follow_up": follow_up}
        self._study = Study.read(
            values, model, model.variables, name=name, event=event, same_population=same_population, **errors, **people
        )
        if counts and self._study.variables:
            raise ValueError(
                "A case-control source takes no covariates or subset, since its people were chosen by their outcome "
                "and stand for no population. Leave them out, and fit to those of your rows that it describes."
            )

    @classmethod
    def _of(cls, kind: Kind, study: Study) -> Self:
        source = cls.__new__(cls)
        source._kind, source._study = kind, study
        return source

    @classmethod
    def from_data(
        cls,
        formula: str,
        data: Any,
        *,
        family: str = "gaussian",
        link: str | None = None,
        design: str = "random",
        weights: str | None = None,
        frequency: str | None = None,
        cluster: str | None = None,
        strata: str | None = None,
        event: Any = None,
        missing: str = "raise",
        **options: Any,
    ) -> Self:
        """Fit the model to individual rows, and keep only its coefficients, their sandwich covariance and the count.

        Parameters
        ----------
        formula : str
            The model to fit.
        data : DataFrame
            The other study's rows, in pandas or polars.
        family, link : str
            The model's family, which may be `"cox"`, and its link if not the usual one.
        design : {"random", "case-control"}
            Whether the rows were sampled on the outcome.
        weights, frequency, cluster, strata : str, optional
            Columns of sampling weights, of counts of identical rows, of dependent groups, and of a survey's strata.
        event : optional
            Which of the response's two labels is the event.
        missing : {"raise", "drop"}
            Whether incomplete rows are refused or left out.
        **options
            As in `External`: `same_population`, `shared`, `reference`, `covariates`, `subset`, `heterogeneity`, `name`.

        Examples
        --------
        >>> import borrowfit as bf
        >>> people = bf.datasets.load_nhanes()
        >>> bf.External.from_data("diabetes ~ age + sex", people, family="binomial").coef.round(2).to_dict()
        {'Intercept': -4.93, 'age': 0.05, 'sex[T.male]': 0.37}
        """
        _refuse(options, _FITTED, "from_data computes {} from the rows")
        if weights is not None and options.get("shared"):
            raise ValueError(
                "shared takes the source to be an unweighted cohort. Fit the source to the survey's other rows, and "
                "pass same_population=True."
            )
        scheme = Scheme(weights, frequency, cluster, strata)
        return cls(**summarise_rows(formula, data, family, link, design, event, missing, scheme) | options)

    @classmethod
    def from_fit(cls, result: Any, *, design: str = "random", **options: Any) -> Self:
        """Keep the formula, family, link, coefficients, covariance and size of a model that is already fitted.

        Parameters
        ----------
        result : fitted model
            A statsmodels formula fit: `ols`, `glm`, `logit`, `probit`, `poisson`, `gee` or `phreg`. Or lifelines'
            `CoxPHFitter` or `CoxTimeVaryingFitter`. A Cox model's `events` are kept too, and its `follow_up` unless you
            give one.
        design : {"random", "case-control"}
            Whether its rows were sampled on the outcome.
        **options
            As in `External`: `same_population`, `shared`, `reference`, `covariates`, `subset`, `heterogeneity`, `name`.

        Examples
        --------
        >>> import borrowfit as bf
        >>> people = bf.datasets.load_nhanes()
        >>> import statsmodels.formula.api as smf
        >>> survey = bf.External.from_fit(smf.ols("sbp ~ age + sex", people).fit(), name="survey")
        """
        _refuse(options, (*_FITTED, "formula", "family", "link"), "from_fit reads {} from the fit")
        return cls(**summarise_fit(result, design) | options)

    @classmethod
    def from_means(
        cls,
        response: str,
        means: Any,
        *,
        by: Any = None,
        bins: Any = None,
        n: Any = None,
        exposure: str | None = None,
        **options: Any,
    ) -> Self:
        """A mean, a prevalence or a rate, overall or by group.

        Parameters
        ----------
        response : str
            Your column that the values describe.
        means : float, mapping or sequence
            One number, a mapping from the groups, or the bands' values in order. A prevalence is a proportion.
        by : str or list of str, optional
            The columns that define the groups.
        bins : sequence or mapping, optional
            The edges of bands that include their lower edge, by column if there are several.
        n : float, mapping or sequence, optional
            The people in each group, or in all of them together.
        exposure : str, optional
            Your column of person-time. The means are then events per unit of it.
        se, decimals : optional
            Standard errors, and the places to which the values were rounded: one number, or by group.
        events, follow_up : optional
            With `exposure`: the events by group, which can stand in for `se`, and a Cox source's longest follow-up.
        **options
            As in `External`: `same_population`, `shared`, `reference`, `covariates`, `subset`, `heterogeneity`, `name`.

        Examples
        --------
        >>> import borrowfit as bf
        >>> by_sex = bf.External.from_means("diabetes", {"female": 0.13, "male": 0.15}, by="sex", n=9000)
        >>> by_age = bf.External.from_means("sbp", [118.2, 127.5], by="age", bins=[20, 40, 60], se=[0.4, 0.5])
        """
        _refuse(options, ("cov", *_MODEL), "{} does not apply to means")
        if exposure is not None:
            return cls._of(*rates.read_rates(response, means, by, bins, n, exposure, options))
        _refuse(options, _TIMED, "{} applies only to rates, with an exposure")
        return cls._of(*read_means(response, means, by, bins, n, options))

    @classmethod
    def from_survival(
        cls, response: str, survival: Any, *, by: Any = None, bins: Any = None, n: Any = None, **options: Any
    ) -> Self:
        """The chance of surviving to each of some times, as a registry reports it, for a `CoxRegressor`.

        Parameters
        ----------
        response : str
            Your model's response, such as ``"Surv(time, event)"``.
        survival : mapping or DataFrame
            The chance by time, in your unit. With `by`, map each group to such a curve, or pass a frame with a row for
            each group and a column for each time.
        by : str or list of str, optional
            The columns that define the groups.
        bins : sequence or mapping, optional
            The edges of bands that include their lower edge, by column if there are several.
        n : float or mapping, optional
            The people at the start, in each group or in all of them together.
        se, decimals : optional
            Standard errors, and the places to which the values were rounded: one number, or laid out as `survival` is.
        **options
            As in `External`: `same_population`, `shared`, `reference`, `covariates`, `subset`, `heterogeneity`, `name`.

        Examples
        --------
        >>> import borrowfit as bf
        >>> overall = bf.External.from_survival("Surv(years, died)", {5: 0.82, 10: 0.64}, se={5: 0.004, 10: 0.006})
        >>> curves = {"female": {5: 0.85}, "male": {5: 0.79}}
        >>> by_sex = bf.External.from_survival("Surv(years, died)", curves, by="sex", n=8000)
        """
        _refuse(options, ("cov", *_MODEL, *_TIMED), "{} does not apply to survival probabilities")
        return cls._of(*registry.read_survival(response, survival, by, bins, n, options))

    @classmethod
    def from_predictor(
        cls,
        formula: str,
        predict: Any,
        *,
        n: float,
        columns: Sequence[str] | None = None,
        alias: str | None = None,
        horizon: float | None = None,
        heterogeneity: float = 0.0,
        **options: Any,
    ) -> Self:
        """A risk score, or any other prediction of the mean response, that another study built.

        Parameters
        ----------
        formula : str
            The terms along which your model should agree with the predictions. ``"y ~ 1"`` asks only for the same mean.
        predict : function, fitted model or str
            A function from a frame to means, a scikit-learn or statsmodels fit, or the name of a column of predictions.
        n : float
            The number of people from whom it was built.
        columns : sequence of str, optional
            The variables that it reads, by default your model's covariates.
        alias : str, optional
            The prediction's name in `formula`.
        horizon : float, optional
            The time to which its risks refer, for a `CoxRegressor`.
        heterogeneity : float
            A between-study standard deviation for each of the formula's coefficients.
        **options
            As in `External`: `same_population`, `shared`, `reference`, `covariates`, `subset`, `name`.

        Examples
        --------
        >>> import borrowfit as bf
        >>> def expected(frame):
        ...     return 100 + 0.5 * frame["age"]
        >>> score = bf.External.from_predictor("sbp ~ h", expected, n=5000, columns=["age"], alias="h")
        """
        _refuse(options, ("se", "cov", "decimals", *_MODEL, *_TIMED), "{} does not apply to a predictor")
        if horizon is None:
            kind = PredictorKind.read(formula, predict, columns, alias)
            kind.formula.require_plain("Give the time to which its risks refer, as horizon=.")
        else:
            kind = RiskScoreKind.read(formula, predict, columns, alias, read_time(horizon, "horizon"))
            kind = replace(kind, formula=replace(kind.formula, intercept=True))
        options["heterogeneity"] = read_number(heterogeneity, "heterogeneity", low=0)
        options["n"] = read_number(n, "n", infinite=True)
        return cls._of(kind, Study.read({"error in each term": 0.0}, None, kind.variables, **options))

    @classmethod
    def from_equation(
        cls, function: Callable[..., Any], coef: Any, *, columns: Sequence[str] | None = None, **options: Any
    ) -> Self:
        """Estimates that solve an estimating equation which no formula describes.

        Parameters
        ----------
        function : callable
            ``function(coef, y, frame)`` gets two arrays and a frame, and returns a row for each person and a column for
            each coefficient. It must be affine in y.
        coef : mapping or sequence
            The reported root. A sequence's terms are called theta0, theta1, and so on.
        columns : sequence of str, optional
            The variables that it reads, by default your model's covariates.
        n, se, cov, decimals : optional
            The values' uncertainty, as in `External`. One of the first three is required.
        **options
            As in `External`: `same_population`, `shared`, `reference`, `covariates`, `subset`, `heterogeneity`, `name`.

        Examples
        --------
        >>> import borrowfit as bf
        >>> import numpy as np
        >>> def instrumented(coef, y, frame):
        ...     residual = y - coef[0] - coef[1] * frame["age"]
        ...     return np.column_stack([residual, residual * (frame["age"] > 50)])
        >>> source = bf.External.from_equation(instrumented, {"level": 100.0, "slope": 0.5}, n=5000)
        """
        _refuse(options, (*_MODEL, *_TIMED), "{} does not apply to an estimating function")
        if not callable(function):
            raise TypeError(f"function must be callable as function(coef, y, frame), not {type(function).__name__}.")
        values = read_mapping(in_order(coef, None, "coef"), "coef")
        options["se"] = in_order(options.get("se"), tuple(values), "se")
        kind = EquationKind(function, read_columns(columns))
        return cls._of(kind, Study.read(values, None, kind.variables, **options))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read the `text` that `to_json` wrote, in this or any earlier release. Nothing in it is run.

        Examples
        --------
        >>> import borrowfit as bf
        >>> source = bf.External.from_means("sbp", 124.1, se=0.3)
        >>> bf.External.from_json(source.to_json()) == source
        True
        """
        kind, arguments = read_json(text, _FORMS)
        constructors: dict[str, Any] = {"means": cls.from_means, "rates": cls.from_means, "survival": cls.from_survival}
        return constructors.get(kind, cls)(**arguments)

    def to_json(self) -> str:
        """Return strict, versioned JSON from which `from_json` builds an equal source."""
        record = self._record()
        if record["kind"] not in _FORMS:
            raise ValueError("This source holds code, which JSON never does. Share a model's coefficients instead.")
        if self._study.reference is not None:
            raise ValueError("This source holds individual rows, which JSON never does. Build it without reference.")
        return write_json(record, _FORMS[record["kind"]])

    @property
    def _variables(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return tuple(dict.fromkeys((*self._kind.variables, *self._study.variables)))

    def _record(self) -> dict[str, Any]:
        return self._study.record() | self._kind.record()

    @classmethod
    def from_table(
        cls,
        formula: str,
        table: Any,
        *,
        scale: str,
        terms: Mapping[Any, str | None] | None = None,
        column: Any = None,
        level: float = 0.95,
        decimal: str | None = None,
        se_scale: str | None = None,
        **options: Any,
    ) -> Self:
        """Read a table of estimates, as a journal, broom, statsmodels or Stata prints it.

        Parameters
        ----------
        formula : str
            The whole model behind the table, with its units, as in ``I(age / 10)`` for "per 10 years".
        table : DataFrame
            The printed cells. Text keeps the trailing zeros, which show the rounding.
        scale : {"ratio", "coef"}
            Whether the estimates are odds, risk, rate or hazard ratios, or coefficients.
        terms : mapping, optional
            From row labels, or (heading, label) pairs, to terms, where the label does not say.
        column : optional
            The header of the estimates, or words from it, if there are several.
        level : float
            The level of the printed intervals.
        decimal : {".", ","}, optional
            The decimal mark, where a figure such as 1,234 could have either.
        se_scale : {"ratio", "coef"}, optional
            Whether an error beside a ratio is that of the ratio or of its logarithm, where nothing else shows it.
        **options
            Passed to `External`, such as `family` and `n`. Hazard ratios need ``family="cox"``.

        Examples
        --------
        >>> import borrowfit as bf
        >>> import pandas as pd
        >>> table = pd.DataFrame({"OR (95% CI)": {"Age, per 10 years": "1.80 (1.69-1.92)", "Male": "1.61 (1.34-1.94)"}})
        >>> paper = bf.External.from_table("diabetes ~ I(age / 10) + male", table, scale="ratio", family="binomial")
        >>> paper.coef.round(2).tolist()
        [0.59, 0.48]
        """
        layout = {"terms": terms, "column": column, "decimal": decimal}
        printed = read_table(formula, table, options, scale=scale, level=level, se_scale=se_scale, **layout)
        return cls(formula, **printed, **options)

    def with_heterogeneity(self, heterogeneity: float | ByTerm) -> Self:
        """Return a copy with this `heterogeneity`, a between-study standard deviation: one number, or by term."""
        changed = copy.copy(self)
        changed._study = self._study.with_heterogeneity(heterogeneity)
        return changed

    @property
    def formula(self) -> str | None:
        """The model that the study fitted; None for an estimating function."""
        return self._kind.record()["formula"]

    @property
    def name(self) -> str | None:
        """What summaries, errors and `overlap` call this source."""
        return self._study.name

    @property
    def n(self) -> float | None:
        """The study's size, if it is known."""
        return self._study.report.n

    @property
    def coef(self) -> pd.Series:
        """The reported values, by term."""
        return pd.Series(self._study.report.coef, self._study.terms, name="coef", copy=True)

    @property
    def se(self) -> pd.Series | None:
        """The reported standard errors: None if only `n` is known, and NaN for any term that relies on `n`."""
        errors = self._study.report.se
        return None if np.isnan(errors).all() else pd.Series(errors, self._study.terms, name="se", copy=True)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, External):
            return NotImplemented
        return self._record() == other._record() and same_rows(self._study.reference, other._study.reference)

    def __hash__(self) -> int:
        return hash((self.formula, self.name, *self._study.report.coef.tolist()))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        facts = [repr(self.formula)] * (self.formula is not None) + [str(self._kind)]
        facts += [f"name={self.name!r}"] * (self.name is not None)
        facts += ["exact" if self.n == math.inf and self.se is None else f"n={self.n}"] * (self.n is not None)
        if self._study.event is not None or self._kind.record().get("family") == "binomial":
            facts.append(f"event={1 if self._study.event is None else self._study.event!r}")
        facts += [f"{name}={value:g}" for name in _TIMED if (value := getattr(self._study, name)) is not None]
        facts += ["same population"] * self._study.same_population
        facts += [f"shared={self._study.shared!r}"] * bool(self._study.shared)
        facts += [] if self._study.reference is None else [f"{len(self._study.reference)} reference rows"]
        facts += [] if self._study.subset is None else [f"subset={self._study.subset.text!r}"]
        people = [f"covariates: {', '.join(map(str, self._study.covariates))}"] * bool(self._study.covariates)
        table = pd.concat([self.coef, self.se], axis=1)
        if self._study.report.extra.any():
            table["added sd"] = np.sqrt(self._study.report.extra)
        columns = [Column("", str(name), cells.to_string(index=False).split(), False) for name, cells in table.items()]
        return as_call("External", facts, list(table.index), columns, people)


def _refuse(options: dict[str, Any], names: tuple[str, ...], reason: str) -> None:
    if given := [name for name in names if name in options]:
        raise TypeError(f"{reason.format(given[0])}. Leave it out.")
