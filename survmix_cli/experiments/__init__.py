"""Simulated experiments: their design, their true model, and what a fit says of it."""
