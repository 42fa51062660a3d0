"""A model as arrays: its designs, its random effects, and what its design can estimate."""
