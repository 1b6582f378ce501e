"""Local polynomials, and weighted sums of them."""
