"""Cox regression, as a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from borrowfit import _progress
from borrowfit._borrowing import Binding, ConflictPolicy, as_second_phase, as_sources, bind, with_dropped_rows
from borrowfit._data import Formula, Table, check_choice, read_outcomes
from borrowfit._models.cox import fit_nanoseconds
from borrowfit._results.coefficients import Coefficients
from borrowfit._results.shrunk import shrunk_terms
from borrowfit._results.undersmoothing import undersmoothing
from borrowfit._sampling.scheme import Drawn
from borrowfit._sampling.survival import CoxStudy
from borrowfit._sampling.units import Units

from .baseline import Baseline, Borrowing
from .errors import CoxErrors
from .gaps import CoxGaps
from .predictions import FittedCox


@dataclass(eq=False, repr=False)
class CoxRegressor(FittedCox):
    """A proportional hazards model that borrows from published hazard ratios, survival, risk scores and rates.

    Parameters
    ----------
    formula : str, optional
        Such as ``"Surv(time, event) ~ age + marker"``, or with ``Surv(start, stop, event)`` for late entry and for
        covariates that change. It may hold ``strata(site)`` and ``offset(x)``. Without one, all columns that no option
        names are used, and `y` is the columns of ``Surv``, or scikit-survival's records.
    external : External or list of External, optional
        Without it the fit is an ordinary Cox model.
    ties : {"efron", "breslow"}
        The approximation for events at the same time.
    weights, frequency, cluster : str, optional
        Columns of sampling weights, whose scale changes nothing; of counts of identical rows; and of groups within
        which rows may be dependent, such as a centre or the rows of one person.
    strata : str, optional
        The column of a survey's strata, within which the clusters are nested. For a separate baseline hazard in each
        group, write ``strata(...)`` in the formula.
    overlap : mapping, optional
        The people that two named sources share, as in ``{("a", "b"): 1500}``.
    on_conflict : {"shrink", "release", "raise", "keep"}
        "shrink" trusts each source in part. The others take its values as they stand, and where your data reject them:
        set them aside; raise `ConflictError`; or carry on.
    conflict_level : float
        The level of the test of the external values.
    cov_type : {"auto", "model", "sandwich"}
        Errors that hold when the model is a little wrong, also with few events; the inverse information; or Lin and
        Wei's sandwich. The last two are those of R's ``coxph``.
    event : optional
        Which of two labels is the event, where that is not 1 against 0.
    missing : {"raise", "drop"}
        Whether incomplete rows are refused, or left out of the fit.
    n_threads : int, optional
        By default the cores available.
    progress : "auto" or bool
        "auto" shows a bar on a terminal or in a notebook, once a call has taken two seconds.

    Attributes
    ----------
    params_ : Series
        Log hazard ratios.
    cov_ : DataFrame
    coef_ : ndarray
    proportionality_ : DataFrame
        By term, a test of proportional hazards.
    compatibility_, borrowed_, released_
        As for `CMLRegressor`.
    n_events_, n_iter_ : int

    Examples
    --------
    >>> import borrowfit as bf
    >>> import numpy as np
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> study = pd.DataFrame({"age": rng.normal(60, 10, 300), "marker": rng.normal(size=300)})
    >>> onset = rng.exponential(10 / np.exp(0.04 * (study.age - 60) + 0.5 * study.marker))
    >>> study = study.assign(years=np.minimum(onset, 8), died=onset < 8)
    >>> paper = bf.External("Surv(years, died) ~ age", {"age": 0.037}, family="cox", events=2000)
    >>> model = bf.CoxRegressor("Surv(years, died) ~ age + marker", external=paper).fit(study)
    >>> hazard_ratios = model.summary(exponentiate=True)
    >>> five_year_risks = model.predict_risk(study[:3], 5)
    """

    formula: str | None = None
    _: KW_ONLY
    external: Any = None
    ties: str = "efron"
    weights: str | None = None
    frequency: str | None = None
    cluster: str | None = None
    strata: str | None = None
    overlap: Mapping[tuple[str, str], float] | None = None
    on_conflict: str = "shrink"
    conflict_level: float = 0.01
    cov_type: str = "auto"
    event: Any = None
    missing: str = "raise"
    n_threads: int | None = None
    progress: bool | str = "auto"

    def _check_formula(self, formula: Formula) -> None:
        if formula.response is not None and not formula.times:
            raise ValueError(
                f"A Cox model's formula has Surv(time, event) on its left, and not {formula.response.name}. For a "
                "response without times, use CMLRegressor."
            )

    def _drawn(
        self, table: Table, y: Any, sample_weight: Any, units: Units | None, repeated: bool = False
    ) -> tuple[Drawn, tuple[str, ...]]:
        return super()._drawn(table, y if y is None else read_outcomes(table, y), sample_weight, units, repeated)

    def _fit(self, sample: Drawn) -> None:
        self._solve(sample)
        table, weights = sample.table, sample.sampling.weights
        if (rows := self._study.first_rows) is not None:
            table, weights = table.take(rows), None if weights is None else weights[rows]
        self._keep_people(table, weights)

    def _solve(self, sample: Drawn) -> None:
        check_choice(self.ties, "ties", ("efron", "breslow"))
        sample.sampling.check_cov_type(self.cov_type)
        # Hazard ratios are refitted, and other values cost about as much as a few of them.
        widths = [min(len(source.coef), len(sample.formula.terms) + 1) for source in as_sources(self.external)]
        _progress.expect(sum(fit_nanoseconds(len(sample.y), width) for width in widths))
        policy, study = self._policy(), CoxStudy.of(sample, self.ties == "efron")
        fit, errors = study.fit, CoxErrors(study, self.cov_type)
        binding = self._bound(replace(sample, times=fit.times.changed(risk=fit.risk)), policy)
        gaps = CoxGaps(errors, discounts=binding is not None and binding.unsure is not None)
        binding, shift = self._reconciled(policy, binding, gaps)
        final = internal = fit.coef, gaps.alone(binding)
        if binding is not None:
            final = gaps.combined(fit.coef, binding, shift)
        self._design, self._tests = study.design, {}
        self._baseline = Baseline(gaps, None if binding is None else Borrowing(binding, shift), final[0])
        self.n_events_, self.n_iter_ = int(sample.y.sum()), fit.n_iter
        self._record(*(_by_term(sample.formula, study, coef, cov, internal[1]) for coef, cov in (final, internal)))

    def _bound(self, sample: Drawn, policy: ConflictPolicy) -> Binding | None:
        binding = bind(self.external, sample, self.overlap)
        if binding is not None and sample.sampling.weights is not None:
            binding = as_second_phase(binding, self.external)
        if binding is not None and policy.action == "shrink":
            binding = with_dropped_rows(binding, self.external, sample, self.overlap)
        return binding

    def _without_external(self) -> dict[str, Any]:
        return {"external": None, "overlap": None}


def _by_term(formula: Formula, study: CoxStudy, coef: np.ndarray, cov: np.ndarray, alone: np.ndarray) -> Coefficients:
    design, fit, shown = study.design, study.fit, np.zeros(len(coef), bool)
    shrunk = shrunk_terms(design.penalties, fit.penalty, alone, cov)
    lighter = undersmoothing(formula, design, fit.penalty, fit.coef, alone)
    return Coefficients(design.names, fit.to_terms, coef, cov, shown, study.sampling.freedom, shrunk, lighter)
