"""The estimator: from its options and a sample to a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from borrowfit import _progress
from borrowfit._borrowing import Binding, as_sources, bind
from borrowfit._data import DesignSpec, Sample, column_name, complete_rows
from borrowfit._models.glm import GLMFit, Observations, get_family, pass_nanoseconds, stable_basis
from borrowfit._results.coefficients import Coefficients
from borrowfit._sampling.case_control import Selection, read_strata
from borrowfit._sampling.sampling import Sampling

from . import options
from .case_control.population import CaseControlPopulation
from .case_control.problem import CaseControlProblem
from .estimate import fit_cml, fit_gr
from .population import Population
from .predictions import FittedGLM
from .problem import Problem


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
    released_ : list of (source name, term)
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
    on_conflict: str = "release"
    conflict_level: float = 0.01
    proxies: Sequence[str] = ()
    offset: str | None = None
    cov_type: str = "model"
    missing: str = "raise"
    n_threads: int | None = None
    progress: bool | str = "auto"

    def _reserved_columns(self) -> tuple[str, ...]:
        named = column_name(self.offset, "offset") + column_name(self.strata, "strata")
        return options.proxy_names(self.proxies) + named

    def _fit(self, sample: Sample) -> None:
        self._family, self._offset = get_family(self.family, self.link), self.offset
        options.check_method(self.method, self.cov_type, self.external, self.proxies)
        options.check_design(self.design, self.strata, self.prevalence, self._family, self.external)
        self._family.check_response(sample.y, options.response_name(sample))
        self._design = DesignSpec.learn(sample.formula, sample.table)
        _progress.expect(self._nanoseconds(len(sample.y)))
        problem = self._problem(sample)
        binding = bind(
            self.external, sample, self.overlap, options.known_prevalence(self.prevalence, self.strata, sample)
        )
        if self.method != "gr":
            self._check_proxies(sample, problem.rows.offset)
        if binding is not None and binding.reference is not None:
            columns = (*sample.formula.variables, *self._predict_columns())
            table = complete_rows(binding.reference, columns, "raise").table
            problem = problem.imposed_on(self._design.matrix(table, "F"), self._offset_values(table))

        binding, final, self.multipliers_ = self._reconciled(binding, problem.tested_gap), problem.internal, np.empty(0)
        if binding is not None:
            if self.method == "gr":
                final = fit_gr(problem, binding.evidence)
            else:
                final = fit_cml(problem, binding.evidence, plugin=self.method == "plugin")
            self.multipliers_ = final.multipliers
        self.dispersion_, self.n_iter_ = float(final.dispersion), final.n_iter
        self._record(self._by_term(problem, final, binding), self._by_term(problem, problem.internal, None))

    def _problem(self, sample: Sample) -> Problem:
        x, terms = self._design.matrix(sample.table, "F"), self._design.names
        rows = Observations(x, sample.y, self._family, self._offset_values(sample.table))
        sampling, observed, sandwich = Sampling(len(x)), self.method == "gr", self.cov_type == "sandwich"
        if self.design == "random":
            basis = stable_basis(x, terms)
            rows = replace(rows, x=basis.columns)
            return Problem(rows, basis, terms, basis.to_terms, Population(rows, observed), sampling, sandwich)
        selection = Selection.of(x, terms, sample.y, *read_strata(sample, self.strata))
        rows = replace(rows, x=selection.basis.columns)
        population = CaseControlPopulation.of(rows, selection, observed)
        axes = (selection.basis, selection.terms, selection.to_terms)
        return CaseControlProblem(rows, *axes, population, sampling, sandwich, selection)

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
        modelled = sample.formula.variables
        if offset is not None:
            modelled += self._predict_columns()
            for source in as_sources(self.external):
                modelled += source._kind.offset_variables(sample.table, offset)
        options.check_proxies(options.proxy_names(self.proxies), modelled, self._fit_columns())
