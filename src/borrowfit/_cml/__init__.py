"""Constrained maximum likelihood."""
