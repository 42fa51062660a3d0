"""Distributions of counts, proportions and measurements, with their links."""
