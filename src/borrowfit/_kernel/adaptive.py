"""The default estimator: an average of smoothers, of a response that external information has made less noisy."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from borrowfit._borrowing import Constraint

from .intervals.robust import Robust
from .response import Response
from .smoothers import Component, LocalFit, Mixture, Narrow, Smoother
from .trend import followed_trend
from .tuning.averaging import Candidate, Trend, average, wide_seeds
from .tuning.candidates import Trials
from .tuning.ladder import Ladder
from .tuning.selector import Selector


@dataclass(frozen=True, eq=False)
class KernelFit:
    """A fit in one step. `TwoStepFit` adds a step before it."""

    model: Mixture
    trials: Trials | None
    response: Response

    @cached_property
    def robust(self) -> Robust:
        return Robust(self.response)

    def notes(self, columns: np.ndarray) -> list[str]:
        """For a summary that lists these columns of the space."""
        return []

    def narrowed(self, smoother: Smoother, c_l: Any) -> tuple[Mixture, np.ndarray]:
        """The model with this last smoother, and l / b for each continuous column."""
        if c_l is not None:
            raise ValueError("c_l applies to CKRegressor(method='two-step') only. Remove it.")
        component = self.model.components[0]._replace(smoother=smoother)
        return replace(self.model, components=(component,)), np.zeros(self.model.space.p)

    def first_step_objective(self, mu: Any) -> float:
        raise ValueError("Only method='two-step' has a first step. Fit with that.")


def fit_single(
    selector: Selector, smoother: Smoother, trials: Trials | None, constraint: Constraint | None
) -> KernelFit:
    """One smoother, of y or y*."""
    response = Response(selector.y, constraint, Narrow(selector.space, {smoother: 1.0}), selector.tol)
    return KernelFit(_mixture(selector, response, {Candidate(smoother, False): 1.0}, None), trials, response)


def fit_average(
    selector: Selector, degrees: tuple[int, ...], constraint: Constraint | None, columns: np.ndarray
) -> KernelFit:
    """An average for y estimates the noise, which gives y* and its average. The sources use these `columns`."""
    space, y = selector.space, selector.y
    selector.announce(degrees[len(degrees) // 2], 1 if constraint is None else 2)
    ladder = Ladder(space, degrees)
    found = average(selector, ladder, y, None, [])
    weights = {candidate.smoother: weight for candidate, weight in found.weights.items()}
    response = Response(y, constraint, Narrow(space, weights), selector.tol, found.noise)
    trend = None
    if constraint is not None and response.shifted is not None:
        trend = followed_trend(selector, constraint, response.shifted, columns, float(space.mean(response.noise)))
        seeds = found.seeds + wide_seeds(ladder, columns, found)
        found = average(selector, ladder, response.shifted.response, trend, seeds)
    smoothers, around = zip(*found.trials, strict=True)
    errors = selector.scoring.unscaled(trial.error for trial in found.trials.values())
    trials = Trials(smoothers, errors, np.zeros(0), around_trend=around if any(around) else None)
    return KernelFit(_mixture(selector, response, found.weights, trend), trials, response)


def _mixture(selector: Selector, response: Response, weights: dict[Candidate, float], trend: Trend | None) -> Mixture:
    y = response.y if response.shifted is None else response.shifted.response
    used = {candidate.around_trend for candidate in weights}
    smoothed = {around: y - trend.values if trend and around else y for around in used}
    fits = {around: LocalFit(selector.space, values, lasting=True) for around, values in smoothed.items()}
    components = [Component(fits[c.around_trend], c.smoother, w, c.around_trend) for c, w in weights.items()]
    share = sum(component.weight for component in components if component.around_trend)
    extension = Component(trend.fit, trend.smoother, share) if trend and share else None
    spans = sum(part.weight * part.fit.spans[0] for part in (*components, extension) if part)
    # The trend's own error at the rows takes the rest of tol.
    low, high, _ = selector.space.targets(response.y[:, None]).summary
    tol = selector.tol * min(1, (high[0] - low[0] or 1) / spans) / (2 if extension else 1)
    return Mixture(tuple(components), tol, selector.limits, extension)
