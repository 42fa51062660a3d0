"""What a fit predicts for new rows, with standard errors."""
