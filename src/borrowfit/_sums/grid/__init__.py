"""Gaussian sums through a grid, in linear time."""
