"""Timings against other packages, and studies too long for the tests."""
