"""Dai and Shao's published estimator, and the search for its two bandwidths."""
