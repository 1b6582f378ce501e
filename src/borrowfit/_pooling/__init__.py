"""Multiple imputation: one result from the fits to several completed frames."""

from .pools import pool
