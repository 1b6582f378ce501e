"""Kernel-weighted sums: `SumPlan` is the door, and the other modules are its paths."""
