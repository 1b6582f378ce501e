"""What the estimators that take external information share."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from borrowfit._borrowing import Binding, ConflictPolicy, Gaps, Shift, prediction_columns, source_variables
from borrowfit._estimator import Estimator

_MOST_LISTED = 6  # shares in a summary's note


class Borrower(Estimator):
    """A subclass stores `external`, `overlap`, `on_conflict` and `conflict_level` among its parameters."""

    external: Any
    overlap: Any
    on_conflict: str
    conflict_level: float
    # In a simulated study, sets the values that the sources are supposed to have reported.
    _supposing: Callable[[Binding, Gaps], Binding] | None = None

    def _reserved_columns(self) -> tuple[str, ...]:
        return prediction_columns(self.external)

    def _fit_columns(self) -> tuple[str, ...]:
        return source_variables(self.external)

    def _policy(self, published: bool = False) -> ConflictPolicy:
        """A `published` method takes it that every source sampled the study's population."""
        policy = ConflictPolicy(self.on_conflict, self.conflict_level)
        return ConflictPolicy("release", policy.level) if published and policy.action == "shrink" else policy

    def _reconciled(
        self, policy: ConflictPolicy, binding: Binding | None, gaps: Gaps
    ) -> tuple[Binding | None, Shift | None]:
        """Run the compatibility test, record it, and return the information that is left to use."""
        self.compatibility_, self.released_, self._borrowed, self._doubted = None, [], {}, set()
        if binding is None:
            return None, None
        verdict = policy.apply(binding if self._supposing is None else self._supposing(binding, gaps), gaps)
        self.compatibility_, self.released_ = verdict.compatibility, verdict.released
        self._borrowed, self._doubted = verdict.borrowed, verdict.doubted
        return verdict.binding, verdict.shift

    @property
    def borrowed_(self) -> pd.Series | None:
        """By source and term, the share of the possible gain that was taken, from 0 to 1. None without a source."""
        self._require_fit()
        return pd.Series(self._borrowed, name="borrowed").rename_axis(["source", "term"]) if self._borrowed else None

    def _borrowing_notes(self) -> list[str]:
        if self.compatibility_ is None:
            return ["No external information."]
        by_source: dict[str, dict[str, float]] = {}
        for (source, term), share in self._borrowed.items():
            by_source.setdefault(source, {})[term] = share
        notes = [self._trust_note(*item) for item in by_source.items()]
        return [*notes, f"Compatibility: {self.compatibility_}.", *self.compatibility_._hints]

    def _trust_note(self, source: str, shares: dict[str, float]) -> str:
        released = {term for name, term in self.released_ if name == source}
        terms = ", ".join(f"{term} ({'released' if term in released else f'{x:.0%}'})" for term, x in shares.items())
        least, most = f"{min(shares.values()):.0%}", f"{max(shares.values()):.0%}"
        if len(shares) > _MOST_LISTED and not released:
            terms = f"{least if least == most else f'{least} to {most}'} for its {len(shares)} values; see borrowed_"
        if released == set(shares):
            trust = "was set aside"
        elif source in self._doubted:
            trust = "was trusted in part, since its people may differ from yours"
        else:
            trust = "was taken to describe your population"
        return f"Source {source!r} {trust}. Share of the possible gain taken: {terms}."
