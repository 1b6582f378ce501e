"""The estimator: from its options and a sample to a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from borrowfit import _progress
from borrowfit._borrowing import Binding, ConflictPolicy, Shift, as_sources, bind, with_dropped_rows
from borrowfit._data import DesignSpec, Sample, column_name, complete_rows
from borrowfit._models.glm import GLMFit, Observations, get_family, pass_nanoseconds, stable_basis
from borrowfit._results.coefficients import Coefficients
from borrowfit._sampling.case_control import Selection, read_strata
from borrowfit._sampling.sampling import Sampling

from . import options
from .case_control.population import CaseControlPopulation
from .case_control.problem import CaseControlProblem
from .estimate import Estimate, fit_by_regression, fit_cml
from .gaps import GLMGaps
from .population import Population
from .predictions import FittedGLM
from .problem import Problem
from .separation import require_resolved, with_finite_fit


@dataclass(eq=False, repr=False)
class CMLRegressor(FittedGLM):
    """A generalised linear model, constrained to agree with models that other studies published.

    Parameters
    ----------
    formula : str, optional
        Such as ``"diabetes ~ age + sex + waist"``. Without one, all columns that no option names are used.
    family : {"gaussian", "binomial", "poisson", "gamma"}
    link : str, optional
        ``"logit"``, ``"probit"``, ``"cloglog"`` or ``"log"`` for the binomial; ``"log"`` or ``"inverse"`` for the
        gamma. The first is the default.
    external : External or list of External, optional
        Without it the fit is an ordinary GLM.
    method : {"cml", "plugin", "gr"}
        Weigh the external values by their uncertainty; hold them fixed, and add their uncertainty by the δ method; or
        use Chen and Chen's generalised regression, which needs no `proxies`.
    design : {"random", "case-control"}
        How your rows were sampled. A case-control sample needs the binomial family with the logit link.
    strata : str, optional
        The column within whose levels cases and controls were sampled.
    prevalence : float or mapping, optional
        The outcome's known prevalence in the population of a case-control sample, by stratum if it has `strata`.
    overlap : mapping, optional
        The people that two named sources share, as in ``{("a", "b"): 1500}``.
    on_conflict : {"shrink", "release", "raise", "keep"}
        "shrink" allows each source to describe somewhat different people, unless it has `same_population`, and borrows
        less the further it is from your data. The others take the values as they stand, and where your data reject
        them: treat the fewest terms that restore agreement as unreported; raise `ConflictError`; or carry on.
    conflict_level : float
        The level of the test of the external values.
    proxies : sequence of str
        External variables that this model leaves out, because given its covariates they say nothing of the response.
    offset : str, optional
        A column added to the linear predictor.
    cov_type : {"auto", "model", "sandwich"}
        Errors that hold when the family's variance is wrong, also in small samples; those that take it to be right; or
        the plain sandwich (HC0).
    missing : {"raise", "drop"}
    n_threads : int, optional
    progress : "auto" or bool
        "auto" shows a bar on a terminal or in a notebook, once a call has taken two seconds.

    Attributes
    ----------
    params_ : Series
        NaN for a term that a case-control sample hides and nothing else identifies.
    cov_ : DataFrame
    coef_ : ndarray
        `params_` without the intercept.
    intercept_ : float
    multipliers_ : ndarray
        The Lagrange multipliers, one for each external term.
    compatibility_ : Compatibility or None
        The test of the external values: `statistic`, `df`, `pvalue` and a `table` by term.
    borrowed_ : Series or None
        By source and term, the share of the possible gain that was taken.
    released_ : list of (source name, term)
        The values that the test rejects and that no longer count, which a `ConflictWarning` also names.
    dispersion_ : float
    n_iter_ : int
    """

    formula: str | None = None
    _: KW_ONLY
    family: str = "gaussian"
    link: str | None = None
    external: Any = None
    method: str = "cml"
    design: str = "random"
    strata: str | None = None
    prevalence: Any = None
    overlap: Mapping[tuple[str, str], float] | None = None
    on_conflict: str = "shrink"
    conflict_level: float = 0.01
    proxies: Sequence[str] = ()
    offset: str | None = None
    cov_type: str = "auto"
    missing: str = "raise"
    n_threads: int | None = None
    progress: bool | str = "auto"

    def _reserved_columns(self) -> tuple[str, ...]:
        named = column_name(self.offset, "offset") + column_name(self.strata, "strata")
        return options.proxy_names(self.proxies) + named + super()._reserved_columns()

    def _fit(self, sample: Sample) -> None:
        self._family, self._offset = get_family(self.family, self.link), self.offset
        options.check_method(self.method, self.cov_type, self.external, self.proxies)
        options.check_design(self.design, self.strata, self.prevalence, self._family, self.external)
        self._family.check_response(sample.y, options.response_name(sample))
        self._design = DesignSpec.learn(sample.formula, sample.table)
        _progress.expect(self._nanoseconds(len(sample.y)))
        policy = self._policy(published=self.method == "plugin")
        problem, binding = self._bound(self._problem(sample), sample, policy)
        problem = with_finite_fit(problem, binding)
        proxies = options.proxy_names(self.proxies)
        gaps = GLMGaps(problem, proxies, discounts=bool(proxies) and policy.action == "shrink")
        binding, shift = self._reconciled(policy, binding, gaps)
        require_resolved(problem, binding, self.released_)
        final, self.multipliers_ = problem.internal, np.empty(0)
        if binding is not None:
            final = self._estimate(gaps, binding, shift)
            self.multipliers_ = final.multipliers
        self.dispersion_, self.n_iter_ = float(final.dispersion), final.n_iter
        self._record(self._by_term(problem, final, binding), self._by_term(problem, problem.internal, None))
        self._unseen = problem.unseen_terms(self._design.names)

    def _bound(self, problem: Problem, sample: Sample, policy: ConflictPolicy) -> tuple[Problem, Binding | None]:
        known = options.known_prevalence(self.prevalence, self.strata, sample)
        binding = bind(self.external, sample, self.overlap, known)
        if self.method != "gr":
            self._check_proxies(sample, problem.rows.offset)
        if binding is not None and binding.reference is not None:
            columns = (*sample.formula.variables, *self._predict_columns())
            table = complete_rows(binding.reference, columns, "raise").table
            problem = problem.imposed_on(self._design.matrix(table, "F"), self._offset_values(table))
        if binding is not None and policy.action == "shrink" and problem.represents_population:
            binding = with_dropped_rows(binding, self.external, sample, self.overlap)
        return problem, binding

    def _estimate(self, gaps: GLMGaps, binding: Binding, shift: Shift | None) -> Estimate:
        if self.method == "gr" or shift is not None:
            fit = fit_by_regression(gaps.problem, binding.evidence, gaps.used(binding), shift)
            return fit if self.method == "gr" else replace(fit, multipliers=gaps.multipliers(binding, shift))
        allowance = gaps.used(binding).allowance if gaps.discounts else 0.0
        return fit_cml(gaps.problem, binding.evidence, self.method == "plugin", allowance)

    def _problem(self, sample: Sample) -> Problem:
        x, terms = self._design.matrix(sample.table, "F"), self._design.names
        rows = Observations(x, sample.y, self._family, self._offset_values(sample.table))
        sampling, observed = Sampling(len(x)), self.method == "gr"
        if self.design == "random":
            basis = stable_basis(x, terms)
            rows = replace(rows, x=basis.columns)
            return Problem(rows, basis, terms, basis.to_terms, Population(rows, observed), sampling, self.cov_type)
        selection = Selection.of(x, terms, sample.y, *read_strata(sample, self.strata))
        rows = replace(rows, x=selection.basis.columns)
        population = CaseControlPopulation.of(rows, selection, observed)
        axes = (selection.basis, selection.terms, selection.to_terms)
        return CaseControlProblem(rows, *axes, population, sampling, self.cov_type, selection)

    def _by_term(self, problem: Problem, fit: GLMFit, binding: Binding | None) -> Coefficients:
        to_terms = problem.to_terms[:, : len(fit.coef)]
        return Coefficients(self._design.names, to_terms, fit.coef, fit.cov, problem.withheld(binding))

    def _nanoseconds(self, n_rows: int) -> float:
        """The passes of a typical fit: on the model alone, on the sources alone, and on both."""
        k, q = len(self._design.names), sum(len(source.coef) for source in as_sources(self.external))
        alone = 7 * pass_nanoseconds(n_rows, k)
        return alone + 7 * pass_nanoseconds(n_rows, q) + 6 * pass_nanoseconds(n_rows, k + 2 * q) if q else alone

    def _without_external(self) -> dict[str, Any] | None:
        identified = self.design == "random" or self.prevalence is not None
        return {"external": None, "overlap": None, "proxies": (), "method": "cml"} if identified else None

    def _check_proxies(self, sample: Sample, offset: np.ndarray | None) -> None:
        predictions = [name for name in super()._reserved_columns() if name not in options.proxy_names(self.proxies)]
        modelled = (*sample.formula.variables, *predictions)
        if offset is not None:
            modelled += self._predict_columns()
            for source in as_sources(self.external):
                modelled += source._kind.offset_variables(sample.table, offset)
        options.check_proxies(options.proxy_names(self.proxies), modelled, self._fit_columns())
