"""The estimator: from its options and a sample to a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from borrowfit import _progress
from borrowfit._borrowing.binding import as_sources, bind, offset_variables
from borrowfit._borrowing.moments import Moments
from borrowfit._data import DesignSpec, Sample, complete_rows
from borrowfit._models.glm.basis import stable_basis
from borrowfit._models.glm.columns import product
from borrowfit._models.glm.families import get_family
from borrowfit._models.glm.fit import fit_sample
from borrowfit._models.glm.passes import pass_nanoseconds
from borrowfit._models.glm.row_sums import Observations
from borrowfit._sampling.case_control import Selection

from . import options
from .conflict import compare
from .estimate import fit_cml
from .population import CaseControlPopulation, Population
from .problem import Problem
from .regression import fit_gr
from .results import FittedModel


class CMLRegressor(FittedModel):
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

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str = "gaussian",
        link: str | None = None,
        external: Any = None,
        method: str = "cml",
        design: str = "random",
        strata: str | None = None,
        prevalence: Any = None,
        overlap: Mapping[tuple[str, str], float] | None = None,
        on_conflict: str = "release",
        conflict_level: float = 0.01,
        proxies: Sequence[str] = (),
        offset: str | None = None,
        cov_type: str = "model",
        missing: str = "raise",
        n_threads: int | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.formula = formula
        self.family = family
        self.link = link
        self.external = external
        self.method = method
        self.design = design
        self.strata = strata
        self.prevalence = prevalence
        self.overlap = overlap
        self.on_conflict = on_conflict
        self.conflict_level = conflict_level
        self.proxies = proxies
        self.offset = offset
        self.cov_type = cov_type
        self.missing = missing
        self.n_threads = n_threads
        self.progress = progress

    def _reserved_columns(self) -> tuple[str, ...]:
        named = options.column_name(self.offset, "offset") + options.column_name(self.strata, "strata")
        return options.proxy_names(self.proxies) + named

    def _fit(self, sample: Sample) -> None:
        self._family, self._offset = get_family(self.family, self.link), self.offset
        options.check_method(self.method, self.cov_type, self.external, self.proxies)
        options.check_design(self.design, self.strata, self.prevalence, self._family, self.external)
        self._family.check_response(sample.y, options.response_name(sample))
        self._design = DesignSpec.learn(sample.formula, sample.table)
        _progress.expect(self._nanoseconds(len(sample.y)))
        x, terms, selection = self._design.matrix(sample.table, "F"), self._design.names, None
        if self.design == "random":
            basis = stable_basis(x, terms)
            to_terms = basis.to_terms
        else:
            selection = Selection.of(x, terms, sample.y, *options.read_strata(sample, self.strata))
            basis, terms, to_terms = selection.basis, selection.terms, selection.to_terms
        rows = Observations(basis.columns, sample.y, self._family, self._offset_values(sample.table))
        known = options.known_prevalence(self.prevalence, self.strata, sample)
        moments = bind(self.external, sample, self.overlap, known)
        if self.method != "gr":
            self._check_proxies(sample, rows.offset)

        sandwich = self.cov_type == "sandwich"
        internal = fit_sample(rows, basis, terms, sandwich)
        population = self._population(sample, rows, selection, moments, to_terms)
        problem = Problem(rows, population, selection, internal, sandwich)
        moments, fit = self._reconciled(moments, lambda kept: compare(problem, kept)), None
        if moments is not None:
            fit = (
                fit_gr(problem, moments) if self.method == "gr" else fit_cml(problem, moments, self.method == "plugin")
            )
        self._record(to_terms, problem, moments, fit)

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
            modelled += (*self._predict_columns(), *offset_variables(self.external, sample.table, offset))
        options.check_proxies(options.proxy_names(self.proxies), modelled, self._fit_columns())

    def _population(
        self,
        sample: Sample,
        rows: Observations,
        selection: Selection | None,
        moments: Moments | None,
        to_terms: np.ndarray,
    ) -> Population:
        """The rows on which the external values are imposed."""
        if moments is None or moments.reference is None:
            population = Population(rows) if selection is None else CaseControlPopulation.of(rows, selection)
            return replace(population, observed=self.method == "gr")
        table = complete_rows(moments.reference, (*sample.formula.variables, *self._predict_columns()), "raise").table
        # Reference rows need no weights, and so no strata's shares.
        x = product(self._design.matrix(table, "F"), to_terms[:, : selection and selection.hidden.stop])
        return Population(Observations(x, None, self._family, self._offset_values(table)))
