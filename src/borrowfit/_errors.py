"""The errors and warnings that a fit can give, beyond bad input."""


class ConvergenceError(RuntimeError):
    """The solver stopped without reaching a solution, so the fit has no numbers to report."""


class SeparationError(ValueError):
    """A combination of terms predicts the response perfectly, so some coefficient is infinite."""


class ConflictError(ValueError):
    """The internal data reject the external values."""


class BandwidthWarning(UserWarning):
    """The best bandwidth lies at an end of the range searched."""


class EmptyWindowWarning(UserWarning):
    """The kernel gives some rows no weight to average with, so their predictions are NaN."""


class ConflictWarning(UserWarning):
    """The internal data reject some external values, which the fit has set aside."""
