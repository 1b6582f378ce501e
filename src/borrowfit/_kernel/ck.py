"""`CKRegressor`: kernel regression constrained by external summaries."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from borrowfit._borrower import Borrower
from borrowfit._data import Sample
from borrowfit._external import Constraint, bind, constrain
from borrowfit._external.comparison import compare_responses

from . import two_step, undersmooth
from .mixture import Mixture
from .options import read_rule
from .regressor import KernelRegressor
from .space import Smoother


class CKRegressor(Borrower, KernelRegressor):
    """Constrained kernel regression (Dai and Shao). It takes the parameters of `KernelRegressor`, and these.

    Parameters
    ----------
    external : External, list of External, or None
        Their terms must be functions of this model's covariates.
    method : {"two-step"}
        The published estimator: smooth at bandwidth l, project onto the constraint, and smooth again at b.
    first_bandwidth : as `bandwidth`
        l, where `bandwidth` is b. "auto" chooses the best common pair by `cv`, which is 10-fold by default.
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

    def __init__(
        self,
        formula: str | None = None,
        *,
        external: Any = None,
        method: str = "two-step",
        first_bandwidth: Any = "auto",
        overlap: Any = None,
        on_conflict: str = "release",
        conflict_level: float = 0.01,
        bandwidth: Any = "auto",
        degree: int | str = "auto",
        kernel: str = "gaussian",
        cv: Any = None,
        bandwidth_grid: Any = None,
        standardize: bool = True,
        transformer: Any = None,
        tol: float = 1e-7,
        random_state: Any = 0,
        missing: str = "raise",
        n_threads: int | None = None,
    ) -> None:
        super().__init__(
            formula,
            bandwidth=bandwidth,
            degree=degree,
            kernel=kernel,
            cv=cv,
            bandwidth_grid=bandwidth_grid,
            standardize=standardize,
            transformer=transformer,
            tol=tol,
            random_state=random_state,
            missing=missing,
            n_threads=n_threads,
        )
        self.external = external
        self.method = method
        self.first_bandwidth = first_bandwidth
        self.overlap = overlap
        self.on_conflict = on_conflict
        self.conflict_level = conflict_level

    def _fit(self, sample: Sample) -> None:
        if self.method != "two-step":
            raise ValueError(f"method must be 'two-step'; got {self.method!r}.")
        self._fit_two_step(sample, self._constraint(sample))

    def _constraint(self, sample: Sample) -> Constraint | None:
        foreign = [name for name in self._fit_columns() if name not in sample.formula.variables]
        # Where the data lack the column too, binding gives the better message.
        if foreign and set(foreign) <= set(sample.table.names):
            raise ValueError(
                f"The external model uses {', '.join(map(repr, foreign))}, which this model leaves out. Add it to the "
                "formula: deleting the term from the external formula is invalid, as the others were adjusted for it."
            )
        moments = bind(self.external, sample, self.overlap)
        if moments is not None and moments.reference is not None:
            raise ValueError("A reference sample applies to CML only. For another population, use from_predictor.")
        moments = self._reconciled(moments, lambda kept: compare_responses(kept.independent(sample.y), sample.y))
        return None if moments is None else constrain(moments, sample.y.copy())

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
        self._first, self._imposed = Smoother(first, degree), constraint
        self.first_bandwidth_ = np.array(first)[self._embedding.columns]
        self.first_step_, model = two_step.fit(
            space, self._y, constraint, self._first, Smoother(second, degree), selector.tol, selector.limits
        )
        self._keep(model, trials)

    def _narrowed(self, smoother: Smoother, c_l: Any) -> tuple[Mixture, np.ndarray]:
        space = self._model.space
        first = undersmooth.narrowed(self._first, undersmooth.read_constant(c_l, "c_l", 1.0), space.p)
        _, model = two_step.fit(space, self._y, self._imposed, first, smoother, self._tol, self._model.limits)
        return model, np.divide(first.bandwidths[: space.p], smoother.bandwidths[: space.p])

    def first_step_objective(self, mu: ArrayLike) -> float:
        """The value of (2.4), which `first_step_` minimises under the constraints, at one mean for each fitted row."""
        self._require_fit()
        mu = np.asarray(mu, dtype=float)
        if mu.shape != self._y.shape or not np.isfinite(mu).all():
            raise ValueError(f"mu must hold a finite number for each of the {len(self._y)} fitted rows.")
        return two_step.objective(self._model.space, self._y, self._first.bandwidths, mu, self._model.tol)
