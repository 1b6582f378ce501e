"""From rows to an additive fit: every covariate, then the pairs for which there is evidence, then the sources."""

import math
from dataclasses import replace

import numpy as np

from borrowfit import _progress
from borrowfit._borrowing import Constraint
from borrowfit._borrowing.constraint import weigh
from borrowfit._kernel.smoothers import Space
from borrowfit._kernel.smoothers.local_fit import refuse_overflow
from borrowfit._kernel.tuning.pilot import some_rows
from borrowfit._models.glm import get_family

from .axes import Axis, Distribution, Warp, level_axis, number_axis
from .design_effect import allowing_for_design
from .fit import Fit, fit_terms, with_lines_tried
from .known import with_sources
from .outliers import tamed
from .pairs import with_pairs
from .result import Additive
from .rows import Rows
from .spread import fit_spread
from .terms import Model, main_effect

MOST_NUMBERS, MOST_LEVELS = 500, 2000  # a fit costs the cube of its coefficients
_MOST_BREAKS, _MOST_CURVE_MODES = 40, 1000  # in one curve, and in all
_MOST_SURFACE_MODES = 10  # along one number
_FEWEST_ROWS = 5  # that can tell a trend from noise
# The scale and the pairs are chosen on this many rows, or on enough to hold this many of each of two outcomes.
SEARCHED_ROWS, _SEARCHED_EVENTS = 2**16, 5000
# The log scale is tried on a response that varies by this share of its mean. It must gain this much of twice a
# log-likelihood, but for counts with about a Poisson's variance it is the one to beat.
_VARIED, _CLEARLY_BETTER, _FOR_COUNTS, _NEARLY_POISSON = 0.3, 10.0, -4.0, 1.5
_EVENTS_PER_FREEDOM = 3  # the fewest that a fit on the log scale needs, where most responses are 0


def fit_additive(space: Space, y: np.ndarray, constraint: Constraint | None) -> Additive:
    low, high = float(y.min()), float(y.max())
    refuse_overflow(low, high)
    binary = (low, high) == (0, 1) and bool(((y == 0) | (y == 1)).all())
    fine, coarse = _axes_of(space) if high > low and len(y) >= _FEWEST_ROWS else ([], [])
    rarity = min(y.mean(), 1 - y.mean()) if binary else 1
    some = some_rows(len(y), max(SEARCHED_ROWS, math.ceil(_SEARCHED_EVENTS / rarity)))
    if some is not None and np.ptp(y[some]) == 0:
        some = None
    part, responses = (space, y) if some is None else (space.take(some), y[some])

    model, rounds = Model([main_effect(axis) for axis in fine]), 3 if binary else 1
    _progress.expect(rounds * (6 * model.nanoseconds(len(part)) + 2 * model.nanoseconds(len(y))))
    found = _main_effects(part, responses, model, fine, binary)
    by_column = {axis.margin.column: axis for axis in coarse}
    most = min(_MOST_SURFACE_MODES, round(2.6 * len(y) ** 0.14))
    ranked = [by_column[column] for column in found.columns_by_strength()]
    fit = with_pairs(found.fit, ranked, most)
    fit = found.fit if _chases_events(fit) else fit
    if (noise := None if binary else fit_spread(fit, ranked)) is not None:
        weighed = allowing_for_design(fit_terms(noise.weighing(fit.rows), fit.model, fit), part, fine)
        fit, noise = (fit, None) if _chases_events(weighed) else (weighed, noise)
    if some is not None:
        scaled, effect = (y - found.level) / found.unit, fit.rows.design_effect
        rows = Rows(space.cloud.points, scaled, fit.rows.family, space.weights, design_effect=effect)
        fit = fit_terms(rows if noise is None else noise.weighing(rows), fit.model, fit)
        fit = fit if space.clusters is None else allowing_for_design(fit, space, fine)
    fit = fit if binary or not fine else tamed(fit)
    if constraint is not None and constraint.basis.shape[1] and high > low:
        fit = with_sources(fit, constraint, found.unit)
    return replace(found, fit=fit)


def _axes_of(space: Space) -> tuple[list[Axis], list[Axis]]:
    """For each covariate that varies: a fine axis for its own term, and a coarse one for surfaces."""
    if space.n_varying > MOST_NUMBERS or sum(space.levels) > MOST_LEVELS:
        raise ValueError(
            f"bandwidth='auto' takes at most {MOST_NUMBERS} numbers and {MOST_LEVELS} levels in all, and here are "
            f"{space.n_varying} and {sum(space.levels)}. "
            "Merge levels, pass a transformer, or use ridge() in CMLRegressor."
        )
    n, points, fine, coarse = len(space), space.cloud.points, [], []
    breaks = min(round(4.5 * n**0.2), _MOST_BREAKS, 2 + _MOST_CURVE_MODES // max(space.n_varying, 1))
    for column in np.flatnonzero(space.varies).tolist():
        if (factor := column - space.p) >= 0:
            fine.append(level_axis(column, points[:, column], space.levels[factor], space.ordered[factor]))
            coarse.append(fine[-1])
            continue
        distribution = Distribution.of(points[:, column])
        warp = Warp.for_distribution(distribution.values, distribution.shares)
        fine.append(number_axis(column, distribution, warp, breaks, bounded=False))
        coarse.append(number_axis(column, distribution, warp, min(round(2.2 * n**0.14), _MOST_SURFACE_MODES), True))
    return fine, coarse


def _main_effects(space: Space, y: np.ndarray, model: Model, axes: list[Axis], binary: bool) -> Additive:
    """On the scale that suits the response."""

    def tried(family: str, level: float, unit: float) -> Additive:
        rows = Rows(space.cloud.points, (y - level) / unit, get_family(family), space.weights)
        return Additive(allowing_for_design(with_lines_tried(fit_terms(rows, model)), space, axes), level, unit)

    if binary:
        return tried("binomial", 0, 1)
    low, high = float(y.min()), float(y.max())
    plain = tried("gaussian", low / 2 + high / 2, high - low or 1)
    if low < 0 or low == high or (y / high).std() < _VARIED * (y / high).mean():
        return plain
    logged = tried("poisson", 0, float(y.mean()))
    if _chases_events(logged.fit):
        return plain
    counted = low == 0 and (y == np.rint(y)).all() and logged.fit.dispersion * logged.unit < _NEARLY_POISSON
    margin = _FOR_COUNTS if counted else _CLEARLY_BETTER
    return logged if len(y) * (_log_error(plain) - _log_error(logged)) > margin else plain


def _chases_events(fit: Fit) -> bool:
    """On the log scale, a fit can peak at each of a few rows above 0, and then take the noise to be none."""
    events, zeros = np.count_nonzero(fit.rows.y), np.count_nonzero(fit.rows.y == 0)
    sparse = fit.rows.family.name == "poisson" and events < zeros
    return bool(sparse and fit.solution.freedom.sum() * _EVENTS_PER_FREEDOM > events)


def _log_error(additive: Additive) -> float:
    """Of predictions, by generalised cross-validation."""
    rows = additive.fit.rows
    squares = weigh(additive.fit.residuals**2, rows.weights).sum() + 1e-300
    return math.log(squares) + 2 * math.log(
        additive.unit / max(len(rows.y) - additive.freedom * rows.design_effect, 0.5)
    )
