"""What a kind of source supplies. A new one is a subclass in a file of its own, and a constructor on `External`."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from borrowfit._data import DesignSpec, Factor, Sample, Table
from borrowfit._sources.equations import Equations
from borrowfit._sources.report import Report
from borrowfit._sources.study import Study


class Anatomy(NamedTuple):
    """What a source's parameters mean, so far as that says how two populations may differ in them."""

    level: np.ndarray  # The change in θ that raises everyone's mean alike, or zeros if there is none.
    variables: tuple[frozenset[str], ...]  # The columns of the data that each parameter's term reads.

    @classmethod
    def of(cls, spec: DesignSpec, kept: np.ndarray) -> "Anatomy":
        """For these columns of a design."""
        return cls(spec.constant[kept], tuple(spec.variables[j] for j in kept))


class Bound(NamedTuple):
    """Equations on given rows, with the values that a study reported for their parameters."""

    equations: Equations
    terms: tuple[str, ...]  # The parameters' names.
    report: Report
    positions: np.ndarray  # The parameter of each value in the report, or −1 where these rows cannot speak to it.
    anatomy: Anatomy
    weight: float = 1.0  # How many times more of the study's people they had than the rows' proportions imply.


class Kind(ABC):
    """What a study estimated. `str` of it describes that in a few words."""

    @property
    @abstractmethod
    def variables(self) -> tuple[str, ...]:
        """The columns that it reads."""

    @property
    def response(self) -> Factor | None:
        return None

    def reads(self, sample: Sample) -> tuple[str, ...]:
        """`variables`, and any that it takes from the study's model."""
        return self.variables

    @abstractmethod
    def bind(self, study: Study, sample: Sample, table: Table) -> list[Bound]:
        """On the rows of `table`, which are the sample's unless the study brings reference rows."""

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """Whatever defines the source besides its `Study`, with a name for the `kind`, and its `formula` or None."""

    def offset_variables(self, table: Table, offset: np.ndarray) -> tuple[str, ...]:
        """The columns that it reads for an offset which, on these rows, is `offset` up to a constant."""
        return ()
