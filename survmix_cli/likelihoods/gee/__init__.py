"""Generalised estimating equations, for marginal models."""
