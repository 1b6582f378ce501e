"""A penalised fit of given terms."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from borrowfit import _progress
from borrowfit._borrowing.constraint import weigh
from borrowfit._models.glm import pieces_of
from borrowfit._models.smooths import (
    Penalised,
    Penalties,
    Quadratic,
    choose_penalties,
    misfit,
    penalised,
    theta_covariance,
)

from .likelihood import Approximation, approximation
from .rows import Rows
from .terms import Model

_MAX_ROUNDS = 25
_SETTLED = 0.1  # in squared standard errors, of a whole step; what is left after it is of the second order
_LONGEST_STEP = 4.0  # of any row's linear predictor, on the scale of a logarithm or a logit
_REML_TOL = 0.02  # of twice a log-likelihood
_SPARED = 0.22  # the most penalty on a trend, over its information: it keeps 82% of its size
_ROWS_PER_TREND = 10  # with fewer, trends that are hardly shrunk would be mostly noise
_MOST_LEVERAGE = 0.99
_BINARY_SURFACES = 2.5  # off their log penalty: a 0/1 row tells so little that a usual interaction would be lost
_DOUBTED_ROWS = 15  # over the rows, about the weight of a rougher fit in an interval
_MIMICKING = 2.0  # the degrees of freedom from which a skewed covariate's term may be a line in disguise
_LINE_ALONE = (0.0, -7.0, 0.0, 0.0)  # θ of its trend, its line, its curve and the curve's fade


@dataclass(frozen=True, eq=False)
class Fit:
    rows: Rows
    model: Model
    solution: Penalised
    theta: np.ndarray
    last: Approximation
    predictor: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        """At unit dispersion."""
        return self.rows.variances(self.rows.family.link.mean(self.predictor))

    @property
    def residuals(self) -> np.ndarray:
        return self.rows.y - self.rows.family.link.mean(self.predictor)

    @property
    def residual_freedom(self) -> float:
        return max(len(self.rows.y) - self.solution.freedom.sum(), 0.5)

    @cached_property
    def dispersion(self) -> float:
        if self.rows.family.name == "binomial":
            return 1.0
        squares = 0.0
        for some in pieces_of(len(self.predictor)):
            part = replace(self, rows=self.rows.part(some), predictor=self.predictor[some])
            squares += weigh(part.residuals**2 / part.variances, part.rows.weights).sum()
        return float(squares / self.residual_freedom)

    def leverages(self) -> np.ndarray:
        forms = self.model.forms(self.rows.points, self.solution.inverse)
        return weigh(forms * self.variances, self.rows.weights).clip(0, _MOST_LEVERAGE)

    def misfit(self) -> float:
        return misfit(*_thinned(self.rows, self.model, self.last.quadratic), self.theta)

    def evidence(self, at: slice) -> float:
        """The logarithm of the Bayes factor for these coefficients against zeros, by Savage and Dickey's ratio."""
        roots = np.sqrt(self.solution.penalty[at])
        shares, axes = np.linalg.eigh(self.solution.inverse[at, at] * np.outer(roots, roots))
        shares, pulls = shares.clip(1e-300), self.solution.coef[at] * roots @ axes
        noise = max(self.dispersion * self.rows.design_effect, 1e-20)
        return float((pulls**2 / shares / noise + np.log(shares)).sum() / 2)

    def smoothness_covariance(self) -> np.ndarray:
        """The part of the coefficients' covariance that comes from not knowing the penalties."""
        rows, solution, (at, _, loadings, _) = self.rows, self.solution, self.model.penalties
        if not len(self.theta):
            return np.zeros_like(solution.inverse)
        covariance = theta_covariance(*_thinned(rows, self.model, self.last.quadratic), self.theta)
        # To first order, after Kass and Steffey.
        moves = solution.inverse[:, at] * (solution.penalty * (solution.coef - rows.centre))[at] @ loadings
        first_order = moves @ covariance @ moves.T
        if rows.family.name == "binomial":
            # Where there are no events, rougher log odds would have no upper limit.
            return first_order
        # That misses a curve which few rows cannot show, so a much rougher fit keeps some weight.
        lowered = solution.penalty.copy()
        lowered[at] *= np.exp(-2 * np.sqrt((loadings @ covariance * loadings).sum(axis=1)))
        rougher = penalised(self.last.quadratic, lowered)
        step = rougher.coef + rows.centre - solution.coef
        wider = self.dispersion * rows.design_effect * (rougher.inverse - solution.inverse) + np.outer(step, step)
        return first_order + wider * _DOUBTED_ROWS / (len(rows.y) + 2 * _DOUBTED_ROWS)


def fit_terms(rows: Rows, model: Model, start: Fit | None = None) -> Fit:
    """Reweighted least squares, with the penalties chosen anew in each round.

    The start's terms must come first. It may be a fit to other rows.
    """
    coef, theta = np.zeros(model.width), np.zeros(len(model.penalties.prior))
    if start is None:
        coef[0] = rows.family.link.predictor(np.average(rows.y, weights=rows.weights))
    else:
        coef[: start.model.width], theta[: len(start.theta)] = start.solution.coef, start.theta
    same_rows = start is not None and start.rows.points is rows.points and start.rows.precision is rows.precision
    predictor = start.predictor if start and same_rows else model.at(rows.points, coef)
    reused = start.last.information if start and same_rows and start.model is model and rows.is_linear else None
    for _ in range(1 if rows.is_linear else _MAX_ROUNDS):
        last = approximation(rows, model, coef, predictor, reused)
        quadratic = last.quadratic
        theta, solution = choose_penalties(*_thinned(rows, model, quadratic), theta, _REML_TOL)
        solution = penalised(quadratic, _sparing(model, solution, len(rows.y)) * rows.design_effect)
        step = solution.coef - quadratic.coef
        moved = model.at(rows.points, step)
        share = 1.0 if rows.is_linear else min(1.0, _LONGEST_STEP / max(moved.max(), -moved.min(), 1e-300))
        moved *= share
        coef, predictor = coef + share * step, np.add(moved, predictor, out=moved)
        _progress.advance(model.nanoseconds(len(rows.y)))
        if step @ quadratic.information @ step < _SETTLED * (quadratic.residual / len(rows.y) if quadratic.size else 1):
            break
    return Fit(rows, model, solution._replace(coef=coef), theta, last, predictor)


def with_lines_tried(fit: Fit) -> Fit:
    """The search can settle on a logarithm and a curve that together mimic a line, but level off beyond the data."""
    model, theta, freedom = fit.model, fit.theta.copy(), fit.solution.freedom
    for term, at in zip(model.terms, model.term_places[1:], strict=True):
        if [block.kind for block in term.blocks] == ["trend", "line", "curve"] and freedom[at].sum() > _MIMICKING:
            theta[model.penalties.loadings[at.start - 1 : at.stop - 1].any(axis=0)] = _LINE_ALONE
    if np.array_equal(theta, fit.theta):
        return fit
    problem = _thinned(fit.rows, model, fit.last.quadratic)
    theta = choose_penalties(*problem, theta, _REML_TOL)[0]
    better = misfit(*problem, theta) + _REML_TOL < fit.misfit()
    return fit_terms(fit.rows, model, replace(fit, theta=theta)) if better else fit


def _thinned(rows: Rows, model: Model, quadratic: Quadratic) -> tuple[Quadratic, Penalties]:
    """What the penalties are chosen on: as much information as a simple sample of the same worth would have."""
    effect, (coef, gradient, information, residual, size) = rows.design_effect, quadratic
    worth = len(rows.y) / effect
    base = model.penalties.base + np.log(worth) / 2 + np.log(_crowding(model, len(rows.y)))
    if rows.family.name == "binomial":
        base -= _BINARY_SURFACES * model.in_surfaces
    penalties = model.penalties._replace(base=base)
    return Quadratic(coef, gradient / effect, information / effect, residual / effect, size and worth), penalties


def _crowding(model: Model, n: int) -> float:
    """How much harder terms are penalised where each has few rows, or together they would pass through every row."""
    covariates = sum(len(term.margins) == 1 for term in model.terms)
    return max(1, _ROWS_PER_TREND * covariates / n) ** 2


def _sparing(model: Model, solution: Penalised, n: int) -> np.ndarray:
    """The penalty, lowered where it would take much of a trend or of a few levels' differences."""
    penalty, freedom = solution.penalty.copy(), solution.freedom
    crowding = _crowding(model, n)
    for at in model.trend_places:
        kept, allowed = freedom[at].max(), _SPARED * crowding * max(1, (at.stop - at.start) / 3)
        penalty[at] *= min(1, allowed * max(kept, 1e-9) / max(1 - kept, 1e-9))
    return penalty
