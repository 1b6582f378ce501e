"""What other studies reported, and the moment conditions that it puts on the internal mean."""

from .binding import as_sources, bind, source_variables
from .constraint import Constraint, constrain
from .equations import ScoreEquations
from .external import External
from .moments import Moments

__all__ = ["Constraint", "External", "Moments", "ScoreEquations", "as_sources", "bind", "constrain", "source_variables"]
