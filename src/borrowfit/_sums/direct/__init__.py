"""Sums pair by pair, for any kernel."""
