"""Measures of predictions, each with every row's influence on it, from which any design gives an interval."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from borrowfit._errors import ConvergenceError
from borrowfit._estimator import interval_quantile
from borrowfit._models.cox import Times, concordance_by_row, fit_cox
from borrowfit._models.glm import Family, fit_glm
from borrowfit._models.glm.families import LINKS
from borrowfit._models.influence import Influence
from borrowfit._sampling.sampling import Sampling

from .censoring import Status
from .predictions import Predictions, linked


class Measure(NamedTuple):
    estimate: float
    moves: np.ndarray  # Its derivative in the logarithm of each row's weight.
    link: str = "identity"  # The scale on which its interval is symmetric.
    shown: Callable[[np.ndarray], np.ndarray] = np.asarray  # A monotone function of it, which is what is reported.

    def as_shown(self) -> Measure:
        """The reported function of it, as a measure in its own right."""
        step = 1e-6 * self.estimate or 1e-6
        here, further = self.shown(self.estimate + np.array([0, step]))
        return Measure(here, self.moves * (further - here) / step)

    def limits(self, sampling: Sampling, level: float) -> np.ndarray:
        """The estimate, and its lower and upper limits. At an end of its range, those are unknown."""
        link, influence = LINKS[self.link], Influence(self.moves[:, None].__getitem__, np.eye(1))
        with np.errstate(all="ignore"):
            centre = link.predictor(np.array(self.estimate))
            se = np.sqrt(sampling.covariance(influence, small_sample=False)[0, 0].clip(0)) / link.slope(centre)
            reach = interval_quantile(level, sampling.freedom) * se if np.isfinite(centre) else np.nan
            ends = self.shown(link.mean(centre + np.array([-reach, reach])))
        return np.append(self.shown(np.array(self.estimate)), np.sort(ends))


def measures_of(found: Predictions) -> dict[str, Measure]:
    y, weights, times, scale = found.sample.y, found.weights, found.times, found.scale
    if times is not None:
        assert found.scores is not None
        ranked = {"concordance": Measure(*concordance_by_row(times, found.scores, found.strata), "logit")}
        if found.means is None or found.time is None:
            return ranked | {"calibration_slope": _hazard_slope(times, found.scores, found.strata)}
        status = Status(times, found.time)
        risks = _of_risks(status.event, found.means, status.weights, scale)
        return ranked | {name: each._replace(moves=status.allowed_for(each.moves)) for name, each in risks.items()}
    if found.means is None:
        assert found.scores is not None
        strata = np.zeros(len(y), int) if found.strata is None else found.strata
        x = np.column_stack([strata[:, None] == np.unique(strata), found.scores])
        slope = {"calibration_slope": _regression(x, y, weights, scale, found.offset)[-1]}
        return {"auc": _auc(y, found.scores, weights, found.strata)} | slope if scale.name == "binomial" else slope
    if scale.name == "binomial":
        return _of_risks(y, found.means, weights, scale)
    squares, spread = (y - found.means) ** 2, (y - np.average(y, weights=weights)) ** 2
    errors = {
        "rmse": mean(squares, weights, "log")._replace(shown=np.sqrt),
        "mae": mean(np.abs(y - found.means), weights, "log"),
        "r2": ratio(squares, spread, weights, "log")._replace(shown=lambda unexplained: 1 - unexplained),
    }
    return errors | _calibration(y, found.means, weights, scale, found.offset if scale.name == "poisson" else None)


def ratio(above: np.ndarray, below: np.ndarray, weights: np.ndarray, link: str) -> Measure:
    """Of two weighted totals."""
    estimate = weights @ above / (weights @ below)
    return Measure(estimate, weights * (above - estimate * below) / (weights @ below), link)


def mean(values: np.ndarray, weights: np.ndarray, link: str) -> Measure:
    return ratio(values, np.ones(len(values)), weights, link)


def _of_risks(y: np.ndarray, risks: np.ndarray, weights: np.ndarray, scale: Family) -> dict[str, Measure]:
    overall = {"auc": _auc(y, risks, weights), "brier": mean((y - risks) ** 2, weights, "log")}
    return overall | _calibration(y, risks, weights, scale)


def _auc(y: np.ndarray, scores: np.ndarray, weights: np.ndarray, strata: np.ndarray | None = None) -> Measure:
    return Measure(*concordance_by_row(Times(None, 2 - y, y, weights), scores, strata), "logit")


def _calibration(
    y: np.ndarray, means: np.ndarray, weights: np.ndarray, scale: Family, offset: np.ndarray | None = None
) -> dict[str, Measure]:
    eta, ones = linked(means, scale), np.ones((len(y), 1))
    line = _regression(np.column_stack([ones, eta if offset is None else eta - offset]), y, weights, scale, offset)
    found = {"calibration_intercept": line[0], "calibration_slope": line[1]}
    found["calibration_in_the_large"] = _regression(ones, y, weights, scale, eta)[0]
    return found if scale.name == "gaussian" else found | {"observed/expected": ratio(y, means, weights, "log")}


def _regression(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, scale: Family, offset: np.ndarray | None
) -> list[Measure]:
    """The coefficients under a canonical link. NaN if the predictions are all alike, or separate the outcomes."""
    try:
        coef = fit_glm(x, y, scale, list(map(str, range(x.shape[1]))), offset=offset, weights=weights).coef
    except ValueError, ConvergenceError:
        return [Measure(np.nan, np.zeros(len(y)))] * x.shape[1]
    fitted = scale.link.mean(x @ coef + (0 if offset is None else offset))
    moves = np.linalg.solve(x.T * (weights * scale.variance(fitted)) @ x, x.T * (weights * (y - fitted)))
    return [Measure(*each) for each in zip(coef, moves, strict=True)]


def _hazard_slope(times: Times, scores: np.ndarray, strata: np.ndarray | None) -> Measure:
    try:
        fit = fit_cox(np.array(scores[:, None], order="F"), times, ["score"], strata)
    except ValueError, ConvergenceError:
        return Measure(np.nan, np.zeros(len(times)))
    moves = fit.scores.terms[:, 0] * (fit.to_terms @ fit.bread).item()
    return Measure((fit.to_terms @ fit.coef).item(), moves if times.weights is None else moves * times.weights)
