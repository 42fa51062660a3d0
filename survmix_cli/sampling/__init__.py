"""Posterior sampling, for any parametric model."""
