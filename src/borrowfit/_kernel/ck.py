"""`CKRegressor`: kernel regression constrained by external summaries."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from borrowfit._borrowing import Constraint
from borrowfit._data import Sample

from .constrained import Constrained
from .options import read_bandwidths, read_rule
from .regressor import KernelRegressor
from .smoothers import Smoother
from .two_step.fit import fit_two_step
from .two_step.search import best_pair


@dataclass(eq=False, repr=False, kw_only=True)
class CKRegressor(Constrained, KernelRegressor):
    """Constrained kernel regression (Dai and Shao). It takes the parameters of `KernelRegressor`, and these.

    Parameters
    ----------
    external : External, list of External, or None
        Their terms must be functions of this model's covariates.
    method : {"adaptive", "two-step"}
        "adaptive" weighs the constraint by its precision, smooths around the external trend, and averages over
        smoothers. "two-step" is the published estimator: smooth at l, project onto the constraint, and smooth at b.
    first_bandwidth : as `bandwidth`
        The two-step method's l, where `bandwidth` is b. "auto" chooses the best common pair, by default by 10 folds.
    overlap : mapping, optional
        The number of people that two named sources share, as in ``{("a", "b"): 1500}``.
    on_conflict : {"release", "raise", "keep"}
        Where your data reject the external values: treat the fewest terms that restore agreement as unreported, with a
        `ConflictWarning`; raise `ConflictError`; or use them regardless.
    conflict_level : float
        The level of that test.

    Attributes
    ----------
    compatibility_ : Compatibility or None
        The test of the external values: `statistic`, `df`, `pvalue` and a `table` by term.
    released_ : list of (source name, term)
    first_bandwidth_ : array
        l, for each covariate.
    first_step_ : array
        The first step's value at each row, which meets the constraints exactly.
    """

    external: Any = None
    method: str = "adaptive"
    first_bandwidth: Any = "auto"
    overlap: Any = None
    on_conflict: str = "release"
    conflict_level: float = 0.01

    def _fit(self, sample: Sample) -> None:
        if self.method == "two-step":
            self._fit_two_step(sample, self._constraint(sample, exactly=True))
        elif self.method != "adaptive":
            raise ValueError(f"method must be 'adaptive' or 'two-step'; got {self.method!r}.")
        elif not (isinstance(self.first_bandwidth, str) and self.first_bandwidth == "auto"):
            raise ValueError("first_bandwidth applies to method='two-step' only. Add that, or remove first_bandwidth.")
        else:
            self._fit_adaptive(sample, self._constraint(sample, exactly=False), self._fit_columns())

    def _notes(self) -> list[str]:
        return [*self._fitted.notes(self._embedding.columns), *self._borrowing_notes()]

    def _without_external(self) -> dict[str, Any]:
        search = {} if isinstance(self.bandwidth, str) else {"cv": None, "bandwidth_grid": None}
        return {"external": None, "overlap": None, "method": "adaptive", "first_bandwidth": "auto"} | search

    def _fit_two_step(self, sample: Sample, constraint: Constraint | None) -> None:
        options = {"first_bandwidth": self.first_bandwidth, "bandwidth": self.bandwidth}
        rules = {name: read_rule(value, name) for name, value in options.items()}
        selector, degree = self._prepare(sample, searching=any(rules.values()))
        degree, space = degree or 0, selector.space
        given = [None if rules[key] else read_bandwidths(options[key], key, self._embedding, space) for key in options]
        (first, second), trials = given, None
        if first is None or second is None:
            (first, second), trials = best_pair(selector, given, "cv" not in rules.values(), degree, constraint)
        fitted = fit_two_step(selector, Smoother(first, degree), Smoother(second, degree), trials, constraint)
        self.first_bandwidth_, self.first_step_ = np.array(first)[self._embedding.columns], fitted.first_step
        self._keep(fitted)

    def first_step_objective(self, mu: ArrayLike) -> float:
        """The value of (2.4), which `first_step_` minimises under the constraints, at one mean for each fitted row."""
        self._require_fit()
        return self._fitted.first_step_objective(mu)
