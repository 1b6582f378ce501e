"""From a coefficient's printed name to a column of the design."""
