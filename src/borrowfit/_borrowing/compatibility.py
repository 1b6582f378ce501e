"""The test of the external values against the internal data, and what to do when it rejects them."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from borrowfit._errors import ConflictError, ConflictWarning, warn

from .gaps import Comparison
from .moments import Moments

POLICIES = ("release", "raise", "keep")
# With more sets of terms of one size than this, only those that extend the best smaller set are tried.
_MOST_SETS = 3000
# Below this share of the largest variance, a contrast is one that exact, repeated sources pin down.
_PINNED = 1e-11
# An unknown that can move a contrast by more standard errors than this uses up its degree of freedom.
_SPENT = 3.0


@dataclass(frozen=True, eq=False)
class Compatibility:
    """A χ² test that the reported values agree with the internal data, before any term was released.

    `table` has a row for each reported term: the `external` value, the `internal` one from refitting that model to your
    study, the `se` of their difference, its `z` and `pvalue`, and whether the term was `released`.
    """

    statistic: float
    df: int
    pvalue: float
    _labels: list[tuple[str, str]] = field(repr=False)
    _columns: dict[str, np.ndarray] = field(repr=False)

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self._columns, index=pd.MultiIndex.from_tuples(self._labels, names=["source", "term"]))

    def __str__(self) -> str:
        if not self.df:
            return "nothing to test"
        return f"chi-square {self.statistic:.3g} on {self.df} df, p = {self.pvalue:.2g}"


class Verdict(NamedTuple):
    moments: Moments | None  # without the released terms; None if nothing is left
    compatibility: Compatibility | None
    released: list[tuple[str, str]]


class _Test:
    """Wald tests on any subset of the reported terms."""

    def __init__(self, moments: Moments, comparison: Comparison) -> None:
        to_terms = moments.standardized.to_terms
        assert to_terms is not None
        self.labels = list(itertools.compress(moments.labels, moments.reported))
        self.to_terms, self.comparison = to_terms[np.ix_(moments.reported, moments.reported)], comparison

    def without(self, released: tuple[int, ...] = ()) -> tuple[float, int, float]:
        rows = np.delete(self.to_terms, released, axis=0)
        if not len(rows):
            return 0.0, 0, 1.0
        # The same hypothesis on orthonormal axes, since terms such as a year and its square are nearly collinear.
        axes = np.linalg.qr((rows / np.abs(rows).max(axis=1, keepdims=True)).T)[0]
        cov = axes.T @ self.comparison.covariance @ axes
        scale = np.sqrt(cov.diagonal().clip(1e-24 * np.square(self.comparison.internal).max() + 1e-300))
        values, vectors = np.linalg.eigh(cov / scale / scale[:, None])
        along = (self.comparison.difference @ axes / scale) @ vectors
        along, df = along / np.sqrt(values.clip(_PINNED)), max(1, int(np.count_nonzero(values > _PINNED)))
        if (absorbed := self.comparison.absorbed) is not None and absorbed.size:
            whitened = (absorbed.T @ axes / scale) @ vectors / np.sqrt(values.clip(_PINNED))
            _, sizes, directions = np.linalg.svd(whitened, full_matrices=False)
            along -= (directions @ along * (1 - 1 / np.hypot(1, sizes))) @ directions
            df = max(0, df - int(np.count_nonzero(sizes > _SPENT)))
        with np.errstate(over="ignore"):
            statistic = float(along @ along)
        return statistic, df, float(chdtrc(max(df, 1), statistic))

    def fewest(self, level: float) -> list[tuple[str, str]]:
        """The smallest set whose release restores agreement, ties going to the smallest statistic."""
        terms, best = range(len(self.labels)), tuple[int, ...]()
        while self.without(best)[2] < level:
            size = len(best) + 1
            if math.comb(len(terms), size) <= _MOST_SETS:
                sets = list(itertools.combinations(terms, size))
            else:
                sets = [(*best, term) for term in terms if term not in best]
            best = min(sets, key=lambda released: self.without(released)[0])
        return [self.labels[i] for i in best]

    def report(self, external: np.ndarray, released: list[tuple[str, str]]) -> Compatibility:
        internal, difference, covariance, _ = self.comparison
        se = np.sqrt(np.einsum("ij,jk,ik->i", self.to_terms, covariance, self.to_terms).clip(0))
        with np.errstate(divide="ignore", invalid="ignore"):
            z = self.to_terms @ difference / se
        columns = {"external": external, "internal": self.to_terms @ internal, "se": se, "z": z}
        columns |= {"pvalue": 2 * ndtr(-np.abs(z)), "released": np.array([label in released for label in self.labels])}
        return Compatibility(*self.without(), self.labels, columns)


def reconcile(
    moments: Moments | None, compare: Callable[[Moments], Comparison], on_conflict: Any, level: Any
) -> Verdict:
    """Test the sources with `compare`, and apply the `on_conflict` policy."""
    if not isinstance(on_conflict, str) or on_conflict not in POLICIES:
        raise ValueError(f"on_conflict must be one of {POLICIES}; got {on_conflict!r}.")
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"conflict_level must lie strictly between 0 and 1, such as 0.01; got {level!r}.")
    if moments is None:
        return Verdict(None, None, [])
    first = test = _Test(moments, compare(moments))
    external, released = moments.coef[moments.reported], []
    # A comparison can depend on the values that it tests, so what is left is tested afresh.
    while on_conflict != "keep" and (more := test.fewest(float(level))):
        released += more
        moments = moments.release(more)
        if not moments.reported.any():
            break
        test = _Test(moments, compare(moments))
    compatibility = first.report(external, released)
    if released:
        finding = (
            f"Your data reject the external values ({compatibility}); they agree without "
            f"{', '.join(f'{term} of {source!r}' for source, term in released)}. Likely causes: another population, "
            "different coding, units or centring, or a forgotten design='case-control' (on the source, or on a "
            "CMLRegressor whose rows were sampled on the outcome)."
        )
        if on_conflict == "raise":
            raise ConflictError(f"{finding} Correct the source, add heterogeneity, or pass on_conflict='release'.")
        warn(f"{finding} The fit treats these as unreported; see compatibility_.", ConflictWarning)
    return Verdict(moments if moments.reported.any() else None, compatibility, released)
