"""How much better one set of predictions is than another, for the same people."""

from dataclasses import replace

import numpy as np

from .measures import Measure, measures_of
from .predictions import Predictions, linked

# Calibration is left out: its best value lies inside its range, so a difference says nothing of which is better.
_COMPARED = ("concordance", "auc", "brier", "rmse", "mae", "r2")


def differences(first: Predictions, second: Predictions, *, level: float) -> dict[str, np.ndarray]:
    """Each with its limits. A row moves both measures at once, so that most of their noise cancels."""
    _require_alike(first, second)
    ours, theirs = measures_of(_within(first, second.strata)), measures_of(_within(second, first.strata))
    if not (shared := [name for name in _COMPARED if name in ours and name in theirs]):
        raise ValueError("The two have no measure in common but calibration. Validate each by itself.")
    pairs = {name: (ours[name].as_shown(), theirs[name].as_shown()) for name in shared}
    return {
        name: Measure(a.estimate - b.estimate, a.moves - b.moves).limits(first.sampling, level)
        for name, (a, b) in pairs.items()
    }


def spanning(unseen: dict[str, np.ndarray], seen: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The estimate from folds, with limits that also reach those from fits that saw every row.

    A term of no use gets a coefficient in each fold that opposes the rows held out. The loss is slight, but so is the
    paired error, and the folds' own interval for the AUC then missed the truth in half of simulated studies.
    """
    return {
        name: np.array([estimate, min(lower, seen[name][1]), max(upper, seen[name][2])])
        for name, (estimate, lower, upper) in unseen.items()
    }


def _require_alike(first: Predictions, second: Predictions) -> None:
    one, other = first.sample, second.sample
    if not (len(one.y) == len(other.y) and _same(_varying(one.kept), _varying(other.kept))):
        raise ValueError(
            f"The two were scored on different rows, {len(one.y):,} and {len(other.y):,}. Pass only the rows that are "
            "complete for both, as from data.dropna(subset=...), and are in any source's subset."
        )
    ends = [None if each.times is None else each.times.stop for each in (one, other)]
    if not (_same(one.y, other.y) and _same(*ends) and first.time == second.time):
        raise ValueError("The two predict different outcomes. Give both the same response, event and time.")
    if not all(map(_same, _design(first), _design(second), strict=True)):
        raise ValueError(
            "The two take the rows to be drawn differently. Give both the same weights, clusters and strata."
        )
    ours, theirs = _varying(first.strata), _varying(second.strata)
    if ours is not None and theirs is not None and not _same(ours, theirs):
        raise ValueError("The two rank people within different strata. Give both the same ones.")


def _design(found: Predictions) -> tuple[np.ndarray | None, ...]:
    units = found.sampling.units
    return found.weights, found.sampling.clusters, None if units is None else _varying(units.strata)


def _within(found: Predictions, strata: np.ndarray | None) -> Predictions:
    """A stratified model ranks people only within its strata, so that is where the other must rank them too."""
    if _varying(strata) is None:
        return found
    if found.times is None and found.means is not None:
        found = replace(found, means=None, scores=linked(found.means, found.scale))
    return replace(found, strata=strata)


def _varying(values: np.ndarray | None) -> np.ndarray | None:
    return None if values is None or (values == values[0]).all() else values


def _same(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-9, atol=0)
