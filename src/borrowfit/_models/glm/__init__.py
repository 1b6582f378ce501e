"""Families, links, the plain GLM fit, and the fused compiled pass over rows."""
