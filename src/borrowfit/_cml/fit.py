"""From CML's options and a sample to a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from borrowfit import _progress
from borrowfit._borrowing import Binding, ConflictPolicy, Shift, as_second_phase, as_sources, bind, with_dropped_rows
from borrowfit._data import DesignSpec, Formula, Sample, column_name, complete_reference
from borrowfit._errors import SeparationError
from borrowfit._models.glm import GLMFit, Observations, get_family, pass_nanoseconds, stable_basis
from borrowfit._results.coefficients import Coefficients
from borrowfit._results.shrunk import shrunk_terms
from borrowfit._results.undersmoothing import undersmoothing
from borrowfit._sampling.case_control import Selection, read_strata
from borrowfit._sampling.penalties import shapes_of, smooths_among
from borrowfit._sampling.scheme import Drawn, Scheme
from borrowfit._sources.constants import with_constants

from . import options
from .case_control.population import CaseControlPopulation
from .case_control.problem import CaseControlProblem
from .estimate import Estimate, fit_by_regression, fit_cml
from .gaps import GLMGaps
from .population import Population
from .predictions import FittedGLM
from .problem import Problem
from .separation import resolves, with_finite_fit


@dataclass(eq=False, repr=False)
class CML(FittedGLM):
    """The options of `CMLRegressor`, but for the family."""

    formula: str | None = None
    _: KW_ONLY
    link: str | None = None
    external: Any = None
    method: str = "cml"
    design: str = "random"
    weights: str | None = None
    frequency: str | None = None
    cluster: str | None = None
    strata: str | None = None
    prevalence: Any = None
    overlap: Mapping[tuple[str, str], float] | None = None
    on_conflict: str = "shrink"
    conflict_level: float = 0.01
    proxies: Sequence[str] = ()
    offset: str | None = None
    cov_type: str = "auto"
    event: Any = None
    missing: str = "raise"
    n_threads: int | None = None
    progress: bool | str = "auto"

    _always_finite: ClassVar[bool] = False

    def _unresolved(self, error: SeparationError) -> None:
        """The data are separated, and no source supplies what they lack."""
        raise error

    def _check_formula(self, formula: Formula) -> None:
        formula.require_plain("Use CoxRegressor.")

    def _reserved_columns(self) -> tuple[str, ...]:
        named = column_name(self.offset, "offset") + column_name(self._matching, "strata")
        return options.proxy_names(self.proxies) + named + super()._reserved_columns()

    @property
    def _matching(self) -> str | None:
        """The strata of a case-control sample, which are not a survey's."""
        return self.strata if self.design == "case-control" else None

    def _scheme(self) -> Scheme:
        return Scheme(self.weights, self.frequency, self.cluster, None if self._matching else self.strata)

    def _weighs_counts(self) -> bool:
        return self.design == "random" and self.method != "plugin"

    def _fit(self, sample: Drawn) -> None:
        # The fit's own arrays have been freed by the time that the rows are copied.
        self._keep_people(sample.table, self._solve(sample))

    def _solve(self, sample: Drawn) -> np.ndarray | None:
        """Record the fit, and return the people that each row stands for."""
        self._family, self._offset = get_family(self.family, self.link), self.offset
        options.check_method(self.method, self.external, self.proxies, sample.formula)
        options.check_design(self.design, self.prevalence, self._family, self.external)
        options.check_sampling(sample.sampling, self.design, self.method, self.cov_type)
        self._family.check_response(sample.y, sample.response_name)
        self._design = DesignSpec.learn(sample.formula, sample.table)
        _progress.expect(self._nanoseconds(len(sample.y)))
        policy = self._policy(published=self.method == "plugin")
        problem, binding = self._bound(self._problem(sample), sample, policy)
        problem = with_finite_fit(problem, binding, regardless=self._always_finite)
        proxies = options.proxy_names(self.proxies)
        gaps = GLMGaps(problem, proxies, discounts=bool(proxies) and policy.action == "shrink")
        binding, shift = self._reconciled(policy, binding, gaps)
        if problem.separation is not None and not resolves(problem, binding, self.released_):
            self._unresolved(problem.separation.error)
            problem = replace(problem, separation=None)
        final, self.multipliers_ = problem.internal, np.empty(0)
        if binding is not None:
            final = self._estimate(gaps, binding, shift, policy)
            self.multipliers_ = final.multipliers
        self.dispersion_, self.n_iter_ = float(final.dispersion), final.n_iter
        self._record(self._by_term(problem, final, binding), self._by_term(problem, problem.internal, None))
        self._unseen = problem.unseen_terms(self._design.names)
        if isinstance(problem, CaseControlProblem) and not self._withheld:
            return problem.selection.people(final.coef, sample.y, sample.sampling.weights)
        return sample.sampling.weights

    def _bound(self, problem: Problem, sample: Drawn, policy: ConflictPolicy) -> tuple[Problem, Binding | None]:
        known = options.known_prevalence(self.prevalence, self.strata, sample)
        columns = (*sample.formula.variables, *self._predict_columns())
        binding = bind(self.external, sample, self.overlap, known, None if self.method == "gr" else columns)
        if binding is not None and problem.has_unknowns:
            binding.refuse_tilt()
        if self.method != "gr":
            # A model of women alone says nothing of the men among reference rows.
            imposed = binding is not None and binding.reference is not None
            self._check_proxies(sample if imposed else with_constants(sample, self._fit_columns()), problem.rows.offset)
        if binding is not None and binding.reference is not None:
            table = complete_reference(binding.reference, columns)
            problem = problem.imposed_on(self._design.matrix(table, "F"), self._offset_values(table))
        if binding is not None and (problem.has_unknowns or sample.sampling.weights is not None):
            binding = as_second_phase(binding, self.external)
            options.check_second_phase(binding, self.method)
            # Only the responses show what a cluster or the cohort has in common with the coefficients, and what a
            # penalty has shrunk. A proxy's gain needs the means.
            shrunk = self._design.penalties and not options.proxy_names(self.proxies)
            by_responses = binding.cohort.any() or not sample.sampling.simple or shrunk
            if problem.has_unknowns and by_responses and not binding.reference:
                problem = replace(problem, population=replace(problem.population, observed=True))
        if binding is not None and policy.action == "shrink" and problem.represents_population:
            binding = with_dropped_rows(binding, self.external, sample, self.overlap)
        return problem, binding

    def _estimate(self, gaps: GLMGaps, binding: Binding, shift: Shift | None, policy: ConflictPolicy) -> Estimate:
        robust = policy.action == "shrink" and self.cov_type == "auto"
        # The saddle point is that of a likelihood for independent rows, without a penalty.
        likely = gaps.problem.sampling.simple and not binding.cohort.any() and gaps.problem.penalty is None
        if self.method == "gr" or shift is not None or not likely or (robust and gaps.misfits(binding)):
            fit = fit_by_regression(gaps.problem, binding.evidence, gaps.used(binding), shift)
            return fit if self.method == "gr" else replace(fit, multipliers=gaps.multipliers(binding, shift))
        allowance = gaps.used(binding).allowance if gaps.discounts else 0.0
        return fit_cml(gaps.problem, binding.evidence, self.method == "plugin", allowance)

    def _problem(self, sample: Drawn) -> Problem:
        x, terms = self._design.matrix(sample.table, "F"), self._design.names
        sampling, observed, shapes = sample.sampling, self.method == "gr", shapes_of(self._design)
        rows = Observations(x, sample.y, self._family, self._offset_values(sample.table), sampling.weights)
        smooths = smooths_among(self._design)
        if self.design == "random":
            basis = stable_basis(x, terms, shapes)
            rows = replace(rows, x=basis.columns)
            whole = Population(rows, observed)
            return Problem(rows, basis, terms, basis.to_terms, whole, sampling, self.cov_type, smooths=smooths)
        selection = Selection.of(x, terms, sample.y, *read_strata(sample, self.strata), shapes)
        rows = replace(rows, x=selection.basis.columns)
        population = CaseControlPopulation.of(rows, selection, observed)
        axes = (selection.basis, selection.terms, selection.to_terms)
        return CaseControlProblem(rows, *axes, population, sampling, self.cov_type, selection, smooths=smooths)

    def _by_term(self, problem: Problem, fit: GLMFit, binding: Binding | None) -> Coefficients:
        to_terms = problem.to_terms[:, : len(fit.coef)]
        shrunk = shrunk_terms(self._design.penalties, problem.penalty, problem.internal.cov, fit.cov)
        alone, withheld = problem.internal, problem.withheld(binding)
        lighter = undersmoothing(self._formula, self._design, problem.penalty, alone.coef, alone.cov)
        return Coefficients(
            self._design.names, to_terms, fit.coef, fit.cov, withheld, problem.sampling.freedom, shrunk, lighter
        )

    def _nanoseconds(self, n_rows: int) -> float:
        """The passes of a typical fit: on the model alone, on the sources alone, and on both."""
        k, shrinks = len(self._design.names), self.on_conflict == "shrink"
        # A source with more values than that is a table of groups, of which a row is in one.
        q = sum(min(len(source.coef), k) for source in as_sources(self.external))
        alone = (3 if self._family.name == "gaussian" else 8) * pass_nanoseconds(n_rows, k)
        both = pass_nanoseconds(n_rows, 2 * (k + q)) if shrinks else 5 * pass_nanoseconds(n_rows, k + 2 * q)
        return alone + 7 * pass_nanoseconds(n_rows, q) + both if q else alone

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
