"""Regression for a small study that borrows summary statistics from a large one."""

from importlib.metadata import version

__version__ = version("borrowfit")
