"""What the estimators that take external information share."""

from collections.abc import Callable
from typing import Any

from borrowfit._borrowing import Binding, ConflictPolicy, Evidence, Gap, source_variables
from borrowfit._estimator import Regressor


class Borrower(Regressor):
    """A subclass stores `external`, `on_conflict` and `conflict_level` among its parameters."""

    external: Any
    overlap: Any
    on_conflict: str
    conflict_level: float

    def _fit_columns(self) -> tuple[str, ...]:
        return source_variables(self.external)

    def _reconciled(self, binding: Binding | None, gap_of: Callable[[Evidence], Gap]) -> Binding | None:
        """Run the compatibility test, record it, and return the information that is left to use."""
        policy = ConflictPolicy(self.on_conflict, self.conflict_level)
        binding, self.compatibility_, self.released_ = policy.apply(binding, gap_of)
        return binding

    def _borrowing_notes(self) -> list[str]:
        if self.compatibility_ is None:
            return ["No external information."]
        by_source: dict[str, list[str]] = {}
        for label in self.compatibility_._labels:
            source, term = label
            by_source.setdefault(source, []).append(f"{term} (released)" if label in self.released_ else term)
        notes = [f"Source {source!r}: {', '.join(terms)}." for source, terms in by_source.items()]
        return [*notes, f"Compatibility: {self.compatibility_}."]
