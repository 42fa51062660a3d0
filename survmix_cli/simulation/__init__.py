"""Data simulated from a fit, and the residuals that compare them with the real data."""
