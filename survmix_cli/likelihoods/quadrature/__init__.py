"""The integral over the random effects, by adaptive Gauss–Hermite quadrature."""
