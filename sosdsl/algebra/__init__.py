"""Exact polynomials whose coefficients are affine in the unknowns, and the sets that they live on."""
