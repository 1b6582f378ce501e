"""A case-control sample's own logistic model, and the parameters that lead from it to the population's.

Sampling on the outcome lowers the log odds in stratum s by an unknown r_s, so the sample has an intercept for each
stratum. The parameters are ψ = (b, ρ, κ): b is the sample's coefficients; ρ moves r along the population's terms that
those intercepts hide; and exp(κ_s) is the number of controls, in any scale, that one sampled in stratum s stands for.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg
from scipy.special import logit

from borrowfit._models.glm.basis import Basis, stable_basis

# Where nothing says otherwise, the prevalence is taken to be around this.
_USUAL_PREVALENCE = 0.1
# A combination of terms is constant within strata when less than this share of its sum of squares lies within them.
_HIDDEN = 1e-9


@dataclass(frozen=True)
class Selection:
    basis: Basis  # Of the sample's design, whose columns are `terms`.
    terms: tuple[str, ...]
    to_terms: np.ndarray  # From ψ to the population's coefficients.
    strata: np.ndarray
    log_ratios: np.ndarray  # From ψ to r.
    centre: np.ndarray  # The ρ that comes nearest to the usual prevalence.
    ranges: np.ndarray  # Of the population's columns, and 1 for a constant one.

    @classmethod
    def of(cls, x: np.ndarray, terms: Sequence[str], y: np.ndarray, strata: np.ndarray, labels: Sequence[str]) -> Self:
        """`strata` numbers each row's stratum from 0, and `labels` names them."""
        whole, count, k = stable_basis(x, terms), len(labels), len(terms)
        sizes, cases = np.bincount(strata), np.bincount(strata, y)
        if count == 1 and (x[:, 0] == 1).all():
            hidden, kept, basis, shift = np.eye(k)[:, :1], np.arange(1, k), whole, np.ones((1, 1))
            names = tuple(terms)
        else:
            members = (np.arange(count)[:, None] == strata).astype(float)
            hidden, kept = _hidden_terms(x, whole, members, strata)
            names, shift = (*labels, *(terms[j] for j in kept.tolist())), members @ (x @ hidden) / sizes[:, None]
            basis = stable_basis(np.vstack([members, x.T[kept]]).T, names)
        intercepts, back = basis.to_terms[:count], np.linalg.pinv(shift)
        own = hidden @ back @ intercepts
        own[kept] += basis.to_terms[count:]
        shares = count if count > 1 else 0
        to_terms = np.hstack([own, hidden, np.zeros((k, shares))])
        log_ratios = np.hstack([shift @ back @ intercepts - intercepts, shift, np.zeros((count, shares))])
        centre, ranges = back @ (logit(_USUAL_PREVALENCE) - logit(cases / sizes)), np.ptp(x, axis=0)
        return cls(basis, names, to_terms, strata, log_ratios, centre, np.where(ranges > 0, ranges, 1))

    @property
    def hidden(self) -> slice:
        """Where ρ lies in ψ."""
        return slice(len(self.terms), len(self.terms) + len(self.centre))

    def moved_by(self, changes: np.ndarray) -> np.ndarray:
        """A mask of the terms that move with some column of `changes` in ρ, by more than rounding."""
        effects = np.abs(self.to_terms[:, self.hidden] @ changes) * self.ranges[:, None]
        return (effects > 1e-6 * effects.max(axis=0)).any(axis=1)


def _hidden_terms(x: np.ndarray, whole: Basis, members: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, ...]:
    """The combinations of columns that are constant within strata, and columns that span the rest."""
    k, totals = x.shape[1], members @ whole.columns
    between, vectors = linalg.eigh(totals.T @ (totals / members.sum(axis=1)[:, None]), whole.gram)
    found = whole.to_terms @ vectors[:, between > 1 - _HIDDEN]
    first = members.argmax(axis=1)[strata]
    constant = np.array([np.array_equal(column, column[first]) for column in x.T])
    if constant.sum() >= found.shape[1]:
        return np.eye(k)[:, constant], np.flatnonzero(~constant)
    length = np.linalg.norm(x, axis=0)
    dropped = linalg.qr(found.T * length, pivoting=True)[2][: found.shape[1]]
    hidden = found @ np.linalg.inv(found[dropped])
    hidden[np.abs(hidden) * length[:, None] < 1e-7 * length[dropped]] = 0
    return hidden, np.setdiff1d(np.arange(k), dropped)
