"""All the external information on given rows, as one moment condition that is affine in the internal mean μ:

    E[u] = 0,   u_j = a_j(θ) μ_j − c_j(θ),   θ[reported] ~ N(coef[reported], V),   the rest of θ free.

The sources' parameters are stacked into θ, of length k, and so are their k equations; `labels` names both. Every
function of θ is block diagonal by source, so loop over `blocks`, each an `Equations` with its slice of θ, for the
derivatives. `ScoreEquations` also exposes u_j = g_j × scalar. Anything else that a source needs, such as a
prevalence, is one more unreported parameter with an equation of its own.

The rows are the internal ones, unless `reference` holds others; then μ must be computed on those.

`shared[j]` is the part of study j's people who are among these rows. It makes coef[j] move with the internal data:
its covariance with any statistic of them is shared[j] times that of the same coefficient fitted to them. `independent`
takes that dependence out.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from borrowfit._data import Table
from borrowfit._models.glm.columns import gram_of, pieces_of
from borrowfit._models.glm.row_sums import MomentSums, Score, moment_sums
from borrowfit._sources.kinds.case_control import CaseControlEquations, selected_meat
from borrowfit._sources.kinds.equations import Equations, ScoreEquations, own_means
from borrowfit._sources.report import Report

from .roots import is_built_in, newton, root_from_afar


@dataclass(frozen=True, eq=False)
class Block:
    equations: Equations
    columns: slice
    report: Report
    published: np.ndarray  # Where in θ each value of the report lies, in increasing order.
    inside: float  # The part of the internal rows that were in this study. Dropping or folding rows leaves it alone.

    def __post_init__(self) -> None:
        if self.inside and isinstance(self.equations, CaseControlEquations):
            raise ValueError(
                "shared does not apply to a case-control source, because its effect depends on how many of the shared "
                "rows are cases. Use a source that leaves out the internal rows."
            )


@dataclass(frozen=True, eq=False)
class Moments:
    blocks: tuple[Block, ...]
    labels: tuple[tuple[str, str], ...]  # (source name, term)
    coef: np.ndarray  # θ̃, and 0 where nothing was published.
    reported: np.ndarray  # Published and not released.
    overlap: np.ndarray  # N_st / (N_s N_t) for each pair of parameters, N_st being the people in both studies.
    removed: np.ndarray  # The `shared` that `independent` took out.
    reference: Table | None = None
    to_terms: np.ndarray | None = None  # Set on `standardized` moments.

    def __len__(self) -> int:
        return len(self.blocks[0].equations)

    @property
    def shared(self) -> np.ndarray:
        parts = [block.inside * len(self) / (block.report.n or 1) for block in self.blocks]
        return np.repeat(parts, [block.columns.stop - block.columns.start for block in self.blocks])

    @property
    def linear(self) -> bool:
        return all(block.equations.linear for block in self.blocks)

    def parts(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """a and c, each (n, k). Do not write to them."""
        pairs = [block.equations.parts(theta[block.columns]) for block in self.blocks]
        return pairs[0] if len(pairs) == 1 else (np.hstack([a for a, _ in pairs]), np.hstack([c for _, c in pairs]))

    def factors(self, theta: np.ndarray) -> np.ndarray:
        """a alone. Do not write to it."""
        if self.fused is None or not self.linear:
            return self.parts(theta)[0]
        return self.fused[0].g if len(self.fused) == 1 else np.hstack([constraint.g for constraint in self.fused])

    def residuals(self, theta: np.ndarray, mu: np.ndarray) -> np.ndarray:
        """u, shape (n, k)."""
        a, c = self.parts(theta)
        return a * mu[:, None] - c

    def means(self, theta: np.ndarray) -> np.ndarray:
        """Each block's own mean at each row, shape (n, blocks), and 0 at rows that it says nothing about."""
        means = [own_means(block.equations, theta[block.columns]) for block in self.blocks]
        return np.nan_to_num(np.column_stack(means))

    def total(self, theta: np.ndarray, mu: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Σ w_j u_j."""
        return np.concatenate([block.equations.total(theta[block.columns], mu, weights) for block in self.blocks])

    def jacobian(self, theta: np.ndarray, mu: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Σ w_j ∂u_j/∂θᵀ."""
        return block_diag(*(block.equations.jacobian(theta[block.columns], mu, weights) for block in self.blocks))

    @cached_property
    def fused(self) -> list[Score] | None:
        """The blocks as the compiled pass takes them, if it knows them all."""
        equations = [block.equations for block in self.blocks]
        known = [e.constraint for e in equations if isinstance(e, ScoreEquations)]
        return known if len(known) == len(equations) else None

    def pieces(self) -> Iterator[tuple[slice, "Moments"]]:
        """A few rows at a time. A user's function is called once, on whole columns."""
        parts: list[Any] = pieces_of(len(self))
        if len(parts) < 2 or not all(is_built_in(block.equations) for block in self.blocks):
            yield slice(None), self
            return
        for rows in parts:
            yield rows, replace(self, blocks=tuple(replace(b, equations=b.equations.subset(rows)) for b in self.blocks))

    def sums(
        self,
        theta: np.ndarray,
        mu: np.ndarray,
        weights: np.ndarray | None = None,
        variance: np.ndarray | float = 0.0,
        x: np.ndarray | None = None,
        slope: np.ndarray | None = None,
    ) -> MomentSums:
        """`variance` is var(Y) at each row, and `mu` moves with some coefficients by `x` times `slope`."""
        mu, variance = np.asarray(mu, float), np.broadcast_to(np.asarray(variance, float), len(mu))
        if self.fused is not None:
            return moment_sums(self.fused, theta, mu, weights, variance, x, slope)
        totals = []
        for rows, piece in self.pieces():
            (a, c), w = piece.parts(theta), np.ones(len(piece)) if weights is None else weights[rows]
            carried = a[:0] if x is None or slope is None else (x[rows].T * (w * slope[rows])) @ a
            outer, noise = gram_of(a * mu[rows, None] - c, w), gram_of(np.asarray(a, float), w * variance[rows])
            totals.append((piece.jacobian(theta, mu[rows], w), outer, noise, carried))
        return MomentSums(*added(totals))

    def subset(self, rows: np.ndarray) -> "Moments":
        """The same information on some of the rows, chosen by position or mask."""
        blocks = tuple(replace(block, equations=block.equations.subset(rows)) for block in self.blocks)
        return replace(self, blocks=blocks, reference=self.reference and self.reference.take(rows))

    def without_allowances(self) -> "Moments":
        """With no variance added for rounding or heterogeneity."""
        blocks = (replace(b, report=replace(b.report, extra=0 * b.report.extra)) for b in self.blocks)
        return replace(self, blocks=tuple(blocks))

    def release(self, labels: list[tuple[str, str]]) -> "Moments":
        """Treat these terms as unreported. Release first and standardize afterwards."""
        reported = self.reported.copy()
        reported[[self.labels.index(label) for label in labels]] = False
        return replace(self, reported=reported)

    @cached_property
    def standardized(self) -> "Moments":
        """The same condition on unit-free, well-conditioned axes φ, with θ = `to_terms` @ φ.

        Reported entries of φ depend on reported entries of θ alone, so the mask keeps its meaning.
        """
        if self.to_terms is not None:
            return self
        rank = self._published.astype(int) + self.reported
        bases = []
        for block in self.blocks:
            order = np.argsort(rank[block.columns], kind="stable")
            basis = np.empty((len(order),) * 2)
            basis[np.ix_(order, order)] = np.linalg.inv(np.linalg.qr(block.equations.root[:, order], mode="r"))
            bases.append(basis)
        blocks = tuple(replace(b, equations=b.equations.rebased(x)) for b, x in zip(self.blocks, bases, strict=True))
        to_terms = block_diag(*bases)
        return replace(self, blocks=blocks, coef=np.linalg.solve(to_terms, self.coef), to_terms=to_terms)

    @property
    def _published(self) -> np.ndarray:
        mask = np.zeros(len(self.coef), bool)
        mask[np.concatenate([block.published for block in self.blocks])] = True
        return mask

    def solve(
        self,
        mu: np.ndarray,
        weights: np.ndarray | None = None,
        *,
        free: np.ndarray | None = None,
        start: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return θ that meets the `free` parameters' own equations at `mu`, with the others at `start` or `coef`.

        By default the unreported ones are free. With all free, this fits the external models to `mu`.
        """
        free = ~self.reported if free is None else free
        theta = np.array(self.coef if start is None else start)
        for block in self.blocks:
            if (own := free[block.columns]).any():
                basis, equations = np.eye(len(own)), block.equations
                if self.to_terms is None:
                    basis[np.ix_(own, own)] = np.linalg.inv(np.linalg.qr(equations.root[:, own], mode="r"))
                    equations = equations.rebased(basis)
                first = np.linalg.solve(basis, theta[block.columns])
                solver = root_from_afar if start is None else newton
                theta[block.columns] = basis @ solver(equations, first, own, mu, weights)
        return theta

    def covariance(
        self,
        theta: np.ndarray,
        mu: np.ndarray,
        variance: np.ndarray | float = 0.0,
        weights: np.ndarray | None = None,
        sums: MomentSums | None = None,
    ) -> np.ndarray:
        """V, for the reported entries. `variance` is var(Y) at each row; it is 0 where `mu` is Y itself.

        `weights`, in any scale, make the rows represent the population. `sums` saves a pass, where the caller has those
        of the standardized moments at these arguments.
        """
        published, standard = self._published, self.standardized
        assert standard.to_terms is not None
        places = [np.ix_(block.published, block.published) for block in self.blocks]
        reports = [
            block.report.carried(standard.to_terms[at], self.labels[block.columns.start][0])
            for block, at in zip(self.blocks, places, strict=True)
        ]
        both = np.ix_(published, published)
        from_terms = np.eye(published.sum()) if self.to_terms is None else np.linalg.inv(self.to_terms[both])
        share = (self.overlap - np.outer(self.removed, self.removed) / len(self))[both]
        stated = [report.stated for report in reports]
        own = block_diag(*(np.ones((len(report.coef),) * 2) for report in reports))
        if all(cov is not None for cov in stated) and np.array_equal(share, self.overlap[both] * own):
            sampling = from_terms @ block_diag(*stated) @ from_terms.T
        else:
            to_own = np.eye(len(theta)) if standard is self else standard.to_terms
            theta = np.linalg.solve(to_own, theta)
            unit = standard._one_person_covariance(
                theta, mu, weights, sums or standard.sums(theta, mu, weights, variance)
            )
            stretch = block_diag(
                *(r.stretch(unit[at] / r.size, standard.to_terms[at]) for r, at in zip(reports, places, strict=True))
            )
            stretch = to_own[both] @ stretch
            sampling = stretch @ (unit[both] * share) @ stretch.T
        cov = sampling + (from_terms * np.concatenate([report.extra for report in reports])) @ from_terms.T
        cov /= np.outer(1 - self.removed, 1 - self.removed)[both]
        return ((cov + cov.T) / 2)[np.ix_(self.reported[published], self.reported[published])]

    def _one_person_covariance(
        self, theta: np.ndarray, mu: np.ndarray, weights: np.ndarray | None, sums: MomentSums
    ) -> np.ndarray:
        """The sandwich A⁻¹ S A⁻ᵀ for a study of one, as if every source had sampled the same person."""
        size = len(mu) if weights is None else weights.sum()
        meat = (sums.outer + sums.noise) / size
        if selected := [(b.equations, b.columns) for b in self.blocks if isinstance(b.equations, CaseControlEquations)]:
            at = np.r_[tuple(columns for _, columns in selected)]
            shares = np.full(len(mu), 1 / size) if weights is None else weights / size
            meat[np.ix_(at, at)] = selected_meat([(e, theta[columns]) for e, columns in selected], mu, shares)
        bread = self.inverse(sums.jacobian / size)
        return bread @ meat @ bread.T

    def inverse(self, jacobian: np.ndarray) -> np.ndarray:
        """The pseudo-inverse of each source's block."""
        inverse = np.zeros_like(jacobian)
        for own in (block.columns for block in self.blocks):
            inverse[own, own] = np.linalg.pinv(jacobian[own, own], 1e-13)
        return inverse

    def independent(self, y: np.ndarray) -> "Moments":
        """What the studies would have reported without the rows they share with this random sample."""
        shared = self.shared
        if not shared.any():
            return self
        coef = (self.coef - shared * self.solve(y, free=shared > 0)) / (1 - shared)
        blocks = tuple(replace(block, inside=0.0) for block in self.blocks)
        return replace(self, blocks=blocks, coef=np.where(self._published, coef, 0), removed=shared)


def added(totals: Iterable[tuple]) -> list[np.ndarray]:
    """The pieces' sums, added up place by place."""
    return [np.sum(parts, axis=0) for parts in zip(*totals, strict=True)]
