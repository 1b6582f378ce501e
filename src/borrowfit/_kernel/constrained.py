"""From a kernel estimator's sources to the constraint on its means."""

from dataclasses import replace

from borrowfit._borrowing import Constraint, Evidence, Gap, bind, constrain, gap_of_responses
from borrowfit._data import Sample
from borrowfit._native import copied
from borrowfit._results.borrower import Borrower
from borrowfit._sampling.sampling import Sampling


class Constrained(Borrower):
    def _constraint(self, sample: Sample, exactly: bool) -> Constraint | None:
        foreign = [name for name in self._fit_columns() if name not in sample.formula.variables]
        # Where the data lack the column too, binding gives the better message.
        if foreign and set(foreign) <= set(sample.table.names):
            raise ValueError(
                f"The external model uses {', '.join(map(repr, foreign))}, which this model leaves out. Add it to the "
                "formula: deleting the term from the external formula is invalid, as the others were adjusted for it."
            )
        binding = bind(self.external, sample, self.overlap)
        if binding is not None and binding.reference is not None:
            raise ValueError("A reference sample applies to CML only. For another population, use from_predictor.")

        def gap_of(evidence: Evidence) -> Gap:
            if exactly:
                # An allowance for the values' error must not excuse those that are imposed exactly.
                evidence = replace(evidence, uncertainty=evidence.uncertainty.without_allowances())
            return gap_of_responses(evidence.independent(sample.y), sample.y, Sampling(len(sample.y)))

        binding = self._reconciled(binding, gap_of)
        return None if binding is None else constrain(binding.evidence, copied(sample.y))
