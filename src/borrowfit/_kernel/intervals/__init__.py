"""Confidence intervals for a kernel fit."""
