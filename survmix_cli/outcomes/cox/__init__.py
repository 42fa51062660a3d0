"""Cox models: what differs from parametric times when the baseline hazard is left free."""
