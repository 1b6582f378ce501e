"""What to do where the study's data reject the external values."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from numbers import Real
from typing import NamedTuple

from borrowfit._errors import ConflictError, ConflictWarning, warn

from .binding import Binding
from .compatibility import Compatibility, GapTest
from .evidence import Evidence
from .gap import Gap

POLICIES = ("release", "raise", "keep")


class Verdict(NamedTuple):
    binding: Binding | None  # without the released terms; None if nothing is left
    compatibility: Compatibility | None
    released: list[tuple[str, str]]


@dataclass(frozen=True)
class ConflictPolicy:
    action: str
    level: float

    def __post_init__(self) -> None:
        if not isinstance(self.action, str) or self.action not in POLICIES:
            raise ValueError(f"on_conflict must be one of {POLICIES}; got {self.action!r}.")
        if not (isinstance(self.level, Real) and 0 < self.level < 1):
            raise ValueError(f"conflict_level must lie strictly between 0 and 1, such as 0.01; got {self.level!r}.")

    def apply(self, binding: Binding | None, gap_of: Callable[[Evidence], Gap]) -> Verdict:
        if binding is None:
            return Verdict(None, None, [])

        def test_of(kept: Binding) -> GapTest:
            return GapTest(list(compress(kept.labels, kept.reported)), gap_of(kept.evidence))

        first = test = test_of(binding)
        external, released = binding.coef[binding.reported], []
        # A gap can depend on the values that it tests, so what is left is tested afresh.
        while self.action != "keep" and (more := test.fewest(self.level)):
            released += more
            binding = binding.release(more)
            if not binding.reported.any():
                break
            test = test_of(binding)
        compatibility = first.report(external, released)
        if released:
            self._object(compatibility, released)
        return Verdict(binding if binding.reported.any() else None, compatibility, released)

    def _object(self, compatibility: Compatibility, released: list[tuple[str, str]]) -> None:
        finding = (
            f"Your data reject the external values ({compatibility}); they agree without "
            f"{', '.join(f'{term} of {source!r}' for source, term in released)}. Likely causes: another population, "
            "different coding, units or centring, or a forgotten design='case-control' (on the source, or on a "
            "CMLRegressor whose rows were sampled on the outcome)."
        )
        if self.action == "raise":
            raise ConflictError(f"{finding} Correct the source, add heterogeneity, or pass on_conflict='release'.")
        warn(f"{finding} The fit treats these as unreported; see compatibility_.", ConflictWarning)
