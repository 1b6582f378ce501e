"""From the sources and a study to the gap between them, its test, and the combined estimate."""

from .binding import Binding, as_sources, bind, source_variables
from .constraint import Constraint, constrain
from .evidence import Evidence
from .gap import Gap, Unknowns, combine
from .moments import Moments
from .policy import ConflictPolicy
from .refit import Refit, gap_of_means, gap_of_responses
