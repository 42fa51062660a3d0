"""Distributions of random effects other than the normal."""
