"""Choosing bandwidths and degrees by cross-validation."""
