"""`CKRegressor`: kernel regression constrained by external summaries."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from borrowfit._borrowing.constraint import Constraint
from borrowfit._data import Sample

from . import two_step
from .adaptive import Fitted
from .constrained import Constrained
from .intervals import undersmooth
from .intervals.robust import Robust
from .options import read_rule
from .regressor import KernelRegressor
from .smoothers.mixture import Mixture
from .smoothers.space import Smoother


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
        if not hasattr(self, "first_step_"):
            return self._borrowing_notes()
        first = ", ".join(f"{bandwidth:.4g}" for bandwidth in self.first_bandwidth_)
        return [f"The first step has bandwidths {first}.", *self._borrowing_notes()]

    def _without_external(self) -> dict[str, Any]:
        search = {} if isinstance(self.bandwidth, str) else {"cv": None, "bandwidth_grid": None}
        return {"external": None, "overlap": None, "method": "adaptive", "first_bandwidth": "auto"} | search

    def _fit_two_step(self, sample: Sample, constraint: Constraint | None) -> None:
        options = {"first_bandwidth": self.first_bandwidth, "bandwidth": self.bandwidth}
        rules = [read_rule(value, name) for name, value in options.items()]
        selector, degree = self._prepare(sample, searching=any(rules))
        degree, space = degree or 0, selector.space
        given = [
            None if rule else self._given(value, name, selector)
            for rule, (name, value) in zip(rules, options.items(), strict=True)
        ]
        (first, second), trials = given, None
        if first is None or second is None:
            (first, second), trials = selector.pair(given, "cv" in rules, degree, constraint)
        self._first = Smoother(first, degree)
        self.first_bandwidth_ = np.array(first)[self._embedding.columns]
        self.first_step_, model = two_step.fit(
            space, self._y, constraint, self._first, Smoother(second, degree), selector.tol, selector.limits
        )
        # Two smoothings in turn are about as wide as one at the root of their summed squares.
        both = np.hypot(first, second)
        both[space.p :] = np.maximum(first, second)[space.p :]
        robust = Robust(space, self._y, {Smoother(tuple(both.tolist()), degree): 1.0}, constraint, selector.tol)
        self._keep(Fitted(model, trials, robust))

    def _narrowed(self, smoother: Smoother, c_l: Any) -> tuple[Mixture, np.ndarray]:
        if not hasattr(self, "first_step_"):
            return super()._narrowed(smoother, c_l)
        space = self._model.space
        first = undersmooth.narrowed(self._first, undersmooth.read_constant(c_l, "c_l", 1.0), space.p)
        _, model = two_step.fit(space, self._y, self._robust.constraint, first, smoother, self._tol, self._model.limits)
        return model, np.divide(first.bandwidths[: space.p], smoother.bandwidths[: space.p])

    def first_step_objective(self, mu: ArrayLike) -> float:
        """The value of (2.4), which `first_step_` minimises under the constraints, at one mean for each fitted row."""
        self._require_fit()
        if not hasattr(self, "first_step_"):
            raise ValueError("Only method='two-step' has a first step. Fit with that.")
        mu = np.asarray(mu, dtype=float)
        if mu.shape != self._y.shape or not np.isfinite(mu).all():
            raise ValueError(f"mu must hold a finite number for each of the {len(self._y)} fitted rows.")
        return two_step.objective(self._model.space, self._y, self._first.bandwidths, mu, self._model.tol)
