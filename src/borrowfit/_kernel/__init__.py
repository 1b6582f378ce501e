"""Kernel regression, with and without external information."""
