"""From a kernel estimator's sources to the constraint on its means."""

from borrowfit._borrowing.binding import bind
from borrowfit._borrowing.constraint import Constraint, constrain
from borrowfit._borrowing.gaps import Comparison, compare_responses
from borrowfit._borrowing.moments import Moments
from borrowfit._data import Sample
from borrowfit._native.arrays import copied
from borrowfit._results.borrower import Borrower


class Constrained(Borrower):
    def _constraint(self, sample: Sample, exactly: bool) -> Constraint | None:
        foreign = [name for name in self._fit_columns() if name not in sample.formula.variables]
        # Where the data lack the column too, binding gives the better message.
        if foreign and set(foreign) <= set(sample.table.names):
            raise ValueError(
                f"The external model uses {', '.join(map(repr, foreign))}, which this model leaves out. Add it to the "
                "formula: deleting the term from the external formula is invalid, as the others were adjusted for it."
            )
        moments = bind(self.external, sample, self.overlap)
        if moments is not None and moments.reference is not None:
            raise ValueError("A reference sample applies to CML only. For another population, use from_predictor.")

        def compare(kept: Moments) -> Comparison:
            # The two-step method imposes the values exactly, so an allowance for their error must not excuse them.
            tested = kept.without_allowances() if exactly else kept
            return compare_responses(tested.independent(sample.y), sample.y)

        moments = self._reconciled(moments, compare)
        return None if moments is None else constrain(moments, copied(sample.y))
