"""A study that was drawn with unequal chances from a cohort, whose own results are a source."""

from dataclasses import replace
from typing import Any

import numpy as np

from borrowfit._data import listing

from .binding import Binding, as_sources


def as_second_phase(binding: Binding, external: Any) -> Binding:
    """For rows that are weighted or were chosen by their outcome, and so are no random part of any source."""
    sharing = [source for source in as_sources(external) if source._study.shared]
    if not sharing:
        return binding
    if any(source._study.shared != "all" for source in sharing):
        raise ValueError(
            "shared as a count takes those rows to be a random sample of the source's, which weighted or case-control "
            "rows are not. Pass shared='all' if yours were drawn from that cohort, or use a source of other people."
        )
    sizes = {source.n or np.inf for source in sharing}
    if len(sizes) > 1 or np.inf in sizes:
        raise ValueError(
            f"The sources with shared='all' must be of the one cohort that your rows were drawn from, but have n = "
            f"{listing(sizes)}. Give each that cohort's size."
        )
    cohort, uncertainty = binding.uncertainty.shared(1) > 0, binding.uncertainty.as_cohort()
    return replace(binding, uncertainty=uncertainty, cohort=cohort, cohort_size=sizes.pop())
