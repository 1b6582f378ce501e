"""A study that sampled on the outcome."""
